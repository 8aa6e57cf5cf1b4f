"""The top line: the screens, and the state of the job."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Label

from console.tui.drawing import literal

TABS = (("setup", "Set up"), ("live", "Live run"), ("results", "Results"), ("cache", "Cache"))


class _Tab(Label):
    def __init__(self, number: int, mode: str, title: str, current: bool) -> None:
        text = f"[F{number + 1} {title}]" if current else f" F{number + 1} {title} "
        super().__init__(literal(text), classes="tab -current" if current else "tab")
        self._mode = mode

    def on_click(self) -> None:
        self.app.switch_mode(self._mode)


class TabBar(Horizontal):
    def __init__(self, current: str) -> None:
        super().__init__()
        self._current = current

    def compose(self) -> ComposeResult:
        yield Label("cloudedge", id="brand")
        for number, (mode, title) in enumerate(TABS, start=1):
            yield _Tab(number, mode, title, mode == self._current)
        yield Label(id="status")

    def show_status(self, text: str) -> None:
        self.query_one("#status", Label).update(literal(text), layout=False)
