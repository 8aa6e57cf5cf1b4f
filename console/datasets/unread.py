"""Warns of what a file holds and a model will not see: a column that is left out, or a number's rounding."""

import re
from typing import Any

from console.datasets.cells import Rounded
from console.datasets.columns import Roles
from console.datasets.item import Item
from console.datasets.rows import Row
from console.text import one_line

_MOST_NAMED = 8
_LETTER = re.compile(r"[^\W\d_]")
# These describe an Ianvs dataset, or hold ids.
_BOOKKEEPING = re.compile(r"level\ddim|(?:unique|uu|u|q|task|sample|source)?id")


def unread_warnings(rows: list[Row], items: list[Item], roles: Roles) -> list[str]:
    return [warning for warning in (_left_out(rows, items, roles), _rounded(rows, roles)) if warning]


def _left_out(rows: list[Row], items: list[Item], roles: Roles) -> str | None:
    accounted_for, left_out = roles.used | set(roles.ignored), []
    for name in dict.fromkeys(name for row in rows for name in row.cells):
        if name in accounted_for or _BOOKKEEPING.fullmatch(name):
            continue
        if any(_adds_text(row.cells.get(name), item) for row, item in zip(rows, items, strict=True)):
            left_out.append(one_line(rows[0].written.get(name, name), 40) or "(no name)")
    if not left_out:
        return None
    names = ", ".join(left_out[:_MOST_NAMED])
    names += f" and {len(left_out) - _MOST_NAMED} more" if len(left_out) > _MOST_NAMED else ""
    return (
        f"the model will not see the dataset's {'column' if len(left_out) == 1 else 'columns'} {names}. "
        "To send a column, name it in dataset.columns.context or dataset.template. "
        "To leave it out without this warning, name it in dataset.columns.ignore."
    )


def _adds_text(value: Any, item: Item) -> bool:
    """Whether it holds words that the question does not hold already."""
    if isinstance(value, dict | list):
        return any(_adds_text(part, item) for part in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_LETTER.search(value)) and value.strip() not in item.text


def _rounded(rows: list[Row], roles: Roles) -> str | None:
    used = roles.used
    for row in rows:
        for name, cell in row.cells.items():
            if isinstance(cell, Rounded) and name in used:
                read = (
                    "Both count as right"
                    if name == roles.answer and not roles.choices
                    else "The model gets it in full"
                )
                return f"{row.path}:{row.line}: {name} is {cell}, and the sheet shows it as {cell.shown}. {read}."
    return None
