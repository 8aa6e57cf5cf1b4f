"""What the finders share: their engine, their limit on work, and runs of digits."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import re2

from console.privacy.reading import Reading, Span

Finder = Callable[[Reading], Iterator[Span]]

MOST_EFFORT = 1_500_000
_DIGITS = re.compile("[0-9]+")
_UUID_OR_DIGEST = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})|[0-9a-f]{32,}", re.I)
_LETTER_THEN_DIGIT = re.compile("[a-f][0-9]", re.I)
_GROUP_COST = 4
_MOST_GROUPS = 50_000
"""In one run. With more of them in memory, the garbage collector would hold up every thread."""


def ascii_pattern(pattern: str) -> Any:
    """For `Reading.ascii`. RE2 takes linear time, and lets other threads run while it searches."""
    options = re2.Options()
    options.encoding, options.log_errors = re2.Options.Encoding.LATIN1, False
    return re2.compile(pattern.encode(), options)


class Effort:
    """How much checking one finder may do on one request. After that, every candidate counts as private.

    A unit is about a microsecond. It is counted and not timed, so that a request always gets the same verdict.
    """

    def __init__(self) -> None:
        self._left = MOST_EFFORT

    def affords(self, units: int) -> bool:
        self._left -= units
        return self._left >= 0


@dataclass(frozen=True, slots=True)
class Group:
    """Digits with nothing between them."""

    digits: str
    start: int
    end: int
    gap: str
    """What parts it from the group before it in its run."""


def in_runs(
    reading: Reading, runs: Any, find: Callable[[list[Group], Effort], Iterator[Span]]
) -> Iterator[Span]:
    """What `find` finds in each run of digits and separators that the pattern `runs` matches."""
    effort = Effort()
    for run in runs.finditer(reading.ascii):
        separators = len(run[0].translate(None, b"0123456789"))
        if separators < _MOST_GROUPS and effort.affords(_GROUP_COST * (separators + 1)):
            found = find(_groups(reading.text, *run.span()), effort)
            yield from (span for span in found if not _in_a_random_id(reading.text, *span))
        else:
            yield run.span()


def _in_a_random_id(text: str, start: int, end: int) -> bool:
    """One UUID in 600 holds a card or a phone number by luck, and a tool's result may list hundreds."""
    return any(
        one.start() <= start and end <= one.end() and (one[1] or len(_LETTER_THEN_DIGIT.findall(one[0])) > 2)
        for one in _UUID_OR_DIGEST.finditer(text, max(start - 64, 0), end + 64)
    )


def _groups(text: str, start: int, end: int) -> list[Group]:
    groups = []
    for match in _DIGITS.finditer(text, start, end):
        groups.append(Group(match[0], *match.span(), text[start : match.start()]))
        start = match.end()
    return groups


def is_fraction(groups: list[Group], index: int) -> bool:
    """Whether the group follows a decimal point, and not one of several dots."""
    return index > 0 and groups[index].gap == "." and groups[index - 1].gap != "."


def reads_as_decimals(window: list[Group]) -> bool:
    """Someone who types a number with dots uses them throughout, and more than once."""
    gaps = [group.gap for group in window[1:] if group.gap and not {"\n", ")"} & set(group.gap)]
    return "." in gaps and (len(window) == 2 or len(set(gaps)) > 1)
