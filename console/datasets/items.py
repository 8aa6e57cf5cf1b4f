"""From rows to items: a question, its options and its gold answer."""

import ast
import datetime
import json
import math
import re
from typing import Any

from console.config.dataset import DatasetSettings
from console.datasets.columns import Roles, find_roles
from console.datasets.item import Item
from console.datasets.option_golds import letter_golds
from console.datasets.rows import Row
from console.records import OPTION_LETTERS, digest
from console.text import counted, encodable, one_line

_WORKED_ANSWER = re.compile(r"(?:^|\n)#{3,4} *(.+)\Z")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def read_items(
    rows: list[Row], settings: DatasetSettings, first_option: int | None, warnings: list[str]
) -> list[Item]:
    """`first_option` is the number that stands for option A, where that is known."""
    roles = find_roles(rows, settings.columns, warnings)
    if chats := sum(roles.question == "turns" and len(_listed(row.cells.get("turns"))) > 1 for row in rows):
        warnings.append(
            f"{rows[0].path}: only the first turn is asked, of {counted(chats, 'chat')} with more."
        )
    items = [_item(row, roles, number) for number, row in enumerate(rows, start=1)]
    if rows[0].semicolons:
        _read_decimal_commas([item for item in items if len(item.golds) == 1 and not item.choices])
    if not roles.wrong_options:
        letter_golds([pair for pair in zip(rows, items, strict=True) if pair[1].choices], first_option)
    lines: dict[str, int] = {}
    for number, (row, item) in enumerate(zip(rows, items, strict=True), start=1):
        if item.id in lines and (roles.id == "id" or settings.columns.id):
            raise row.error(f"id {one_line(item.id, 40)} is also on line {lines[item.id]}. Make ids unique.")
        # A column that only looked like ids is no reason to refuse the file.
        item.id = f"{item.id}#{number}" if item.id in lines else item.id
        lines[item.id] = row.line
    return items


def _item(row: Row, roles: Roles, number: int) -> Item:
    asked = row.cells.get(roles.question)
    asked = next(iter(_listed(asked)), None) if roles.question == "turns" else asked
    if not (stem := _text(row, "question", asked)):
        raise row.error("the question is missing or empty. Fill it in or remove the row.")
    answers = (_text(row, "answer", value) for value in _listed(row.cells.get(roles.answer or "?")))
    item = Item(
        id=_text(row, "id", row.cells.get(roles.id or "?")) or str(number),
        stem=stem,
        choices=_choices(row, roles.choices),
        subject=_text(row, "subject", row.cells.get(roles.subject or "?")) or None,
        golds=tuple(text for text in answers if text),
    )
    if isinstance(asked, str) and (roles.ianvs or not (row.padded or item.choices or roles.wrong_options)):
        # Untrimmed, since that string is the key of Ianvs' cache.
        before, _, after = encodable(asked).partition(stem)
        item.around = encodable(str(row.cells.get("prompt") or "") if roles.ianvs else "") + before, after
    if roles.wrong_options:
        _shuffle_options(row, item, roles)
    elif len(item.golds) == 1 and (worked := _WORKED_ANSWER.search(item.golds[0])):
        item.solution, item.golds = item.golds[0], (worked[1].strip(),)
    return item


def _read_decimal_commas(items: list[Item]) -> None:
    """1,200 stays a thousand and more, unless another answer, such as 1,5, shows what the file's commas are."""
    found = [(item, match) for item in items if (match := re.fullmatch(r"(-?\d+),(\d+)", item.golds[0]))]
    if any(len(match[2]) != 3 or int(match[1]) == 0 for _, match in found):
        for item, match in found:
            item.golds = (f"{match[1]}.{match[2]}",)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(row: Row, column: str, value: Any) -> str:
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


def _shuffle_options(row: Row, item: Item, roles: Roles) -> None:
    """By a hash of the record alone, so that the prompt is the same in every run, sample and copy of the file."""
    wrong = [_text(row, "an option", row.cells.get(name)) for name in roles.wrong_options]
    options = [*item.golds[:1], *wrong]
    if not item.golds or "" in options:
        raise row.error("the correct answer or an incorrect one is empty. Fill it in.")
    order = sorted(range(len(options)), key=lambda place: digest([item.stem, place]))
    item.choices, item.golds = tuple(options[place] for place in order), (OPTION_LETTERS[order.index(0)],)


def _choices(row: Row, columns: tuple[str, ...]) -> tuple[str, ...]:
    values = [row.cells.get(name) for name in columns]
    if len(values) == 1:
        values = [] if values[0] in (None, "") else _option_list(row, values[0])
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
    if isinstance(listed, dict) and isinstance(listed.get("text"), list):
        return list(listed["text"])  # As in ARC, beside their labels.
    if isinstance(listed, dict) and "".join(sorted(listed)).upper() == OPTION_LETTERS[: len(listed)]:
        return [listed[letter] for letter in sorted(listed)]
    if not isinstance(listed, str):
        raise row.error('choices should be a list, such as ["red", "green"].')
    if not listed.strip().startswith("["):
        return list(listed.split("|"))
    try:
        return list(json.loads(listed, parse_float=str))
    except (ValueError, RecursionError):
        pass
    try:
        # pandas writes a list in Python's own notation, and an array in the same without the commas.
        quoted = _QUOTED.findall(listed)
        without_commas = len(quoted) > 1 and not _QUOTED.sub("", listed).strip("[] \n")
        return list(map(str, ast.literal_eval(f"[{','.join(quoted)}]" if without_commas else listed.strip())))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise row.error('choices is not a valid list. Write it as ["red", "green"] or red|green.') from None
