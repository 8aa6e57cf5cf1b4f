"""The latest questions of a run, newest first."""

from rich.text import Text
from textual.widgets import DataTable

from console.records import Outcome
from console.run.tables import Rows
from console.text import duration, one_line
from console.tui.drawing import fill
from console.tui.screens.dialogs import Detail, answer_sections


class LatestQuestions(DataTable[Text]):
    def __init__(self) -> None:
        super().__init__(cursor_type="row", classes="panel")
        self._outcomes: list[Outcome] = []
        self._drawn_width = 0

    def show(self, outcomes: list[Outcome], another_run: bool) -> None:
        if another_run:
            self.move_cursor(row=0)
        # The rows hold still while the operator is reading further down.
        following = self.cursor_row == 0 and self.scroll_y == 0
        self.border_title = (
            "Latest questions" if following else "Latest questions (paused: go to the top to follow)"
        )
        unchanged = outcomes[:1] == self._outcomes[:1] and self._drawn_width == self.size.width
        if another_run or (following and not unchanged):
            self._outcomes, self._drawn_width = outcomes, self.size.width
            fill(self, self._rows())

    def _rows(self) -> Rows:
        room = max(self.size.width - 46, 20)
        rows = []
        for outcome in self._outcomes:
            answer = outcome.answer
            source = (
                "-"
                if not (answer and outcome.route)
                else "cache"
                if outcome.cached[outcome.route]
                else "live"
            )
            rows.append(
                [
                    str(outcome.position + 1),
                    outcome.route or "-",
                    outcome.status,
                    source,
                    duration(outcome.latency_s),
                    one_line(outcome.question, room // 2),
                    one_line(answer.text if answer else outcome.error or "", room // 2),
                ]
            )
        return Rows([">#", "route", "result", "source", ">latency", "question", "reply"], rows)

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        event.stop()
        outcome = self._outcomes[event.cursor_row]
        sections = {
            "Question": outcome.question,
            "Error": outcome.error,
            **(answer_sections(outcome.answer) if outcome.answer else {}),
            "Read as": outcome.prediction,
            "Gold": outcome.gold,
        }
        self.app.push_screen(Detail(f"{outcome.id}: {outcome.status}", sections))
