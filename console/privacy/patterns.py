"""The operator's own words: the patterns that are private, and the values that are not."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import re2

from console.config.rules import compiled_pattern
from console.privacy.reading import Reading, Span

_SURROGATES = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"(?:[A-Za-z]{2}\d\d[A-Za-z\d .-]{11,}|[\d ()+./-]*\d[\d ()+./-]*)")
_FREE_MATCHES = 16
_FREE_S, _EACH_CHARACTER_S = 0.005, 2e-6


class Patterns:
    def __init__(self, patterns: tuple[str, ...]) -> None:
        self._patterns = list(map(compiled_pattern, patterns))
        self.steps = sum(pattern.programsize for pattern in self._patterns)
        """The most that RE2 can have to do for one byte."""
        self._any = None
        # One search then clears most texts. A \Q that is left open would swallow its neighbour.
        if len(patterns) > 1 and not any("\\Q" in pattern for pattern in patterns):
            with suppress(ValueError):
                self._any = compiled_pattern("|".join(f"(?:{pattern})" for pattern in patterns))

    def find(self, reading: Reading) -> Iterator[Span]:
        """Each text is searched alone, so that ^ and $ mean its ends and no match runs into the next."""
        offset = 0
        for text in _for_re2(reading.text).split("\0"):
            if self._any is None or self._any.search(text):
                for pattern in self._patterns:
                    yield from ((offset + start, offset + end) for start, end in _matches(pattern, text))
            offset += len(text) + 1


def _matches(pattern: Any, text: str) -> Iterator[Span]:
    """One search is linear, but each may read to the end, as `a.*z|a` does. Then the rest counts as a match."""
    deadline = None
    for count, match in enumerate(pattern.finditer(text), 1):
        start, end = match.span()
        if count == _FREE_MATCHES:
            deadline = time.thread_time() + _FREE_S + _EACH_CHARACTER_S * len(text)
        elif deadline and time.thread_time() > deadline and start < len(text):
            yield start, len(text)
            return
        if start < end:
            yield start, end


class Allowed:
    def __init__(self, values: tuple[str, ...]) -> None:
        plain = (_for_re2(Reading(value).url_decoded().unescaped().folded().text).strip() for value in values)
        spellings = [_spellings(value) for value in plain if value]
        options = re2.Options()
        options.case_sensitive, options.longest_match, options.log_errors = False, True, False
        options.max_mem = 256 << 20  # Only a limit, which a list of thousands must not reach.
        self._pattern = re2.compile("|".join(spellings), options) if spellings else None

    def find(self, reading: Reading) -> Iterator[Span]:
        if self._pattern:
            yield from (match.span() for match in self._pattern.finditer(_for_re2(reading.text)))


def _spellings(value: str) -> str:
    """A number is the same number however it is spaced."""
    if not _NUMBER.fullmatch(value):
        return str(re2.escape(value))
    return r"[(+]{0,2}" + r"[\s()./-]{0,4}".join(filter(str.isalnum, value))


def _for_re2(text: str) -> str:
    """It reads UTF-8, which has no half of a surrogate pair. The length must stay the same."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)
