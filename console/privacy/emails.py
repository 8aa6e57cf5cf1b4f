"""Finds e-mail addresses in any script, by reading outwards from each @."""

from collections.abc import Iterator

import regex

from console.privacy.finding import ascii_pattern
from console.privacy.reading import Reading, Span

_SIGNS = ascii_pattern(r"[^\s@]@[\w?-]+\.[\w?]")
_ANY = r"\p{L}\p{M}\p{N}"
# These scripts put no space around an address, so it ends where they begin, unless it is written in them.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_SPACED = f"[[{_ANY}]--{_UNSPACED}]"
_NAME = regex.compile(
    rf"""(?rV1)[{_SPACED}_][{_SPACED}_.+'%\-]*|[{_ANY}_][{_ANY}_.+\-]*|"\w[\w .]*" """.strip()
)
_ENDING = rf"(?:xn--[a-z0-9\-]+|[{_SPACED}--\p{{N}}]{{2,63}}|{_UNSPACED}{{2,12}})"
_DOMAIN = regex.compile(
    rf"(?V1)(?:[{_SPACED}_\-]{{1,63}}\.){{1,8}}{_ENDING}|(?:[{_ANY}\-]{{1,63}}\.){{1,8}}{_ENDING}"
)
_LONGEST_NAME = 64
_NOT_ADDRESSES = regex.compile(r"git@.*|.*@\dx\.(?:png|jpe?g|gif|webp|svg)")
_LOGIN = regex.compile(r"(?r)://[\w.%@\-]*:[\w.%@!$*+~^\-]*")


def find_emails(reading: Reading) -> Iterator[Span]:
    text, position = reading.text, 0
    while candidate := _SIGNS.search(reading.ascii, position):
        sign = candidate.start() + 1
        position, earliest = sign + 1, max(sign - _LONGEST_NAME, 0)
        if not (name := _NAME.match(text, earliest, sign)) or not (domain := _DOMAIN.match(text, sign + 1)):
            continue
        span = name.start(), domain.end()
        # In a URL, a password comes before the @ and a server after it.
        if not _NOT_ADDRESSES.fullmatch(text, *span) and not _LOGIN.match(text, earliest, sign):
            yield span
