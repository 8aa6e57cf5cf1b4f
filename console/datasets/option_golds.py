"""Reads which option a multiple-choice row calls right: by letter, by text, or by a number from 0 or 1."""

import re
from collections.abc import Callable

from console.datasets.item import Item
from console.datasets.rows import Row
from console.records import OPTION_LETTERS
from console.text import one_line

_LETTER = re.compile(r"\(?([A-Ja-j])[.)]?")
_NUMBER = re.compile(r"([0-9]{1,2})(\.0+)?")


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


def letter_golds(pairs: list[tuple[Row, Item]], first_option: int | None) -> None:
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
                "and no other row settles it. Set dataset.first_option to 0 or 1, or write letters."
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
