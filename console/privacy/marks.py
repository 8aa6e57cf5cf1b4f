"""Puts marks in place of what was found, so that text that was JSON still is."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_JSON_START = re.compile(r'\s*[\[{"]')
_JSON_SCALAR = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,:\[\]{}"]+')
_JSON_ESCAPE = re.compile(r"\\(?:u....|.)")


class Found(NamedTuple):
    start: int
    end: int
    kind: str


def mark(kind: str) -> str:
    return f"[private {kind}]"


def merged(found: Iterable[Found]) -> list[Found]:
    """In order. Those that overlap become one, of the kind that starts first or else is longest."""
    result: list[Found] = []
    for one in sorted(found, key=lambda one: (one.start, -one.end)):
        if not result or one.start >= result[-1].end:
            result.append(one)
        elif one.end > result[-1].end:
            result[-1] = result[-1]._replace(end=one.end)
    return result


def clipped(found: list[Found], start: int, end: int) -> Iterator[Found]:
    """What lies between `start` and `end`, counted from `start`. `found` has been merged."""
    index = bisect_right(found, start, key=lambda one: one.end)
    while start < end and index < len(found) and (one := found[index]).start < end:
        yield Found(max(one.start, start) - start, min(one.end, end) - start, one.kind)
        index += 1


def marked(text: str, found: Iterable[Found]) -> str:
    if not (found := merged(found)):
        return text
    if _is_json(text):
        return _JSON_SCALAR.sub(lambda scalar: _marked_scalar(scalar, found), text)
    return _replaced(text, found)


def _replaced(text: str, found: list[Found]) -> str:
    pieces, position = [], 0
    for start, end, kind in found:
        pieces += [text[position:start], mark(kind)]
        position = end
    return "".join([*pieces, text[position:]])


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        # Python refuses to convert very long integers, and a hook of our own lets other threads run.
        json.loads(text, parse_int=lambda digits: 0, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _marked_scalar(scalar: re.Match[str], found: list[Found]) -> str:
    """A number becomes a string as a whole. In a string, no mark may take half of an escape."""
    if not scalar[0].startswith('"'):
        first = next(clipped(found, *scalar.span()), None)
        return f'"{mark(first.kind)}"' if first else scalar[0]
    if not (inside := list(clipped(found, scalar.start() + 1, scalar.end() - 1))):
        return scalar[0]
    text = scalar[0][1:-1]
    cut = [
        Found(*escape.span(), one.kind)
        for escape in _JSON_ESCAPE.finditer(text)
        for one in clipped(inside, *escape.span())
    ]
    return f'"{_replaced(text, merged(inside + cut))}"'
