"""Finds the question in a chat message, and words it as a run does."""

import re
from functools import cache

from console.config.template import fields_of, must_be_a_column, wording_of
from console.datasets.prompts import LETTER_ONLY
from console.records import Message

_LONGEST_SUBJECT = 100


class Template:
    def __init__(self, text: str | None) -> None:
        """Without a template of its own, a run adds one line to a multiple-choice question."""
        text = text or "{question}" + LETTER_ONLY
        # With no dataset at hand, a name such as {Body} may be a column or may be text.
        fields = fields_of(text)
        readings = [names for names in (list(filter(must_be_a_column, fields)), fields) if names]
        self._wordings = list(dict.fromkeys(wording_of(text, names) for names in readings))

    def question_in(self, text: str) -> str | None:
        """None unless the text fits the template. Only its two ends are searched, however long it is."""
        for before, _, after in self._wordings:
            if opening := re.match(_pattern(before.lstrip()), text):
                closing_chars = len(after.replace("{subject}", "." * _LONGEST_SUBJECT))
                start = max(opening.end(), len(text) - closing_chars)
                if closing := re.compile(_pattern(after.rstrip()) + r"\Z").search(text, start):
                    return text[opening.end() : closing.start()].strip()
        return None

    def applied_to(self, message: Message, question: str) -> Message:
        prompt = self._wordings[0].before + question + self._wordings[0].after
        parts = message["content"] if isinstance(message.get("content"), list) else []
        others = [part for part in parts if not isinstance(part.get("text"), str)]  # Images and audio.
        return message | {"content": [{"type": "text", "text": prompt}, *others] if others else prompt}


@cache
def _pattern(wording: str) -> str:
    return f".{{1,{_LONGEST_SUBJECT}}}?".join(map(re.escape, wording.split("{subject}")))
