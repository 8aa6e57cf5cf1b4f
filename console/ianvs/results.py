"""Puts a finished run of an Ianvs job on that job's leaderboard."""

import json
import time
from collections.abc import Iterable
from typing import Any

from console.config.folding import Flat, flatten
from console.config.registry import ROUTERS
from console.config.resolve import RunSpec
from console.config.yaml_text import KeyPath
from console.ianvs import drafting_cases
from console.ianvs.cases import ROUTER_MODULE, SECTIONS, Case, field_for
from console.ianvs.drafting_cases import DraftingCase
from console.ianvs.hyperparameters import DEFAULTS, FIELDS
from console.ianvs.job import IanvsJob
from console.ianvs.modules import rank_columns
from console.ianvs.rank import LINK_COLUMN, OVERRIDES_COLUMN, Served
from console.records import Answer, Question
from console.store.database import Store
from console.store.runs import served_answers

Row = tuple[dict[str, Any], Served]
"""The columns that describe a run, and the answers that its metrics are computed from."""


def add_to_board(
    job: IanvsJob, spec: RunSpec, questions: list[Question], store: Store, run_id: int
) -> str | None:
    """Why it was left off, if it was."""
    found = served_answers(store, run_id)
    if missing := len(questions) - len(found):
        return f"{missing:,} of its questions have no answer"
    served = [(questions[position], *found[position]) for position in sorted(found)]
    rows = _drafting_rows(job, spec, served) if job.drafts else [_routing_row(job, spec, served)]
    link = {LINK_COLUMN: spec.job.network.label} if spec.job.network else {}
    # The store's lock keeps two runs from each rewriting the files without the other's row.
    with store.writing():
        when = time.strftime("%Y-%m-%d %H:%M:%S")
        for described, measured in rows:
            if measured:
                job.board.add(spec.job.name, measured, described | link, when, f"{store.path}#run-{run_id}")
    if not all(measured for _, measured in rows):
        return "warmup_samples leaves no answer to measure. Lower it, or ask more questions"
    return None


def _drafting_rows(job: IanvsJob, spec: RunSpec, served: Served) -> list[Row]:
    """Cases that differ only in what changes no run, such as their warm-up, share one. Each gets its row."""
    written = flatten(spec.written)
    rows: list[Row] = []
    changes = [(case, _changed(written, original)) for case, original in job.cases]
    fewest = min(len(changed) for _, changed in changes)
    for case, changed in changes:
        if isinstance(case, DraftingCase) and len(changed) == fewest:
            row = _drafting_columns(case, spec, changed), served[case.warmup_samples :]
            rows += [] if any(row[0] == columns for columns, _ in rows) else [row]
    return rows


def _drafting_columns(case: DraftingCase, spec: RunSpec, changed: Flat) -> dict[str, Any]:
    names, columns = drafting_cases.COLUMNS, rank_columns(case.modules)
    # The profile's own value is never taken.
    columns |= {f"{kind}-trust_remote_code": False for kind in drafting_cases.SIDES}
    columns |= {names[path]: value for path, value in changed.items() if path in names}
    for kind, side in drafting_cases.SIDES.items():
        if side in spec.job.router.sides:
            columns[f"{kind}-max_new_tokens"] = spec.job.sides[side].max_tokens
    modes = {router: mode for mode, router in drafting_cases.ROUTERS.items()}
    columns[names["router", "name"]] = modes.get(spec.job.router.name, spec.job.router.name)
    if spec.job.network:
        columns["verifier-enable_network_sleep"] = True
    return columns | _overrides({path: value for path, value in changed.items() if path not in names})


def _routing_row(job: IanvsJob, spec: RunSpec, served: Served) -> Row:
    described = _described(job, spec)
    for side, settings in spec.job.sides.items():
        if not settings.loads_model and (column := f"{side}model-repetition_penalty") in described:
            described[column] = _penalty_sent(answer for _, route, answer, _ in served if route == side)
    return described, served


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
    assert isinstance(case, Case)
    columns = case.columns()
    for kind, section in SECTIONS.items():
        router = type(spec.job.router)
        for name in [n for n in router.model_fields if n != "name"] if kind == ROUTER_MODULE else FIELDS:
            path = (section, *field_for(kind, name).split("."))
            if written.get(path) != original.get(path):
                columns[f"{kind}-{name}"] = written.get(path)
    if ROUTERS.resolve(columns[ROUTER_MODULE]) != spec.job.router.name:
        columns[ROUTER_MODULE] = (*spec.job.router.aliases, spec.job.router.name)[0]
    theirs = {(section, *field.split(".")) for section in SECTIONS.values() for field in FIELDS.values()}
    changed = _changed(written, original).items()
    return columns | _overrides({k: v for k, v in changed if k not in theirs and k[0] != "router"})


def _changed(written: Flat, original: Flat) -> Flat:
    paths: Iterable[KeyPath] = written | original
    return {path: written.get(path) for path in paths if written.get(path) != original.get(path)}


def _overrides(changed: Flat) -> dict[str, str]:
    """What Ianvs has no hyperparameter for, such as a dtype, must not pass for the job as it stands."""
    others = [f"{'.'.join(path)}={value}" for path, value in changed.items() if path != ("name",)]
    return {OVERRIDES_COLUMN: " ".join(others)} if others else {}
