"""The field in which the operator types what every run must meet, as `--require` takes it."""

import re
from collections.abc import Sequence

from textual import on
from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup
from textual.message import Message
from textual.widgets import Input, Label, Static

from console.analysis.requirements import EXAMPLE, REQUIRE
from console.errors import OperatorError, SettingError
from console.tui.drawing import literal
from console.tui.keys import ARROWS_MOVE_FOCUS

ABOUT_REQUIREMENTS = (
    "Bounds on any figures of a run's JSON, parted by commas. Live run says whether they were met."
)
# Only a comma after a bound parts two of them, since a subject's name may hold one.
_ONE_OF_SEVERAL = re.compile(r"[^,\s][^<>=]*[^,]*")


class RequirementsForm(VerticalGroup):
    BORDER_TITLE = "Requirements"
    BINDINGS = ARROWS_MOVE_FOCUS

    class Edited(Message):
        def __init__(self, require: list[str]) -> None:
            super().__init__()
            self.require = require

    def __init__(self, require: Sequence[str]) -> None:
        super().__init__(id=REQUIRE, classes="panel")
        self._text = ", ".join(require)

    def compose(self) -> ComposeResult:
        with HorizontalGroup():
            yield Label("every run")
            yield Input(self._text, placeholder=f"none; such as {EXAMPLE}", compact=True)
        yield Static(classes="field-error")

    @on(Input.Changed)
    def _changed(self, event: Input.Changed) -> None:
        event.stop()
        # The input also reports its first value.
        if event.value != self._text:
            self._text = event.value
            self.post_message(self.Edited([one.strip() for one in _ONE_OF_SEVERAL.findall(event.value)]))

    def show_error(self, error: OperatorError | None) -> None:
        reason = error.reason if isinstance(error, SettingError) and error.field == REQUIRE else None
        if reason or self.has_class("-invalid"):
            self.set_class(reason is not None, "-invalid")
            self.query_one(".field-error", Static).update(literal(f"! {reason}" if reason else ""))
