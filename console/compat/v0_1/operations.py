"""The parts of commands that each front end used to put together for itself."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from console.analysis.speed import SpeedReport
from console.config.document import JobDocument
from console.events import Event, Listening, Reported
from console.ianvs.cache_files import Imported, export_cache
from console.launch.task_events import events_of
from console.operations.background import BackgroundOperation
from console.operations.base import Context
from console.operations.cache import import_answers
from console.operations.run import RunOperation, RunResult
from console.operations.speed import SpeedPlan, SpeedResult
from console.planning.plan import Plan
from console.run.session import Session
from console.store.catalog import CachedConfig, cached_configs
from console.store.database import Store
from console.store.transfer import export_store
from console.tasks import HeadReport, ReportingTask
from console.views.speed import speed_parts
from console.views.table import Part
from console.views.train_draft import describe_head


def as_released(event: Event) -> Event:
    return Reported({"url": event.url}) if isinstance(event, Listening) else event


def task_events(task: ReportingTask, stop: threading.Event) -> Iterator[Event]:
    for event in events_of(task, stop):
        yield as_released(event)


class UncheckedRun(RunOperation):
    """A plan of which nothing can start gives failed runs, and raises no error."""

    def work(self) -> Iterator[Event]:
        return Session(self.plan, self.context.store, self.context.stop).events()


class BackgroundRun(BackgroundOperation[RunResult]):
    def __init__(self, plan: Plan, store_path: Path) -> None:
        context = Context(store_path)
        self.session = Session(plan, store_path, context.stop)
        super().__init__(UncheckedRun(context, plan))

    @property
    def error(self) -> str | None:
        return self.operation.error

    def close(self) -> None:
        self.operation.stop()
        super().close()


def import_caches(store_path: Path, path: Path) -> list[Imported]:
    return import_answers(store_path, path).files


def export(store: Store, chosen: list[CachedConfig], file: Path) -> int:
    if file.suffix.lower() == ".json":
        return export_cache(store, chosen or cached_configs(store), file)
    return export_store(store, [config.id for config in chosen] or None, file)


def described(config: CachedConfig) -> dict[str, Any]:
    return config.to_dict()


def _speed_result(plan: SpeedPlan, report: SpeedReport | None) -> SpeedResult:
    if report and not report.tried:
        # A report that was built by its old fields names a failed method only in its label.
        timed = [method.speculation["method"] for method in report.methods]
        report = replace(report, tried=[*timed, *(label.split()[0] for label in report.failed)])
    return SpeedResult("done", None, [], report, plan)


def not_tried(plan: SpeedPlan, report: SpeedReport | None) -> dict[str, str]:
    return _speed_result(plan, report).not_tried


def setting(report: SpeedReport | None) -> dict[str, Any] | None:
    return (
        next((one.speculation for one in report.methods if one.name == report.use), None) if report else None
    )


def parts(plan: SpeedPlan, report: SpeedReport) -> list[Part]:
    return speed_parts(_speed_result(plan, report))


def head_text(report: dict[str, Any], document: JobDocument, side: str) -> str:
    return describe_head(TypeAdapter(HeadReport).validate_python(report), document, side)
