"""Tells a local model's thinking from its answer, as the text comes."""

from typing import Literal

_OPENING, _CLOSING = "<think>", "</think>"


class ThinkingSplitter:
    """Only a block at the very start is thinking. Later on, the same marks are part of the answer."""

    def __init__(self) -> None:
        self._stage: Literal["start", "thinking", "gap", "answer"] = "start"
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
        if start.startswith(_OPENING):
            self._stage = "thinking"
            return start.removeprefix(_OPENING)
        if _OPENING.startswith(start) and not last:
            self._held = text
            return ""
        self._stage = "answer"
        return text

    def _around_closing(self, text: str, last: bool) -> tuple[str, str]:
        thought, mark, rest = text.partition(_CLOSING)
        if mark:
            self._stage = "gap"
        elif not last and (start := text.rfind("<")) >= 0 and _CLOSING.startswith(text[start:]):
            thought, self._held = text[:start], text[start:]
        return thought, rest
