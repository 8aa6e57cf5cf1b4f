"""Finds international bank account numbers, in the form that each country gives them."""

import re
from collections.abc import Iterator
from functools import cache

from stdnum import iban, numdb

from console.privacy.finding import Effort, ascii_pattern
from console.privacy.reading import Reading, Span

_FORMS = {country: facts["bban"] for _, country, _, facts, _ in numdb.get("iban").prefixes}
"""Each is like 4!a6!n8!c: four letters, six digits, and eight of either."""
_GAP = r"[\s.-]{0,8}"
_STARTS = ascii_pattern(rf"(?i)(?:{'|'.join(_FORMS)})(?:{_GAP}\d){{2}}(?:{_GAP}[a-z\d]){{11}}")
_CLASSES = {"n": "[0-9]", "a": "[A-Za-z]", "c": "[A-Za-z0-9]"}
_LOOK_COST, _CHECK_COST = 10, 40


@cache
def _after_country(country: str) -> re.Pattern[str]:
    fields = re.findall(r"(\d+)!(.)", "2!n" + _FORMS[country])
    return re.compile("".join(f"(?:{_GAP}{_CLASSES[kind]}){{{count}}}" for count, kind in fields))


def find_ibans(reading: Reading) -> Iterator[Span]:
    effort, position = Effort(), 0
    while candidate := _STARTS.search(reading.ascii, position):
        start = candidate.start()
        position = start + 2
        whole = _after_country(reading.text[start:position].upper()).match(reading.text, position)
        if not effort.affords(_CHECK_COST if whole else _LOOK_COST):
            # No number is longer than 34 characters, so this covers any that starts inside the candidate.
            position = candidate.end()
            yield start, _end_of_text(reading.text, position, 34 * 9)
        elif whole and _is_iban(reading.text[start : whole.end()]):
            yield start, whole.end()


def _end_of_text(text: str, position: int, most: int) -> int:
    return position + len(text[position : position + most].partition("\0")[0])


def _is_iban(written: str) -> bool:
    # Some countries allow so many letters that "euro 20 was played in summer" has the right form.
    if not written.isupper() and sum(map(str.isdigit, written)) < 8:
        return False
    return iban.is_valid("".join(filter(str.isalnum, written)), check_country=False)
