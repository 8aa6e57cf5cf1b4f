"""JSON objects out of a stream: one to a line, in an array, or spread over many lines.

A streaming parser would stop at the first broken row, and would not know the line of any.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from console.datasets.limits import MAX_BYTES, check_bytes
from console.datasets.logs.entry import Skip
from console.errors import InputError

_CHUNK_CHARS = 2**20
_LONGEST_WORD = len("-Infinity")
_BETWEEN = re.compile(r"(?:[\s\ufeff,\[\]]+|(?:#|//|```).*)*+")
_DECODER = json.JSONDecoder(parse_constant=lambda name: None)


class _Window:
    """The part of the text that is in memory, and the place in it that has been reached."""

    def __init__(self, path: Path, file: IO[str]) -> None:
        self._path, self._file = path, file
        self.text, self.place, self.line = "", 0, 1

    def grow(self) -> bool:
        """It doubles, so that a long object is parsed only a few times. False at the end of the file."""
        rest = self.text[self.place :]
        check_bytes(self._path, len(rest))
        if more := self._file.read(min(max(_CHUNK_CHARS, len(rest)), MAX_BYTES // 4)):
            self.text, self.place = rest + more, 0
        return bool(more)

    def move_to(self, place: int) -> None:
        self.line, self.place = self.line + self.text.count("\n", self.place, place), place

    def next_gap(self) -> str:
        """Moves to where the next row starts, and returns what lay before it."""
        while True:
            gap = _BETWEEN.match(self.text, self.place)
            assert gap
            if gap.end() < len(self.text) - 2 or not self.grow():
                self.move_to(gap.end())
                return gap[0]

    def next_object(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self.text, self.place)
            except json.JSONDecodeError as error:
                if not (self.ran_out(error) and self.grow()):
                    raise

    def ran_out(self, error: Exception) -> bool:
        if not isinstance(error, json.JSONDecodeError):
            return False
        is_open = error.msg.startswith("Unterminated string")
        return is_open or not self.text[error.pos + _LONGEST_WORD :].strip()

    def skip_to(self, mark: str) -> bool:
        while (found := self.text.find(mark, self.place)) < 0:
            self.move_to(max(self.place, len(self.text) - len(mark)))
            if not self.grow():
                return False
        self.move_to(found)
        return True


def json_objects(
    path: Path, file: IO[str], mended: Callable[[str], str], warnings: list[str]
) -> Iterator[tuple[int, dict[str, Any] | Skip]]:
    """`mended` decodes a row again if it holds bytes that the file's encoding lacks."""
    window, depth, indent, on_one_line = _Window(path, file), 0, "", True
    while True:
        gap = window.next_gap()
        depth += gap.count("[") - gap.count("]")
        if window.place == len(window.text):
            break
        line, is_object = window.line, window.text[window.place] == "{"
        if "\n" in gap and is_object:
            indent = gap.rpartition("\n")[2]
        try:
            if not is_object:
                raise ValueError
            row, end = window.next_object()
        except (ValueError, RecursionError) as error:
            is_last = window.ran_out(error)
            # The next row starts a line, as far in as this one. On one line of an array, nothing shows where.
            goes_on = window.skip_to(f"\n{indent}{{" if is_object and not on_one_line else "\n")
            if is_last and not (goes_on and window.next_gap() and window.place < len(window.text)):
                warnings.append(f"{path}:{line}: the last row is cut short, and is left out.")
                return
            if is_object and depth > 0 and "\n" not in gap:
                raise InputError(
                    f"{path}:{line}: not valid JSON. Mend the array, or export it again."
                ) from None
            depth -= 0 if is_object else gap.count("[")
            yield line, Skip.MALFORMED
            if not goes_on:
                return
            continue
        written = window.text[window.place : end]
        window.move_to(end)
        on_one_line = window.line == line
        yield line, row if (again := mended(written)) is written else _DECODER.decode(again)
    if depth > 0:
        warnings.append(f"{path}: the array is never closed, so rows may be missing.")
