"""What the three screens share: the tab bar, the footer, and the way to the app's state."""

from typing import TYPE_CHECKING, ClassVar, cast

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer

from console.tui.widgets.tab_bar import TabBar

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp

_STATUS_EVERY_S = 0.5


class TabScreen(Screen[None]):
    MODE: ClassVar[str]

    @property
    def shell(self) -> "ConsoleApp":
        return cast("ConsoleApp", self.app)

    def compose(self) -> ComposeResult:
        yield TabBar(self.MODE)
        yield from self.compose_body()
        yield Footer()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def on_mount(self) -> None:
        self._status = ""
        self._show_status()
        self.set_interval(_STATUS_EVERY_S, self._show_status)

    def _show_status(self) -> None:
        shell = self.shell
        job = shell.loaded.path.name + (" (edited)" if shell.edited != shell.loaded else "")
        mode = {"use": [], "only": ["cache only"], "remeasure": ["remeasure"]}[shell.cache_mode]
        state = (
            f"running {shell.running.state.current.progress:.0%}" if shell.running and shell.busy else "idle"
        )
        if (status := " · ".join([job, *mode, state])) != self._status:
            self._status = status
            self.query_one(TabBar).show_status(status)
