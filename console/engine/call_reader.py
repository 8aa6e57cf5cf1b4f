"""Takes a local model's tool calls out of its reply, as the text comes."""

import regex

from console.conversation import ReplyForm, ToolCall
from console.engine.call_styles import BARE_START, CallStyle
from console.engine.thinking import thinking_length


class CallReader:
    """Text goes through until a call begins. The rest is held, and is read when the reply ends."""

    def __init__(self, style: CallStyle, form: ReplyForm, thinking_mark: str = "") -> None:
        """`thinking_mark` is one that the prompt has left open."""
        self.style, self._form = style, form
        self._start = regex.compile(style.start_pattern)
        self._text, self._sent = thinking_mark, len(thinking_mark)
        self._calling = False
        self.calls: tuple[ToolCall, ...] = ()

    def push(self, piece: str, last: bool = False, cut_off: bool = False) -> str:
        """The text that this piece releases."""
        self._text += piece
        end = self._sent if self._calling else self._end_of_text(last)
        text, self._sent = self._text[self._sent : end], end
        if not (last and self._calling):
            return text
        calls, said = self.style.read(self._text[end:], self._form.tools, cut_off)
        self.calls = tuple(calls[:1] if self._form.parallel_tool_calls is False else calls)
        return text + said

    def _end_of_text(self, last: bool) -> int:
        """Where a call begins, or may be about to. One that the model only thinks about is no call."""
        answer = thinking_length(self._text)
        if self.style.start_pattern == BARE_START:
            found = self._start.match(self._text, answer, partial=not last)
        else:
            found = self._start.search(self._text, max(answer, self._sent), partial=not last)
        if found is None:
            return len(self._text)
        self._calling = not found.partial
        return max(int(found.start()), self._sent)
