"""The simple form: `question` and `answer`, and optionally `choices`, `subject` and `id`."""

import ast
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from console.datasets.tables import Row
from console.records import OPTION_LETTERS
from console.text import counted, encodable, nearest, one_line

_OPTION_COLUMN = re.compile(r"(?:choice|option)(\d\d?)|(?:choice|option)?([a-j])")
_WORKED_ANSWER = re.compile(r"(?:^|\n)#{3,4} *(.+)\Z")
_LETTER = re.compile(r"\(?([A-Ja-j])[.)]?")
_NUMBER = re.compile(r"([0-9]{1,2})(\.0+)?")
_KNOWN_COLUMNS = ("question", "answer", "choices", "subject", "id")


@dataclass(slots=True)
class Item:
    """A dataset row, read but not yet put into a prompt."""

    id: str
    stem: str
    choices: tuple[str, ...]
    subject: str | None
    golds: tuple[str, ...]
    """Every accepted answer; for a multiple-choice question, the letter."""
    solution: str | None = None
    """The worked answer, where the file has one."""

    @property
    def text(self) -> str:
        options = (
            f"{letter}. {choice}" for letter, choice in zip(OPTION_LETTERS, self.choices, strict=False)
        )
        return "\n".join([self.stem, *options])


def read_items(rows: list[Row], warnings: list[str], first_option: int | None = None) -> list[Item]:
    """`first_option` is the number that stands for option A, where the format fixes it."""
    rows = _from_spec_bench(rows, warnings)
    _check_columns(rows, warnings)
    items = [_item(row, number) for number, row in enumerate(rows, start=1)]
    _letter_golds([pair for pair in zip(rows, items, strict=True) if pair[1].choices], first_option)
    lines: dict[str, int] = {}
    for row, item in zip(rows, items, strict=True):
        if lines.setdefault(item.id, row.line) != row.line:
            raise row.error(f"id {one_line(item.id, 40)} is also on line {lines[item.id]}. Make ids unique.")
    return items


def _from_spec_bench(rows: list[Row], warnings: list[str]) -> list[Row]:
    """Spec-Bench and MT-Bench give each question as `turns`, with no gold answer."""
    if not all(isinstance(row.cells.get("turns"), list) and "question" not in row.cells for row in rows):
        return rows
    if longer := sum(len(row.cells["turns"]) > 1 for row in rows):
        warnings.append(
            f"{rows[0].path}: only the first turn is asked, of {counted(longer, 'chat')} with more."
        )
    names = {"id": "questionid", "subject": "category"}
    return [
        replace(
            row,
            cells={"question": next(iter(row.cells["turns"]), None)}
            | {ours: row.cells.get(theirs) for ours, theirs in names.items()},
        )
        for row in rows
    ]


def _check_columns(rows: list[Row], warnings: list[str]) -> None:
    columns = {name for row in rows for name in row.cells}
    for wanted in _KNOWN_COLUMNS:
        others = (
            name for name in columns if name not in _KNOWN_COLUMNS and not _OPTION_COLUMN.fullmatch(name)
        )
        if wanted not in columns and (guess := nearest(wanted, others, cutoff=0.8)):
            warnings.append(f"{rows[0].path}: the column {guess} is not read. Did you mean {wanted}?")


def _item(row: Row, number: int) -> Item:
    stem = _text(row, "question", row.cells.get("question"))
    if not stem:
        raise row.error("the question is missing or empty. Fill it in or remove the row.")
    answer = row.cells.get("answer")
    answers = (_text(row, "answer", value) for value in (answer if isinstance(answer, list) else [answer]))
    item = Item(
        id=_text(row, "id", row.cells.get("id")) or str(number),
        stem=stem,
        choices=_choices(row),
        subject=_text(row, "subject", row.cells.get("subject")) or None,
        golds=tuple(text for text in answers if text),
    )
    if len(item.golds) == 1 and (worked := _WORKED_ANSWER.search(item.golds[0])):
        # GSM8K's <<16-3-4=9>> are notes for a calculator, not part of the solution.
        item.solution = re.sub(r"<<[^<>]*>>", "", item.golds[0])
        item.golds = (worked[1].strip(),)
    return item


def _text(row: Row, column: str, value: Any) -> str:
    if isinstance(value, dict | list):
        raise row.error(f"{column} should be text or a number, not a list or an object.")
    if value is None:
        return ""
    return encodable(value).strip() if isinstance(value, str) else json.dumps(value)


