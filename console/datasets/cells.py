"""The text of one cell, whatever the file's format made of it."""

import datetime
import json
import math
from typing import Any, Self

from console.datasets.rows import Row
from console.text import encodable


class FailedFormula(str):
    """A spreadsheet's error, such as #DIV/0!. It stops the job only if its column is used."""


class Rounded(str):
    """A spreadsheet's number in full, where the sheet shows it rounded."""

    shown: str

    def __new__(cls, exact: str, shown: str) -> Self:
        number = super().__new__(cls, exact)
        number.shown = shown
        return number


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def cell_text(row: Row, column: str, value: Any) -> str:
    if isinstance(value, FailedFormula):
        raise row.error(f"{column} is the spreadsheet error {value}. Mend its formula, or type the value.")
    if isinstance(value, str):
        return encodable(value).strip()
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        raise row.error(
            f"{column} is stored as a date or time, {value}. Format its column as text and retype it."
        )
    if isinstance(value, dict | list | bytes):
        raise row.error(f"{column} should be text or a number, not a list or an object.")
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def all_text(row: Row, column: str, value: Any) -> str:
    """A context may be a list of passages, or an object of them. Each goes on a line of its own."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")
    if not isinstance(value, dict | list):
        return cell_text(row, column, value)
    parts = value.values() if isinstance(value, dict) else value
    return "\n".join(filter(None, (all_text(row, column, part) for part in parts)))
