"""Runs the finders over all the texts of one request at once, which costs far less than text by text."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import get_args

from console.config.rules import PrivateKind, PrivateSettings
from console.privacy.cards import find_cards
from console.privacy.emails import find_emails
from console.privacy.finding import Finder
from console.privacy.ibans import find_ibans
from console.privacy.keys import find_keys
from console.privacy.marks import Found, merged
from console.privacy.patterns import Allowed, Patterns
from console.privacy.phones import Phones
from console.privacy.reading import Reading, Span

_MARK = re.compile(rf"\[private ({'|'.join(get_args(PrivateKind))}|pattern)\]")


class Finders:
    def __init__(self, settings: PrivateSettings) -> None:
        built_in: dict[str, Finder] = {
            "secret": find_keys,
            "email": find_emails,
            "iban": find_ibans,
            "card": find_cards,
            "phone": Phones(settings.phone_regions).find,
        }
        self.built_in = {kind: find for kind, find in built_in.items() if kind in settings.detect}
        self.patterns = Patterns(settings.patterns) if settings.patterns else None
        self.allowed = Allowed(settings.allow)


class Search:
    def __init__(self, finders: Finders, texts: Iterable[str]) -> None:
        self._finders, self._texts = finders, list(dict.fromkeys(texts))
        self._whole = "\0".join(self._texts)  # No finder reads across a NUL.
        self._marks = [Found(*mark.span(), mark[1]) for mark in _MARK.finditer(self._whole)]
        self._plain = Reading(self._whole).url_decoded()
        self._has_url_escapes = self._plain.text != self._whole
        self._plain.unescaped().without_files().folded()

    def kinds(self) -> Iterator[str]:
        """Each as soon as its first value is found. A kind may come more than once."""
        yield from (mark.kind for mark in self._marks)
        yield from (kind for kind, spans in self._by_kind() if next(spans, None))

    def found(self) -> dict[str, list[Found]]:
        """For each text that holds any. They are in no order, and may overlap."""
        everything = self._marks + [Found(*span, kind) for kind, spans in self._by_kind() for span in spans]
        starts = [0, *accumulate(len(text) + 1 for text in self._texts)]
        by_text = defaultdict(list)
        for start, end, kind in everything:
            index = bisect_right(starts, start) - 1
            by_text[self._texts[index]].append(Found(start - starts[index], end - starts[index], kind))
        return by_text

    def _by_kind(self) -> Iterator[tuple[str, Iterator[Span]]]:
        for kind, find in self._finders.built_in.items():
            yield kind, filter(self._is_private, self._built_in(find))
        if self._finders.patterns:
            yield "pattern", filter(self._is_private, self._own(self._finders.patterns.find))

    def _built_in(self, find: Finder) -> Iterator[Span]:
        spans = []
        for span in _in_original(find, self._plain):
            spans.append(span)
            yield span
        if self._has_url_escapes:
            # In "5%4012 8888 8888 1881", %40 is no escape. Where both readings find a value, the first is exact.
            seen = _Cover(spans)
            yield from (span for span in _in_original(find, self._not_a_url) if not seen.touches(span))

    def _own(self, find: Finder) -> Iterator[Span]:
        """A pattern may ask for the very backslash or dash that the plain reading has replaced."""
        written = Reading(self._whole).without_files()
        # A match that starts among a mark's own letters would eat more of the text at every masking.
        in_marks = _Cover((mark.start + 1, mark.end) for mark in self._marks)
        for reading in [self._plain] if written.text == self._plain.text else [self._plain, written]:
            yield from (
                span for span in _in_original(find, reading) if not in_marks.holds((span[0], span[0] + 1))
            )

    def _is_private(self, span: Span) -> bool:
        return not self._allowed.holds(span)

    @cached_property
    def _not_a_url(self) -> Reading:
        return Reading(self._whole).unescaped().without_files().folded()

    @cached_property
    def _allowed(self) -> "_Cover":
        return _Cover(_in_original(self._finders.allowed.find, self._plain))


def _in_original(find: Finder, reading: Reading) -> Iterator[Span]:
    return map(reading.in_original, find(reading))


class _Cover:
    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans = merged(Found(*span, "") for span in spans)

    def holds(self, span: Span) -> bool:
        return self._reach_from(span[0]) >= span[1]

    def touches(self, span: Span) -> bool:
        return self._reach_from(span[1] - 1) > span[0]

    def _reach_from(self, position: int) -> int:
        """The end of the last span that starts at or before `position`."""
        count = bisect_right(self._spans, position, key=lambda found: found.start)
        return self._spans[count - 1].end if count else 0
