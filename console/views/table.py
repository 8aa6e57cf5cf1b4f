"""Rows of plain text, and the Rich table that shows them as text."""

from dataclasses import dataclass, field

from rich.table import Table
from rich.text import Text

from console.text import one_line

_READABLE_WIDTH = 20


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    """A name that starts with `>` is a column of figures, aligned to the right."""
    rows: list[list[str]]
    spare: tuple[str, ...] = field(default=(), compare=False)
    """The columns that a narrow terminal does without, in the order in which they go."""

    def without(self, column: str) -> "Rows":
        at = self.columns.index(column)
        rows = [row[:at] + row[at + 1 :] for row in self.rows]
        return Rows(self.columns[:at] + self.columns[at + 1 :], rows, self.spare)

    def within(self, width: int) -> "Rows":
        """Without as many spare columns as it takes to leave its text readable."""
        table = self
        for column in (name for name in self.spare if name in self.columns):
            if table._least_width > width:
                table = table.without(column)
        return table

    @property
    def _least_width(self) -> int:
        """Text can be folded, and figures cannot."""
        widths = []
        for name, *cells in zip(self.columns, *self.rows, strict=True):
            longest = max(map(len, (name.removeprefix(">"), *cells)))
            widths.append(longest if name.startswith(">") else min(longest, _READABLE_WIDTH))
        return sum(widths) + 2 * (len(widths) - 1)


class Headline(str):
    """A line that stands out, as those of a decision do."""


class Drawing(str):
    """Lines of text that make a picture, and so must not be wrapped or reflowed."""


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
