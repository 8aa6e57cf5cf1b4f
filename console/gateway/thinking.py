"""Tells a local model's thinking from its answer, as the text comes."""

from typing import Literal

from console.engine.thinking import MARKS


class ThinkingSplitter:
    """Only a block at the very start is thinking. Later on, the same marks are part of the answer."""

    def __init__(self) -> None:
        self._stage: Literal["start", "thinking", "gap", "answer"] = "start"
        self._closing = ""
        self._held = ""
        """Text that may turn out to be part of a mark."""

    def split(self, piece: str, last: bool = False) -> dict[str, str]:
        """The fields of a delta that carry this piece, without any that would be empty."""
        text, thought, self._held = self._held + piece, "", ""
        if self._stage == "start":
            text = self._after_opening(text, last)
        if self._stage == "thinking":
            thought, text = self._around_closing(text, last)
        if self._stage == "gap" and (text := text.lstrip("\r\n")):
            self._stage = "answer"
        return {name: part for name, part in (("reasoning_content", thought), ("content", text)) if part}

    def _after_opening(self, text: str, last: bool) -> str:
        start = text.lstrip()
        if opening := next((mark for mark in MARKS if start.startswith(mark)), None):
            self._stage, self._closing = "thinking", MARKS[opening]
            return start.removeprefix(opening)
        if any(mark.startswith(start) for mark in MARKS) and not last:
            self._held = text
            return ""
        self._stage = "answer"
        return text

    def _around_closing(self, text: str, last: bool) -> tuple[str, str]:
        thought, mark, rest = text.partition(self._closing)
        if mark:
            self._stage = "gap"
        elif not last:
            starts = range(max(len(text) - len(self._closing), 0), len(text) + 1)
            start = next(start for start in starts if self._closing.startswith(text[start:]))
            thought, self._held = text[:start], text[start:]
        return thought, rest
