"""Set up: choose the dataset, the two sides and the router, and see the plan change."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.events import DescendantFocus
from textual.timer import Timer
from textual.widgets import Static

from console.config.editing import edit
from console.config.saving import save_job
from console.errors import InputError, SettingError
from console.records import SIDES
from console.text import printable
from console.tui.drawing import MUTED, literal
from console.tui.planning import Planned
from console.tui.screens.base import TabScreen
from console.tui.screens.dialogs import AskFile
from console.tui.widgets.form import FieldRow, SectionForm
from console.tui.widgets.plan_view import PlanView, plan_line

_TYPING_PAUSE_S = 0.3


class SetupScreen(TabScreen):
    MODE = "setup"
    AUTO_FOCUS = "#dataset-path Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+r", "run", "Run", tooltip="Run the job as planned", priority=True),
        Binding(
            "ctrl+t", "take", "Take cached settings", tooltip="Use the answers passed over", priority=True
        ),
        Binding("ctrl+s", "save", "Save", tooltip="Save the job, as edited, in our format"),
        Binding("ctrl+y", "copy", "Copy command", tooltip="Copy the same run as a --batch command"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._replan: Timer | None = None
        self._unreadable: dict[str, SettingError] = {}
        """Fields whose text is not even YAML, and so has not reached the job."""

    def compose_body(self) -> ComposeResult:
        with Container(id="setup-body"):
            with VerticalScroll(id="forms", can_focus=False):
                for section in ("dataset", *SIDES, "router"):
                    yield SectionForm(section, self.shell.edited)
            with VerticalScroll(id="outlook"):
                yield PlanView()
                yield Static(id="command", classes="panel")
        yield Static(id="about")
        yield Static(id="plan-line")

    def on_mount(self) -> None:
        self.query_one("#command").border_title = "Same run, headless"
        self.shell.plan_changed.subscribe(self, self._show_plan)
        self._show_plan(self.shell.planned)

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        if row := next((node for node in event.widget.ancestors if isinstance(node, FieldRow)), None):
            self.query_one("#about", Static).update(
                literal(f"{row.key}  ", "bold") + literal(row.about, MUTED)
            )

    async def on_field_row_edited(self, event: FieldRow.Edited) -> None:
        key = event.row.key
        self._unreadable.pop(key, None)
        try:
            self.shell.edited = edit(self.shell.edited, key, event.text)
        except InputError:
            self._unreadable[key] = SettingError(key, "is not a valid value. Close its quotes and brackets.")
        for form in self.query(SectionForm):
            if form.chooser == key:
                self._unreadable = {
                    k: e for k, e in self._unreadable.items() if not k.startswith(form.section)
                }
                await form.show_fields(self.shell.edited)
        self._stop_waiting()
        self._replan = self.set_timer(_TYPING_PAUSE_S, self.shell.replan)

    def _stop_waiting(self) -> None:
        if self._replan:
            self._replan.stop()

    def _show_plan(self, planned: Planned) -> None:
        if self._unreadable:
            planned = Planned(error=next(iter(self._unreadable.values())))
        self.query_one(PlanView).show(planned)
        self.query_one("#plan-line", Static).update(plan_line(planned))
        self.query_one("#command", Static).update(literal(self._command()))
        error = planned.error if isinstance(planned.error, SettingError) else None
        for row in self.query(FieldRow):
            row.show_error(error.reason if error and error.field == row.key else None)
        self.refresh_bindings()

    def _command(self) -> str:
        flag = {"use": "", "only": " --cache-only", "remeasure": " --remeasure"}[self.shell.cache_mode]
        return self.shell.document.command("--batch") + flag

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "take":
            plan = self.shell.planned.plan
            return plan is not None and plan.mendable_miss is not None
        return True

    def action_run(self) -> None:
        if self.shell.busy:
            self.notify("A run is in progress. Stop it on the Live run screen first.", severity="warning")
        elif self._unreadable:
            self.notify("Mend the marked field first.", title="Cannot run", severity="error")
        else:
            self._stop_waiting()
            self.shell.replan(then_run=True)

    async def action_take(self) -> None:
        plan = self.shell.planned.plan
        if not (plan and plan.mendable_miss):
            return
        self.shell.edited = self.shell.edited.with_overrides(*plan.mendable_miss.overrides or ())
        self._unreadable.clear()
        for form in self.query(SectionForm):
            await form.reload(self.shell.edited)
        self.shell.replan()

    def action_save(self) -> None:
        def save(file: Path) -> None:
            save_job(self.shell.document, file)
            self.notify(printable(f"Saved {file}"), markup=False)

        self.app.push_screen(AskFile("Save the job as", "job.yaml", save))

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._command())
        self.notify("Sent to the clipboard, if this terminal allows it.")
