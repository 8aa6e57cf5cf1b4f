"""Live run: progress, routing, throughput, the machine, the sweep's runs and the latest questions."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import DataTable

from console.run import tables
from console.run.background import BackgroundRun
from console.run.state import RunState
from console.store.location import run_log
from console.text import counted
from console.tui.drawing import MUTED, fill, literal
from console.tui.screens.base import TabScreen
from console.tui.screens.dialogs import Confirm
from console.tui.widgets.cards import ProgressCard, RoutingCard, ThroughputCard
from console.tui.widgets.latest import LatestQuestions
from console.tui.widgets.machine import MachineCard

_DRAW_EVERY_S = 0.5
_READ_EVERY_S = 1.0


class LiveScreen(TabScreen):
    MODE = "live"
    AUTO_FOCUS = "LatestQuestions"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x", "stop", "Stop", tooltip="Stop the run; finished answers are kept"),
        Binding("ctrl+r", "run", "Run", tooltip="Run the job; one that was stopped resumes"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._chosen: RunState | None = None
        """The run that the operator picked. Without one, the screen follows the sweep."""
        self._drawn: RunState | None = None
        self._board: tables.Rows | None = None
        self._settled: BackgroundRun | None = None
        """A sweep that is over and has been drawn so."""

    def compose_body(self) -> ComposeResult:
        with VerticalScroll(id="live-body", can_focus=False):
            yield ProgressCard(
                literal("Nothing has run yet. Press ctrl+r to run the job.", MUTED), classes="panel"
            )
            with Horizontal(id="cards"):
                yield RoutingCard(classes="panel")
                yield ThroughputCard(classes="panel")
                with VerticalScroll(id="machine", classes="panel") as machine:
                    machine.border_title = "Machine"
                    yield MachineCard()
            yield DataTable(id="runs", cursor_type="row", classes="panel")
            yield LatestQuestions()

    def on_mount(self) -> None:
        self.query_one("#runs").border_title = "Runs (enter shows one)"
        self.set_interval(_DRAW_EVERY_S, self._draw)
        self.set_interval(_READ_EVERY_S, self._read_machine)
        self.call_after_refresh(self._read_machine)

    def on_screen_resume(self) -> None:
        self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def _redraw(self) -> None:
        self._settled = None
        self.call_after_refresh(self._draw)

    def _read_machine(self) -> None:
        if self.is_current and not any(worker.group == "machine" for worker in self.workers):
            pid = self.shell.running.state.current.worker_pid if self.shell.running else None
            self.run_worker(self.query_one(MachineCard).read(pid), group="machine")

    def _draw(self) -> None:
        background = self.shell.running
        self.set_class(background is None, "-empty")
        self.set_class(self.shell.busy, "-busy")
        if background is None or background is self._settled or not self.is_current:
            return
        state = background.state
        run = next((run for run in state.runs if run is self._chosen), state.current)
        self.query_one(ProgressCard).show(run, self._notices(run, background))
        self.query_one(RoutingCard).show(run)
        self.query_one(ThroughputCard).show(run, background)
        self.query_one(LatestQuestions).show(list(reversed(run.latest)), another_run=run is not self._drawn)
        if (board := tables.leaderboard(state.runs)) != self._board:
            self._board = board
            fill(self.query_one("#runs", DataTable), board, width=40)
        if run is not self._drawn or background.over:
            self.refresh_bindings()
        self._drawn, self._settled = run, background if background.over else None

    def _notices(self, run: RunState, background: BackgroundRun) -> list[Content]:
        notices = [literal(f"! {warning}", "$text-warning") for warning in run.warnings]
        # A failed run must not slip by because the sweep has moved on.
        for failed in (other for other in background.state.runs if other.error):
            log = (
                f" Log: {run_log(self.shell.store_path, failed.id)}"
                if failed.id and not failed.plan.obstacle
                else ""
            )
            notices.append(literal(f"! run {failed.id} failed: {failed.error}{log}", "bold $text-error"))
        if background.error:
            notices.append(literal(f"! {background.error}", "bold $text-error"))
        if background.session.stopping:
            text = "Stopped. Finished answers are kept; ctrl+r resumes." if background.over else "Stopping…"
            notices.append(literal(text, "$text-warning"))
        return notices

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        if background := self.shell.running:
            run = background.state.runs[event.cursor_row]
            self._chosen = None if run is background.state.current else run
            self._redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return {"stop": self.shell.busy, "run": not self.shell.busy}.get(action, True)

    def action_run(self) -> None:
        self.shell.replan(then_run=True)

    def action_stop(self) -> None:
        if background := self.shell.running:
            left = sum(run.questions - run.tally.reached for run in background.state.runs)
            text = f"{counted(left, 'question')} to go. Finished answers are kept, and running again resumes."
            self.app.push_screen(Confirm("Stop the run?", text, "Stop", background.session.stop))
