"""Rows as a Rich table in which every cell stays plain text."""

from rich.table import Table
from rich.text import Text

from console.run.tables import Rows
from console.text import one_line


def rich_table(rows: Rows) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in rows.columns:
        figures = name.startswith(">")
        table.add_column(
            Text(name.removeprefix(">")),
            justify="right" if figures else "left",
            no_wrap=figures,
            overflow="fold",
        )
    for row in rows.rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    return table
