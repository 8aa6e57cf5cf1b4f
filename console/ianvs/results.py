"""Puts a finished run of an Ianvs job on that job's leaderboard."""

import time
from typing import Any

from console.config.folding import flatten
from console.config.registry import ROUTERS
from console.config.resolve import RunSpec
from console.ianvs.cases import ROUTER_MODULE, SECTIONS, field_for
from console.ianvs.hyperparameters import FIELDS
from console.ianvs.job import IanvsJob
from console.records import Question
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
    # The store's lock keeps two runs from each rewriting the files without the other's row.
    with store.writing():
        when = time.strftime("%Y-%m-%d %H:%M:%S")
        job.board.add(spec.job.name, served, _described(job, spec), when, f"{store.path}#run-{run_id}")
    return None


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
    return columns | ({"cloudedge-set": " ".join(others)} if others else {})
