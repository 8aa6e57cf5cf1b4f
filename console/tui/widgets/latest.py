"""The latest questions of a run, newest first."""

from itertools import islice

from textual.widgets import DataTable

from console.records import Outcome
from console.run.state import RunState
from console.text import duration
from console.tui.dialogs.detail import outcome_detail
from console.tui.widgets.table import Table

_COLUMNS = {">#": 6, "route": 5, "result": 9, "source": 6, ">latency": 7, "question": None, "reply": None}


class LatestQuestions(Table):
    def __init__(self) -> None:
        super().__init__()
        self.missed_only = False
        self._outcomes: list[Outcome] = []
        self._drawn: tuple[object, ...] = ()

    def show(self, run: RunState) -> None:
        source = run.latest_missed if self.missed_only else run.latest
        if self._drawn[:1] != (id(source),):
            self.follow()
        # The rows hold still while the operator is reading further down.
        following = self.cursor_row == 0 and self.scroll_y == 0
        title = "Latest missed questions" if self.missed_only else "Latest questions"
        if self.border_title != (title := title if following else f"{title} (paused: f follows)"):
            self.border_title = title
        if following and (drawn := (id(source), id(source[-1]) if source else 0, self.size)) != self._drawn:
            self._drawn, self._outcomes = drawn, list(reversed(source))
            # Rows cost CPU even unseen, so the rest wait until the operator goes down to them.
            self._fill(self.size.height + 1)

    def follow(self) -> None:
        self.move_cursor(row=0)
        self.scroll_home(animate=False, immediate=True)

    def _fill(self, rows: int) -> None:
        self.fit(_COLUMNS, list(map(_cells, islice(self._outcomes, rows))))

    def _fill_the_rest(self) -> None:
        if self.row_count < len(self._outcomes) and (self.cursor_row or self.scroll_y):
            self._fill(len(self._outcomes))

    def on_mount(self) -> None:
        self.watch(self, "scroll_y", self._fill_the_rest, init=False)

    def on_data_table_row_highlighted(self) -> None:
        self._fill_the_rest()

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        event.stop()
        self.app.push_screen(outcome_detail(self._outcomes[event.cursor_row]))


def _cells(outcome: Outcome) -> list[str]:
    answer, route = outcome.answer, outcome.route
    source = ("cache" if outcome.cached[route] else "live") if answer and route else "-"
    figures = [str(outcome.position + 1), route or "-", outcome.status, source, duration(outcome.latency_s)]
    return [*figures, outcome.question, answer.text if answer else outcome.error or ""]
