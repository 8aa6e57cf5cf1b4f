"""Finds the question in a chat message, and words it as a run does."""

import re

from console.datasets.prompts import LETTER_ONLY
from console.records import Message

_LONGEST_SUBJECT = 100


class Template:
    def __init__(self, text: str | None) -> None:
        """Without a template of its own, a run adds one line to a multiple-choice question."""
        self._before, _, self._after = (text or "{question}" + LETTER_ONLY).partition("{question}")
        self._opening = re.compile(_pattern(self._before.lstrip()))
        self._closing = re.compile(_pattern(self._after.rstrip()) + r"\Z")
        self._closing_chars = len(self._after.replace("{subject}", "." * _LONGEST_SUBJECT))

    def question_in(self, text: str) -> str | None:
        """None unless the text fits the template. Only its two ends are searched, however long it is."""
        if not (opening := self._opening.match(text)):
            return None
        closing = self._closing.search(text, max(opening.end(), len(text) - self._closing_chars))
        return text[opening.end() : closing.start()].strip() if closing else None

    def applied_to(self, message: Message, question: str) -> Message:
        prompt = self._before + question + self._after
        parts = message["content"] if isinstance(message.get("content"), list) else []
        others = [part for part in parts if not isinstance(part.get("text"), str)]  # Images and audio.
        return message | {"content": [{"type": "text", "text": prompt}, *others] if others else prompt}


def _pattern(wording: str) -> str:
    return f".{{1,{_LONGEST_SUBJECT}}}?".join(map(re.escape, wording.split("{subject}")))
