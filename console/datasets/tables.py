"""Rows out of JSONL and CSV files as people save them, each with the line it came from."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from console.errors import InputError
from console.text import nearest, one_line, read_text

MAX_CELL_CHARS = 10_000_000
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 20
_JSON_START = re.compile(r"\s*(?:(?:#|//).*\n\s*)*+\{")


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, Any]
    """By column name, in lower case without spaces or underscores."""

    def error(self, reason: str) -> InputError:
        return InputError(f"{self.path}:{self.line}: {reason}")


def read_rows(path: Path, warnings: list[str]) -> list[Row]:
    """Every row that holds anything. The format is told from the content, not the file's name."""
    text = read_text(path, warnings)
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if re.match(r"\s*\[\s*[{\]]", text):
        raise InputError(f"{path} is one JSON array. Save it as JSONL, with one object on each line.")
    rows = list(_json_rows(path, text) if _JSON_START.match(text) else _csv_rows(path, text))
    if not rows:
        raise InputError(f"{path} holds no questions. It needs rows with a question and an answer.")
    return rows


def _column(name: str) -> str:
    return re.sub(r"[\s_\ufeff]", "", name).lower()


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    # Not splitlines(), which also splits at U+2028 inside a string.
    for number, line in enumerate(text.split("\n"), start=1):
        line = line.strip().lstrip("\ufeff")
        if not line or line.startswith(("#", "//")):
            continue
        try:
            # A decimal stays as written: 3.10 is not 3.1 to a text grader.
            cells = json.loads(line, parse_float=str)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too large")
            raise InputError(
                f"{path}:{number}: not valid JSON ({cause}). Put one object on each line."
            ) from error
        if not isinstance(cells, dict):
            raise InputError(
                f'{path}:{number}: expected an object such as {{"question": ..., "answer": ...}}.'
            )
        yield Row(path, number, {_column(key): value for key, value in cells.items()})


def _csv_rows(path: Path, text: str) -> Iterator[Row]:
    if not text.strip():
        return
    csv.field_size_limit(MAX_CELL_CHARS)
    delimiter, header_line, header = _find_header(path, text)
    names = [name for name in header if name]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{path}:{header_line}: two columns are named {repeated}. Rename one.")
    for line, cells in _records(path, text, delimiter, strict=True):
        if line <= header_line or not "".join(cells).strip() or _is_header(cells, header):
            continue
        row = Row(path, line, dict(zip(header, cells, strict=False)))
        if "".join(cells[len(header) :]).strip():
            raise row.error(
                f"{len(cells)} cells under {len(header)} columns. Put text that holds {delimiter!r} in quotes."
            )
        yield row


def _is_header(cells: list[str], header: list[str]) -> bool:
    """Files joined end to end repeat their header."""
    return len(cells) == len(header) and all(
        len(cell) < 100 and _column(cell) == name for cell, name in zip(cells, header, strict=True)
    )


def _records(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: not valid CSV ({error}). Check this row's quotes.") from error


def _find_header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter, line and names of the first row with a question column. Titles may come before it."""
    found = []
    seen: list[str] = []
    for delimiter in _DELIMITERS:
        records = _records(path, text[:100_000], delimiter, strict=False)
        for _, (line, cells) in zip(range(_HEADER_WITHIN_ROWS), records, strict=False):
            names = [_column(cell) for cell in cells]
            seen += names if line == 1 else []
            if "question" in names:
                found.append((delimiter, line, names))
                break
    if found:
        return max(found, key=lambda header: len(header[2]))
    guess = nearest("question", seen)
    hint = f" Rename {one_line(guess, 40)} to question." if guess else ""
    raise InputError(f"{path}:1: no column is named question. The header needs question and answer.{hint}")
