"""Finds the JSON in a reply. It mends nothing, since the program that asked for it would not either."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_FENCE = re.compile(r"^ *```\w* *\r?\n(.*?)\n *```", re.MULTILINE | re.DOTALL)
_OPENING = re.compile(r"[{\[]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def parse_json(text: str) -> Any:
    """Raises ValueError, also for NaN, which Python alone would accept."""
    try:
        return json.loads(text, parse_constant=_refuse)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def find_json(reply: str, cut_off: bool) -> Any:
    """The whole reply, or else the last JSON after its thinking. Raises ValueError if there is none."""
    with suppress(ValueError):
        return _whole(reply, cut_off)
    # Imported here, because its patterns are slow to compile and a plan needs only `parse_json`.
    from console.graders.final import outside_thinking

    text = outside_thinking(reply.strip())
    for candidate in (text, *reversed(_FENCE.findall(text))):
        with suppress(ValueError):
            return _whole(candidate, cut_off and candidate is text)
    spans = list(_outermost(text))
    # In a sentence, square brackets are more often a citation or a link than the answer.
    likely = [span for span in spans if re.match(r'\[?\s*\{\s*["}]|\[\s*"', span)]
    return parse_json((likely or ([] if cut_off else spans) or [""])[-1])


def _whole(text: str, cut_off: bool) -> Any:
    if cut_off and text[-1:].isdigit():
        raise ValueError("12 may have been on its way to 120")
    return parse_json(text)


def _outermost(text: str) -> Iterator[str]:
    """Each stretch between matching brackets. What lies inside broken JSON is never taken for the whole."""
    place = 0
    while opening := _OPENING.search(text, place):
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            if not depth:
                break
        else:
            return
        place = token.end()
        yield text[opening.start() : place]