def _choices(row: Row) -> tuple[str, ...]:
    listed = row.cells.get("choices")
    values = _option_columns(row) if listed in (None, "") else _option_list(row, listed)
    choices = [_text(row, "an option", value) for value in values]
    while choices and not choices[-1]:
        choices.pop()
    if len(choices) == 1 or len(choices) > len(OPTION_LETTERS):
        raise row.error(f'found {len(choices)} options. Give 2 to 10, as ["red", "green"] or red|green.')
    if "" in choices:
        raise row.error(f"option {OPTION_LETTERS[choices.index('')]} is empty. Fill it in.")
    return tuple(choices)


def _option_list(row: Row, listed: Any) -> list[Any]:
    if isinstance(listed, list):
        return listed
    if not isinstance(listed, str):
        raise row.error('choices should be a list, such as ["red", "green"].')
    if not listed.strip().startswith("["):
        return list(listed.split("|"))
    try:
        return list(json.loads(listed, parse_float=str))
    except (ValueError, RecursionError):
        pass
    try:
        # pandas writes a list in Python's own notation.
        return [str(value) for value in ast.literal_eval(listed.strip())]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise row.error('choices is not a valid list. Write it as ["red", "green"] or red|green.') from None


def _option_columns(row: Row) -> list[Any]:
    """The cells of columns such as choice0, option_1 or A, in the order of their names."""
    return [row.cells[name] for name in _option_names(tuple(row.cells))]


@lru_cache(maxsize=64)
def _option_names(columns: tuple[str, ...]) -> list[str]:
    names = {
        int(match[1]) if match[1] else ord(match[2]): name
        for name in columns
        if (match := _OPTION_COLUMN.fullmatch(name))
    }
    return [names[place] for place in sorted(names)] if len(names) > 1 else []


def _by_text(item: Item) -> int | None:
    gold = item.golds[0]
    if gold in item.choices:
        return item.choices.index(gold)
    return next((i for i, choice in enumerate(item.choices) if choice.casefold() == gold.casefold()), None)


def _by_letter(item: Item) -> int | None:
    match = _LETTER.fullmatch(item.golds[0])
    place = OPTION_LETTERS.index(match[1].upper()) if match else len(item.choices)
    return place if place < len(item.choices) else None


def _by_number(first: int) -> Callable[[Item], int | None]:
    def read(item: Item) -> int | None:
        match = _NUMBER.fullmatch(item.golds[0])
        place = int(match[1]) - first if match else -1
        return place if 0 <= place < len(item.choices) else None

    return read


def _letter_golds(pairs: list[tuple[Row, Item]], first_option: int | None) -> None:
    """Rewrite each gold as its letter, by the one notation that fits the whole file."""
    pairs = [(row, item) for row, item in pairs if item.golds]
    for row, item in pairs:
        if len(item.golds) > 1:
            raise row.error("a multiple-choice question takes one answer. Give one letter.")
    firsts = (0, 1) if first_option is None else (first_option,)
    notations = [_by_letter, *(_by_number(first) for first in firsts)]
    if first_option is None:
        notations.append(_by_text)
    readings = [[notation(item) for _, item in pairs] for notation in notations]
    # Letters win outright: an answer "A" among options that read A, B, AB and O is still the letter.
    whole = (
        [readings[0]] if None not in readings[0] else [places for places in readings if None not in places]
    )
    for index, (row, item) in enumerate(pairs):
        places = {reading[index] for reading in whole} if whole else {_in_mixed_file(row, item)}
        letters = sorted(OPTION_LETTERS[place] for place in places if place is not None)
        if len(letters) > 1:
            raise row.error(
                f"the answer {one_line(item.golds[0], 40)} could mean option {' or '.join(letters)}, "
                "and no other row settles it. Write the answers as letters."
            )
        item.golds = (letters[0],)


def _in_mixed_file(row: Row, item: Item) -> int:
    place = next((place for place in (_by_letter(item), _by_text(item)) if place is not None), None)
    if place is None:
        raise row.error(
            f"the answer {one_line(item.golds[0], 40)} is not a letter or the text of an option, and the file's "
            f"answers do not all count from 0 or from 1. Write a letter from A to "
            f"{OPTION_LETTERS[len(item.choices) - 1]} on every row."
        )
    return place
