"""Follows a load test: its plots and its table grow with each step."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalScroll
from textual.widgets import Static

from console.analysis.load_report import LoadReport
from console.operations.background import BackgroundOperation
from console.operations.load_test import LoadOperation
from console.text import counted
from console.tui.dialogs.base import Dialog
from console.tui.drawing import MUTED, Card, bar, lines, literal
from console.tui.widgets.load_plot import LoadPlot
from console.views.load import notes, plan_lines, spend_sentence, step_rows
from console.views.table import rich_table

_POLL_S = 0.25


class LoadDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back", "Stop, or close")]

    def __init__(self, operation: LoadOperation) -> None:
        super().__init__()
        self._operation, self._background = operation, BackgroundOperation(operation)
        self._drawn: LoadReport | None = None
        self._warnings: list[str] | None = None

    def compose(self) -> ComposeResult:
        title, *plan = plan_lines(self._operation.load_plan)
        with VerticalScroll(classes="panel -focused") as panel:
            panel.border_title, panel.border_subtitle = literal(title), "esc stops"
            yield Card("Starting…", id="load-progress")
            with HorizontalGroup(id="load-plots"):
                yield LoadPlot("goodput, a second", lambda step: step.goodput, "$text-success")
                yield LoadPlot("p95 latency, in seconds", lambda step: step.latency_s.p95, "$text-accent")
            yield Static(id="load-steps")
            yield Static(id="load-warnings")
            yield Static(literal("\n".join(plan), MUTED), id="load-notes")

    def on_mount(self) -> None:
        self._timer = self.set_interval(_POLL_S, self._poll)

    def on_unmount(self) -> None:
        self._background.close()

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw_steps)

    def _poll(self) -> None:
        self._background.poll()
        if self._operation.report is not self._drawn:
            self._draw_steps()
        if self._background.over:
            self._timer.pause()
            self._finish()
            return
        self._warn(self._operation.warnings)
        if (event := self._background.progress) and not self._operation.context.stop.is_set():
            text = literal(f" {event.stage}: {event.detail}")
            self.query_one("#load-progress", Card).draw(bar(event.share, 10, "$text-success") + text)

    def _draw_steps(self) -> None:
        self._drawn = report = self._operation.report
        table = self.query_one("#load-steps", Static)
        table.display = self.query_one("#load-plots").display = bool(report.steps)
        table.update(rich_table(step_rows(report).within(self.size.width - 5)))
        for plot in self.query(LoadPlot):
            plot.show(report.steps)

    def _warn(self, warnings: list[str]) -> None:
        if warnings != self._warnings:
            self._warnings, shown = list(warnings), self.query_one("#load-warnings", Static)
            shown.display = bool(warnings)
            shown.update(literal("\n".join(f"! {text}" for text in warnings), "$text-warning"))

    def _finish(self) -> None:
        result, heading = self._operation.result(), self.query_one("#load-progress", Card)
        found = [literal(result.report.sentence, "bold")] if result.steps else []
        if result.error:
            log = f"\nThe worker's log is {self._operation.log}" if result.status == "failed" else ""
            found.append(literal(f"! {result.error}{log}", "$text-error"))
        elif result.interrupted:
            found.append(literal("Stopped.", "$text-warning"))
        heading.add_class("-over").update(lines(*found))
        self._warn(result.warnings)
        below = notes(result) if result.steps else [spend_sentence(result)]
        self.query_one("#load-notes", Static).update(literal("\n".join(below), MUTED))
        more = f"{counted(len(result.warnings), 'warning')} below; " if result.warnings else ""
        self.query_one(VerticalScroll).border_subtitle = f"{more}esc closes"

    def action_back(self) -> None:
        if self._background.over:
            self.dismiss(None)
        else:
            self._operation.stop()
            self.query_one("#load-progress", Card).draw(literal("Stopping… Finished steps are kept."))
