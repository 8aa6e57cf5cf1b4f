"""A table of plain text that fits its columns to its width."""

from rich.cells import cell_len
from rich.text import Text
from textual.coordinate import Coordinate
from textual.widgets import DataTable

from console.text import one_line
from console.views.table import Rows

Columns = dict[str, int | None]
"""Each name with its width. Those without one share what is left, and a name in `>` is aligned to the right."""


class Table(DataTable[Text]):
    def __init__(self, id: str | None = None, classes: str = "") -> None:
        super().__init__(id=id, cursor_type="row", classes=f"panel {classes}")
        self._asked: Columns = {}
        self._texts: list[list[str]] = []
        self._widths: dict[str, int] = {}

    def fill(self, rows: Rows, most: int) -> None:
        """Each column is as wide as its text, up to `most`."""
        columns = zip([name.removeprefix(">") for name in rows.columns], *rows.rows, strict=True)
        widths = [max(cell_len(one_line(text, most)) for text in column) for column in columns]
        self.fit(dict(zip(rows.columns, widths, strict=True)), rows.rows)

    def fit(self, columns: Columns, rows: list[list[str]]) -> None:
        """Leaves the cursor and the scroll position where they were."""
        self._asked, self._texts = columns, rows
        widths = self._fitted()
        cells = [
            [_cell(*column, text) for column, text in zip(widths.items(), row, strict=True)] for row in rows
        ]
        if widths == self._widths and len(rows) == self.row_count:
            # In place, since adding a row measures its every cell, and lays the screen out again.
            for row, texts in enumerate(cells):
                for column, text in enumerate(texts):
                    self.update_cell_at(Coordinate(row, column), text)
            return
        self._widths, cursor, scroll = widths, self.cursor_row, self.scroll_offset
        self.clear(columns=True)
        for name, width in widths.items():
            self.add_column(_cell(name, width, name.removeprefix(">")), width=width)
        self.add_rows(cells)
        self.move_cursor(row=cursor, scroll=False)
        self.scroll_to(scroll.x, scroll.y, animate=False)

    def select(self, ids: list[int], wanted: int | None) -> None:
        """`ids` are those of the rows. The cursor goes to the first row if the wanted one has gone."""
        self.move_cursor(row=ids.index(wanted) if wanted in ids else 0)

    def _fitted(self) -> dict[str, int]:
        spare = self.size.width - 1 - sum((width or 0) + 2 for width in self._asked.values())
        share = max(spare // max(list(self._asked.values()).count(None), 1), 8)
        return {name: width or share for name, width in self._asked.items()}

    def on_resize(self) -> None:
        if self._fitted() != self._widths:
            self.fit(self._asked, self._texts)


def _cell(name: str, width: int, text: str) -> Text:
    right = name.startswith(">")
    return Text(
        one_line(text, width), justify="right" if right else "left", no_wrap=True, overflow="ellipsis"
    )
