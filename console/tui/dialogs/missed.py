"""The questions that a stored run did not get right."""

from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import DataTable

from console.analysis.summary import Basis
from console.store.history import Miss, misses
from console.tui.dialogs.base import Dialog
from console.tui.dialogs.compared import judged_sections, stored_pairs, title_of
from console.tui.dialogs.detail import Detail, asked_section
from console.tui.widgets.pager import Listing, Pager
from console.tui.widgets.table import Columns
from console.views.transcript import marked


class Missed(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", "Close")]

    def __init__(self, store_path: Path, run_id: int, subject: str | None, basis: Basis = "gold") -> None:
        super().__init__()
        self._store_path, self._run_id = store_path, run_id
        self._pager: Pager[Miss] = Pager(store_path, "dialog -full")
        gold: Columns = {"gold": 8} if basis == "gold" else {}
        about = filter(None, (subject, "model-judged" if basis == "judge" else None))
        self._listing: Listing[Miss] = Listing(
            title=", ".join([f"Missed in run {run_id}", *about]),
            empty="nothing was missed; esc closes",
            read=lambda store, last, limit: misses(
                store, run_id, limit, last.position if last else -1, subject
            ),
            columns={">#": 6, "route": 5, "result": 9, **gold, "question": None, "reply": None},
            cells=lambda miss: _cells(miss, bool(gold)),
        )

    def compose(self) -> ComposeResult:
        yield self._pager

    def on_mount(self) -> None:
        self._pager.open(self._listing)

    @work(exclusive=True)
    async def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        miss = self._pager.items[event.cursor_row]
        reply = None if miss.error else "(deleted from the cache)" if miss.reply is None else miss.reply
        judged = await stored_pairs(self._store_path, self._run_id, miss.position) if miss.judged else []
        sections = {
            **asked_section(miss.question, miss.conversation),
            f"The {miss.route}'s reply": reply,
            "Error": miss.error,
            "Read as": miss.prediction,
            "Gold": miss.gold,
            "Reference": miss.reference,
            **judged_sections(judged, miss.route),
        }
        self.app.push_screen(Detail(title_of(miss.id, miss.status, miss.judged), sections))


def _cells(miss: Miss, with_gold: bool) -> list[str]:
    gold = [miss.gold or ""] if with_gold else []
    texts = [marked(miss.question or "", miss.conversation) or miss.id, miss.error or miss.reply or ""]
    return [str(miss.position + 1), miss.route or "-", miss.status, *gold, *texts]
