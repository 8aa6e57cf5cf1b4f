"""The outcomes of a sweep as JSON lines. Scripts depend on their shape: add fields, never change or drop one."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from console.config.job import Job
from console.errors import InputError, OperatorError
from console.graders.choosing import grader_for
from console.records import Outcome, Question, Side, Usage
from console.run.state import SweepState
from console.store.database import Store
from console.store.judged import references_of
from console.store.runs import StoredOutcome, outcomes_of, served_outcomes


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
                served = served_outcomes(store, run.id or 0)
                for position, question in enumerate(run.plan.dataset.questions):
                    asked = {"run": run.id, **_asked(question), "reference": references.get(position)}
                    asked["model_judged"] = grader_for(question, run.plan.job.dataset.grader) == "judge"
                    figures = _figures(run.plan.job, served.get(position))
                    file.write(json.dumps(asked | asdict(reached.get(position, pending)) | figures) + "\n")
    except OSError as error:
        raise OperatorError(
            f"{path} cannot be written: {error.strerror}. The answers are in the store."
        ) from error


def _asked(question: Question) -> dict[str, Any]:
    messages = question.conversation.messages(question.text) if question.conversation else None
    named = {"id": question.id, "subject": question.subject}
    return named | {"question": question.text, "gold": question.gold, "messages": messages}


def _figures(job: Job, outcome: Outcome | None) -> dict[str, float | None]:
    """The tokens are the served reply's. The times and the cost also take in a discarded edge answer."""
    reply = outcome and (outcome.answer or outcome.recorded)
    usage = reply.usage if reply else None
    costs_usd = [_cost_usd(job, outcome.route, usage) if outcome and outcome.route and usage else None]
    if outcome and outcome.discarded:
        costs_usd.append(_cost_usd(job, "edge", outcome.discarded.usage))
    return {
        "latency_s": outcome.latency_s if outcome else None,
        "ttft_s": outcome.ttft_s if outcome else None,
        "prompt_tokens": usage.prompt_tokens if usage else None,
        "completion_tokens": usage.completion_tokens if usage else None,
        "cost_usd": None if None in costs_usd else sum(usd or 0.0 for usd in costs_usd),
        "cost_is_example": any(side.price_is_example for side in job.sides.values()),
        "timings_simulated": bool(outcome and is_simulated(job, outcome)),
    }


def is_simulated(job: Job, outcome: Outcome) -> bool:
    """Whether its times include the delays of the job's network. A log's reply has the log's own."""
    return bool(job.network and outcome.route == "cloud" and outcome.answer and not outcome.answer.from_log)


def _cost_usd(job: Job, side: Side, usage: Usage) -> float | None:
    settings = job.sides.get(side)
    if settings and settings.price:
        return settings.price.cost_of(usage)
    return 0.0 if settings and settings.is_free(side) else None
