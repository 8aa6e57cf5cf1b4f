"""Reads recorded outcomes: a row for each question, and for each model a column of whether it was right."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

from console.datasets.columns import COMMON_NAMES
from console.datasets.files import read_rows
from console.datasets.rows import Row, column_key
from console.errors import InputError
from console.pairs import Attempt, Pair
from console.records import EdgeReply, Side
from console.text import counted, encodable, estimated_tokens, nearest, one_line

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
_REPLY_SUFFIX = "response"
# With the words that Excel writes for them in German, French, Spanish, Italian, Portuguese and Dutch.
_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "correct", "right", "pass"), 1.0),
    **dict.fromkeys(("wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"), 1.0),
    **dict.fromkeys(("false", "no", "n", "incorrect", "wrong", "fail"), 0.0),
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar"), 0.0),
}
_BLANKS = ("", "nan", "none", "null", "n/a", "na", "#n/a")


def read_outcomes(path: Path, columns: dict[Side, str], warnings: list[str]) -> list[Pair]:
    """From a file, or from every table in a folder."""
    if column_key(columns["edge"]) == column_key(columns["cloud"]):
        raise InputError("--edge and --cloud name the same column. Name one for each model.")
    pairs: list[Pair] = []
    lacking: list[Row] = []
    for file in _files(path):
        rows = _rows(file, warnings)
        present = list({name: None for row in rows for name in row.cells if name})
        question = next((name for name in COMMON_NAMES["question"] if name in present), None)
        if question is None:
            raise rows[0].error(
                f"there is no question, only {', '.join(present[:20])}. Name its column prompt."
            )
        keys = {side: _column(file, side, name, present) for side, name in columns.items()}
        with_replies = {side for side, key in keys.items() if key + _REPLY_SUFFIX in present}
        for row in rows:
            if pair := _pair(row, question, keys, with_replies):
                pairs.append(pair)
            else:
                lacking.append(row)
    if lacking:
        first = f"{lacking[0].path}:{lacking[0].line}"
        warnings.append(
            f"{counted(len(lacking), 'row')} left out for a blank question or outcome, first {first}."
        )
    return pairs


def _rows(file: Path, warnings: list[str]) -> list[Row]:
    try:
        return read_rows(file, list(COMMON_NAMES["question"]), None, warnings)
    except InputError as error:
        if error.reason is None:
            raise
        # The reader's advice is for a dataset, and a table has no settings.
        advice = "Save it in UTF-8, with a column named prompt and a column for each model's outcome."
        raise InputError(f"{error.reason}. {advice}") from error


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    tables = (file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES and file.is_file())
    if not (files := sorted(file for file in tables if not file.name.startswith((".", "~$")))):
        raise InputError(f"{path} holds no table. It needs files that end in {', '.join(_SUFFIXES)}.")
    return files


def _column(file: Path, side: Side, name: str, present: list[str]) -> str:
    if (key := column_key(name)) in present:
        return key
    guess = nearest(key, present)
    hint = f"Did you mean {guess}?" if guess else f"It has {', '.join(present[:20])}."
    raise InputError(f"{file} has no column {name}, which --{side} names. {hint}")


def _pair(row: Row, question_key: str, keys: dict[Side, str], with_replies: set[Side]) -> Pair | None:
    question = _text(row.cells.get(question_key)).strip()
    marks = {side: _mark(row, key) for side, key in keys.items()}
    if not question or None in marks.values():
        return None
    replies = {side: _text(row.cells.get(keys[side] + _REPLY_SUFFIX)) for side in with_replies}
    attempts = {side: _attempt(mark, question, replies.get(side)) for side, mark in marks.items()}
    return Pair(question, attempts, EdgeReply(replies["edge"]) if "edge" in replies else None)


def _attempt(mark: float | None, question: str, reply: str | None) -> Attempt:
    if not reply:  # A blank cell is a reply that was not kept, not one that cost nothing.
        return _bare_attempt(mark)
    sizes = len(question.encode()), len(reply.encode())
    return Attempt(mark, estimated_tokens(sizes[0]), estimated_tokens(sizes[1]), True, sum(sizes))


@lru_cache(maxsize=128)
def _bare_attempt(mark: float | None) -> Attempt:
    """Rows with the same mark share one, which saves memory here and in the worker."""
    return Attempt(mark)


def _text(cell: Any) -> str:
    return "" if cell is None else encodable(str(cell))


def _mark(row: Row, key: str) -> float | None:
    text = _text(row.cells.get(key)).strip().lower()
    if text in _BLANKS or text in _WORDS:
        return _WORDS.get(text)
    try:
        mark = float(text.replace(",", "."))
    except ValueError:
        mark = math.nan
    if not 0 <= mark <= 1:
        raise row.error(
            f"{key} is {one_line(text, 40)}. It should say whether the model was right: true or false, or 0 to 1."
        )
    return mark
