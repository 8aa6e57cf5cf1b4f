"""The outcomes of a sweep as JSON lines. Scripts depend on their shape: add fields, never change or drop one."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from console.errors import InputError, OperatorError
from console.graders.choosing import grader_for
from console.records import Question
from console.run.state import SweepState
from console.store.database import Store
from console.store.judged import references_of
from console.store.runs import StoredOutcome, outcomes_of


def check_outcomes_path(path: Path, inputs: list[Path]) -> None:
    """Before the run, so that hours are not spent on results that cannot be written."""
    if any(path.resolve() == other.resolve() for other in inputs):
        raise InputError(f"--outcomes {path} would overwrite this job's own input. Name another file.")
    writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or not path.parent.is_dir() or not writable:
        raise InputError(f"--outcomes {path} cannot be written. Name a file in a folder that exists.")


def write_outcomes(path: Path, state: SweepState, store_path: Path) -> None:
    pending = StoredOutcome()
    try:
        with Store(store_path) as store, path.open("w", encoding="utf-8", newline="\n") as file:
            for run in state.started:
                reached, references = outcomes_of(store, run.id or 0), references_of(store, run.id or 0)
                for position, question in enumerate(run.plan.dataset.questions):
                    asked = {"run": run.id, **_asked(question), "reference": references.get(position)}
                    asked["model_judged"] = grader_for(question, run.plan.job.dataset.grader) == "judge"
                    file.write(json.dumps(asked | asdict(reached.get(position, pending))) + "\n")
    except OSError as error:
        raise OperatorError(
            f"{path} cannot be written: {error.strerror}. The answers are in the store."
        ) from error


def _asked(question: Question) -> dict[str, Any]:
    messages = question.conversation.messages(question.text) if question.conversation else None
    named = {"id": question.id, "subject": question.subject}
    return named | {"question": question.text, "gold": question.gold, "messages": messages}
