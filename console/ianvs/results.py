"""Puts a finished run of an Ianvs job on that job's leaderboard."""

import json
import time
from collections.abc import Iterable
from typing import Any

from console.config.folding import flatten
from console.config.registry import ROUTERS
from console.config.resolve import RunSpec
from console.ianvs.cases import ROUTER_MODULE, SECTIONS, field_for
from console.ianvs.hyperparameters import DEFAULTS, FIELDS
from console.ianvs.job import IanvsJob
from console.ianvs.rank import OVERRIDES_COLUMN
from console.records import Answer, Question
from console.store.database import Store
from console.store.runs import served_answers


def add_to_board(
    job: IanvsJob, spec: RunSpec, questions: list[Question], store: Store, run_id: int
) -> str | None:
    """Why it was left off, if it was."""
    found = served_answers(store, run_id)
    if missing := len(questions) - len(found):
        return f"{missing:,} of its questions have no answer"
    served = [(questions[position], *answered) for position, answered in found.items()]
    described = _described(job, spec)
    for side, settings in spec.job.sides.items():
        if not settings.loads_model and (column := f"{side}model-repetition_penalty") in described:
            described[column] = _penalty_sent(answer for _, route, answer, _ in served if route == side)
    # The store's lock keeps two runs from each rewriting the files without the other's row.
    with store.writing():
        when = time.strftime("%Y-%m-%d %H:%M:%S")
        job.board.add(spec.job.name, served, described, when, f"{store.path}#run-{run_id}")
    return None


def _penalty_sent(answers: Iterable[Answer]) -> str:
    """What the served answers were really made with: Ianvs sent one to an API, and we send none."""
    configs = {answer.conditions.imported for answer in answers}
    sent = {
        str((DEFAULTS | json.loads(config))["repetition_penalty"]) if config else "none" for config in configs
    }
    return " and ".join(sorted(sent))


def _described(job: IanvsJob, spec: RunSpec) -> dict[str, Any]:
    """The columns of the case that the run came from, with whatever was changed in it since."""
    written = flatten(spec.written)
    case, original = max(job.cases, key=lambda pair: sum(written.get(k) == v for k, v in pair[1].items()))
    columns = case.columns()
    for kind, section in SECTIONS.items():
        router = type(spec.job.router)
        for name in [n for n in router.model_fields if n != "name"] if kind == ROUTER_MODULE else FIELDS:
            path = (section, *field_for(kind, name).split("."))
            if written.get(path) != original.get(path):
                columns[f"{kind}-{name}"] = written.get(path)
    if ROUTERS.resolve(columns[ROUTER_MODULE]) != spec.job.router.name:
        columns[ROUTER_MODULE] = (*spec.job.router.aliases, spec.job.router.name)[0]
    # What Ianvs has no hyperparameter for, such as a limit, must not pass for the job as it stands.
    theirs = {(section, *field.split(".")) for section in SECTIONS.values() for field in FIELDS.values()}
    others = [
        f"{'.'.join(path)}={written.get(path)}"
        for path in written | original
        if written.get(path) != original.get(path)
        and path not in theirs
        and path[0] not in ("router", "name")
    ]
    return columns | ({OVERRIDES_COLUMN: " ".join(others)} if others else {})
