"""Rewrites text into the plain form that the finders read, and maps what they find back to the original."""

import html
import json
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import Self
from urllib.parse import unquote

Span = tuple[int, int]

_BYTE = "%(?:25)?"  # A URL inside a URL is encoded twice.
_MORE = f"(?:{_BYTE}[89ab][0-9a-f])"
_PERCENT = re.compile(
    f"{_BYTE}(?:[0-7][0-9a-f]|[cd][0-9a-f]{_MORE}|e[0-9a-f]{_MORE}{{2}}|f[0-4]{_MORE}{{3}})", re.I | re.A
)
_FORM_VALUE = re.compile(r'=(?<=[A-Za-z_\]]=)[^\s=&"+\x00]*+\+[^\s=&"\x00]*')
_PLUS_FOR_SPACE = re.compile(r"\+(?:(?<=[0-9]\+)(?=[\w%(])|(?<=[\w)]\+)(?=[0-9]{3}))")
# JSON inside JSON doubles the backslashes. Every run of them matches, so that none is scanned twice.
_BACKSLASHED = re.compile(
    r'\\\\*(u[dD][89abAB][0-9a-fA-F]{2}\\{1,8}u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[nrt"/])?'
)
_ENTITY = re.compile(r"&(?:#[0-9]{1,6}|#[xX][0-9a-fA-F]{1,5}|nbsp|thinsp|ndash|shy|commat);")
# A data URL, or the first bytes of a PNG, JPEG, GIF, WebP, WAV or PDF file. Padding alone hides nothing.
_FILE_STARTS = (";base64,", "iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR", "JVBERi0")
_FILE = re.compile(rf"(?:{'|'.join(_FILE_STARTS)})[A-Za-z0-9+/]{{48,}}+(?:\r?\n[A-Za-z0-9+/]{{60,}}+)*")
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u20e3\ufe00-\ufe0f\ufeff]+"
)
# Short stretches, because translating is slow and other threads must wait for each.
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f].{0,63}", re.DOTALL)


def _plain_characters() -> dict[int, str]:
    table = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # The full-width forms.
    for code in range(0x80, 0x20000):
        category = unicodedata.category(chr(code))
        if category == "Nd":
            table[code] = str(unicodedata.digit(chr(code)))
        elif plain := {"Zs": " ", "Zl": "\n", "Zp": "\n", "Pd": "-"}.get(category):
            table[code] = plain
    # Minus signs, the bars and long vowel marks that Japanese keyboards give for a dash, and raised dots.
    dashes, dots = "\u2212\u2043\u2500\u30fc\uff70", "\xb7\u2022\u2024\u2027\u30fb"
    return table | dict.fromkeys(map(ord, dashes), "-") | dict.fromkeys(map(ord, dots), ".") | {0x85: "\n"}


_PLAIN = _plain_characters()


class _Shifts:
    """Where one rewriting changed the text's length."""

    def __init__(self) -> None:
        self.starts, self.ends = array("q"), array("q")
        self.old_starts, self.old_ends = array("q"), array("q")

    def source_of(self, position: int) -> Span:
        """What the character at `position` was made from."""
        if (last := bisect_right(self.starts, position) - 1) < 0:
            return position, position + 1
        if position < self.ends[last]:
            return self.old_starts[last], self.old_ends[last]
        old = self.old_ends[last] + position - self.ends[last]
        return old, old + 1


class Reading:
    def __init__(self, text: str) -> None:
        self.text = text
        self._shifts: list[_Shifts] = []

    @cached_property
    def ascii(self) -> bytes:
        """With ? for each other character, so that positions stay the same."""
        return self.text.encode("ascii", "replace")

    def in_original(self, span: Span) -> Span:
        start, end = span
        for shifts in reversed(self._shifts):
            start, end = shifts.source_of(start)[0], shifts.source_of(end - 1)[1]
        return start, end

    def url_decoded(self) -> Self:
        if "+" in self.text and "=" in self.text:
            self.text = _FORM_VALUE.sub(lambda value: _PLUS_FOR_SPACE.sub(" ", value[0]), self.text)
        if "%" in self.text:
            self._rewrite(_PERCENT, lambda match: unquote(unquote(match[0])))
        return self

    def unescaped(self) -> Self:
        if "\\" in self.text:
            self._rewrite(_BACKSLASHED, _unescaped)
        if "&" in self.text:
            self._rewrite(_ENTITY, lambda match: html.unescape(match[0]))
        return self

    def without_files(self) -> Self:
        if any(start in self.text for start in _FILE_STARTS):
            self._rewrite(_FILE, lambda match: "\ufffc")
        return self

    def folded(self) -> Self:
        """With ASCII's digits, spaces and dashes in place of all others, and nothing invisible."""
        if not self.text.isascii():
            self._rewrite(_INVISIBLE, lambda match: "")
            self.text = _BEYOND_ASCII.sub(lambda match: match[0].translate(_PLAIN), self.text)
        return self

    def _rewrite(self, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]) -> None:
        shifts, shortened = _Shifts(), 0

        def noted(match: re.Match[str]) -> str:
            nonlocal shortened
            new, (start, end) = replacement(match), match.span()
            if len(new) != end - start:
                shifts.starts.append(start - shortened)
                shifts.ends.append(start - shortened + len(new))
                shifts.old_starts.append(start)
                shifts.old_ends.append(end)
                shortened += end - start - len(new)
            return new

        self.text = pattern.sub(noted, self.text)
        if shifts.starts:
            self._shifts.append(shifts)


def _unescaped(match: re.Match[str]) -> str:
    if not (escape := match[1]):
        return "\\"
    if len(escape) == 1:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape, escape)
    return str(json.loads('"' + escape.replace("\\", "").replace("u", "\\u") + '"'))
