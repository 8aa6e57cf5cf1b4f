"""The console: three screens over one job, its plan and its run."""

from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import App
from textual.binding import Binding, BindingType
from textual.signal import Signal

from console.config.document import JobDocument
from console.config.editing import without_hidden_fields
from console.records import CacheMode
from console.run.background import BackgroundRun
from console.run.plan import Plan
from console.run.probe import Prober
from console.tui.planning import Planned, questions_before_running, try_planning
from console.tui.screens.cache import CacheScreen
from console.tui.screens.dialogs import Confirm
from console.tui.screens.live import LiveScreen
from console.tui.screens.setup import SetupScreen
from console.tui.widgets.tab_bar import TABS

_POLL_S = 0.25
_SLOW_PLAN_S = 0.5


class ConsoleApp(App[None]):
    TITLE = "cloudedge-console"
    CSS_PATH = "app.tcss"
    MODES: ClassVar = {"setup": SetupScreen, "live": LiveScreen, "cache": CacheScreen}
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012 (Textual's own attribute)
    VERTICAL_BREAKPOINTS = [(0, "-short"), (32, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        # A focused input takes the digits, so each screen has a function key as well.
        *(
            Binding(f"{n},f{n + 1}", f"show('{mode}')", title, show=False)
            for n, (mode, title) in enumerate(TABS, 1)
        ),
        Binding("ctrl+q", "quit", "Quit", priority=True),
    ]

    def __init__(
        self,
        document: JobDocument,
        store_path: Path,
        cache_mode: CacheMode = "use",
        first_screen: str = "setup",
    ) -> None:
        super().__init__()
        self.loaded = document
        self.edited = document
        """With every edit, including those to fields that the chosen backend now hides."""
        self.store_path = store_path
        self.cache_mode: CacheMode = cache_mode
        self.planned = Planned()
        self.running: BackgroundRun | None = None
        self.plan_changed: Signal[Planned] = Signal(self, "plan changed")
        self._first_screen = first_screen
        self._plans_asked = self._plan_taken = 0
        self._prober = Prober()

    @property
    def document(self) -> JobDocument:
        return without_hidden_fields(self.edited)

    @property
    def busy(self) -> bool:
        return self.running is not None and not self.running.over

    def on_mount(self) -> None:
        self.switch_mode(self._first_screen)
        self.set_interval(_POLL_S, self._poll)
        self.replan()

    def on_unmount(self) -> None:
        self._prober.stop()
        if self.running:
            self.running.close()

    def action_show(self, mode: str) -> None:
        self.switch_mode(mode)

    def replan(self, then_run: bool = False) -> None:
        self._plans_asked += 1
        # Hashing weights or asking vLLM what it can do takes a while, and the old plan must not pass for the new.
        self.set_timer(_SLOW_PLAN_S, partial(self._show_planning, self._plans_asked))
        self._plan(self.document, self._plans_asked, then_run)

    def _show_planning(self, number: int) -> None:
        if self._plan_taken < number == self._plans_asked:
            self.planned = Planned()
            self.plan_changed.publish(self.planned)

    @work(thread=True)
    def _plan(self, document: JobDocument, number: int, then_run: bool) -> None:
        planned = try_planning(document, self.store_path, self.cache_mode, self._prober, self.notify)
        self.call_later(self._take_plan, planned, number, then_run)

    def _take_plan(self, planned: Planned, number: int, then_run: bool) -> None:
        if number != self._plans_asked:
            return  # The settings have changed since.
        self.planned, self._plan_taken = planned, number
        self.plan_changed.publish(planned)
        if not then_run or self.busy:
            return
        if planned.plan is None or planned.blocker:
            self.notify(planned.blocker or "", title="Cannot run", severity="error", markup=False)
        elif questions := questions_before_running(planned.plan):
            self.push_screen(Confirm("Run this job?", questions, "Run", partial(self._start, planned.plan)))
        else:
            self._start(planned.plan)

    def _start(self, plan: Plan) -> None:
        self.running = BackgroundRun(plan, self.store_path)
        self.switch_mode("live")

    def _poll(self) -> None:
        if self.running and self.busy:
            self.running.poll()
            if self.running.over:
                self.replan()

    async def action_quit(self) -> None:
        if self.busy and not isinstance(self.screen, Confirm):
            text = "The run will stop. Finished answers are kept, and running the job again resumes it."
            self.push_screen(Confirm("Quit during a run?", text, "Quit", self.exit))
        else:
            self.exit()
