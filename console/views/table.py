"""Rows of plain text, and the Rich table that shows them as text."""

from dataclasses import dataclass

from rich.table import Table
from rich.text import Text

from console.text import one_line


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    """A name that starts with `>` is a column of figures, aligned to the right."""
    rows: list[list[str]]

    def without(self, column: str) -> "Rows":
        at = self.columns.index(column)
        return Rows(
            self.columns[:at] + self.columns[at + 1 :], [row[:at] + row[at + 1 :] for row in self.rows]
        )


Part = str | tuple[str, Rows]
"""Of a result: a line of text, or a table with its title."""


def rich_table(rows: Rows) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in rows.columns:
        figures = name.startswith(">")
        title = Text(name.removeprefix(">"))
        table.add_column(title, justify="right" if figures else "left", no_wrap=figures, overflow="fold")
    for row in rows.rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    return table


def simulated(title: str, is_simulated: object, mark: str = " (simulated)") -> str:
    return title + mark if is_simulated else title
