"""Messages to tokens, and tokens back to text as they come."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from transformers import AutoTokenizer

from console.conversation import NO_FORM, ReplyForm, ToolCall
from console.engine.call_reader import CallReader
from console.engine.checkpoint import Checkpoint, cannot_load
from console.engine.grammar import Grammar, Thinking
from console.engine.template import ChatTemplate
from console.engine.thinking import MARKS, open_mark, tokens_in_marks
from console.engine.tool_use import ToolUse
from console.engine.turns import MarkGuard, as_text, check_form, needs_grammar, uses_tools, with_plain_calls
from console.errors import BackendError, CapabilityError, PromptTooLongError, RequestError
from console.records import Message, text_of

_END_OF_MESSAGES = "[the messages end here]"


def load_tokenizer(checkpoint: Checkpoint, trust_remote_code: bool = False) -> Any:
    try:
        # Where mistral-common is installed, transformers would give its tokenizer, which has no template.
        tokenizer = AutoTokenizer.from_pretrained(
            checkpoint.folder, trust_remote_code=trust_remote_code, mistral_format=False
        )
        # Models that also read images may keep the template in this file, which only a processor loads.
        if tokenizer.chat_template is None and (file := checkpoint.folder / "chat_template.json").is_file():
            tokenizer.chat_template = json.loads(file.read_text(encoding="utf-8"))["chat_template"]
    except Exception as error:
        raise cannot_load(checkpoint, error) from error
    return tokenizer


def template_warnings(tokenizer: Any, checkpoint: Checkpoint) -> list[str]:
    if tokenizer.chat_template is not None:
        return []
    warning = f"{checkpoint.name} has no chat template, so it continues each prompt as plain text."
    if (checkpoint.folder / "tekken.json").is_file():
        warning += (
            " If it is an instruct model, put its template in a chat_template.jinja beside the weights, or "
            "serve it with Mistral's own tokenizer and use backend: api."
        )
    return [warning]


@dataclass(frozen=True, slots=True)
class Prompt:
    tokens: list[int]
    thinking_mark: str
    """The mark of a thinking block that the prompt leaves open, if any. The reply's text begins with it."""
    grammar: str | None = None
    """What the reply must keep to, if the request rules out some replies."""
    call_reader: CallReader | None = None
    """For this one reply, if it may call tools."""


class Prompter:
    """Turns messages into a model's prompt. Both local backends use it, so that they see the same tokens."""

    def __init__(self, tokenizer: Any, variables: Mapping[str, Any] | None = None) -> None:
        """`variables` are the job's `chat_template_kwargs`."""
        self._tokenizer, self._variables = tokenizer, variables or {}
        self._template = None if tokenizer.chat_template is None else ChatTemplate(tokenizer, self._variables)

    def check(self, checkpoint: Checkpoint, sample: list[Message]) -> list[str]:
        """Raise `BackendError` if the variables cannot take effect, and return any warnings."""
        if self._template:
            return self._template.check(checkpoint.name, sample)
        if self._variables:
            raise BackendError(
                f"{checkpoint.name} has no chat template, so chat_template_kwargs would do nothing. Remove it."
            )
        return template_warnings(self._tokenizer, checkpoint)

    @cached_property
    def tool_use(self) -> ToolUse:
        return ToolUse(self._tokenizer, self._template)

    @cached_property
    def _guard(self) -> MarkGuard:
        return MarkGuard(self._tokenizer)

    @cached_property
    def _added_tokens(self) -> dict[str, int]:
        return {token.content: index for index, token in self._tokenizer.added_tokens_decoder.items()}

    def facts(self) -> dict[str, Any]:
        return {"tools": self.tool_use.style.name if self.tool_use.style else "none"}

    def prompt(
        self,
        messages: list[Message],
        context_tokens: int | None,
        live: bool = False,
        form: ReplyForm = NO_FORM,
    ) -> Prompt:
        messages = list(map(as_text, messages))
        check_form(form)
        if uses_tools(messages, form):
            messages, text = self._with_tools(messages, form, live)
            tokens = self._guard.encode(text)
        else:
            # A base model continues plain text.
            plain = (message["content"] for message in messages)
            text = self._template.render(messages, live) if self._template else "\n\n".join(plain)
            tokens = self._tokenizer.encode(text, add_special_tokens=self._template is None)
        if not tokens:
            raise RequestError("the prompt holds no tokens.")
        if context_tokens and len(tokens) >= context_tokens:
            raise PromptTooLongError(
                f"the prompt has {len(tokens):,} tokens, and the model's context holds {context_tokens:,}. "
                "Shorten it, or use a model with a longer context."
            )
        mark = self._thinking_mark(text, messages)
        style = self.tool_use.style if form.tools else None
        reader = CallReader(style, form, mark) if style and form.tool_choice != "none" else None
        grammar = None
        if needs_grammar(form):
            grammar = Grammar(form, style, self._added_tokens).text(self._thinking(text, mark))
        return Prompt(list(tokens), mark, grammar, reader)

    def _with_tools(self, messages: list[Message], form: ReplyForm, live: bool) -> tuple[list[Message], str]:
        """The messages as the template gets them, and the prompt, with the guard's seams in both."""
        if self.tool_use.lack or self._template is None:
            raise CapabilityError(f"the model cannot use tools, because {self.tool_use.lack}")
        messages = self.tool_use.worded(self._guard.guarded(list(map(with_plain_calls, messages))))
        text = self._template.render(messages, live, self._guard.guarded(form.tools))
        # SmolLM3's does so after a system message with /system_override.
        if form.tools and text == self._template.render(messages, live):
            raise CapabilityError(
                "the model's chat template leaves out the tools of this request. Check its system message."
            )
        return messages, text

    def _thinking(self, text: str, left_open: str) -> Thinking | None:
        """The block that the prompt leaves open, or else one that the model may open by itself."""
        if left_open:
            return Thinking(left_open, is_open=True)
        for mark, closing in MARKS.items():
            has_token = any(mark.startswith(token) or closing == token for token in self._added_tokens)
            is_asked_for = self._template and self._template.mentions(mark) and mark in text
            if (has_token or is_asked_for) and not text.rstrip().endswith(closing):
                return Thinking(mark, is_open=False)
        return None

    def _thinking_mark(self, text: str, messages: list[Message]) -> str:
        """A mark that a message only mentions opens nothing, so only what follows the messages counts."""
        if not (mark := open_mark(text)):
            return ""
        if self._template:
            last = messages[-1] | {"content": text_of(messages[-1]) + _END_OF_MESSAGES}
            _, found, after = self._template.render([*messages[:-1], last]).rpartition(_END_OF_MESSAGES)
            if found:
                return open_mark(after)
        return mark if text.rstrip().endswith(mark) else ""


def prompt_tokens(tokenizer: Any, messages: list[Message], context_tokens: int | None) -> list[int]:
    return Prompter(tokenizer).prompt(messages, context_tokens).tokens


@lru_cache(maxsize=4)
def tokens_to_hide(tokenizer: Any, call_marks: str = "") -> frozenset[int] | None:
    """Every special token but the marks of thinking and calls. None if all can be skipped."""
    added = {token.content: index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    special = added | dict(zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True))
    marks = tokens_in_marks(special) | {token for token in special if token in call_marks}
    return frozenset(index for text, index in special.items() if text not in marks) if marks else None


class TextStream:
    """Gives out a reply's text only once it is certain: whole characters that start no stop string or call."""

    def __init__(self, tokenizer: Any, stop: tuple[str, ...], call_reader: CallReader | None = None) -> None:
        self._tokenizer = tokenizer
        self._stop = stop
        self._call_reader = call_reader
        self._hidden = tokens_to_hide(tokenizer, call_reader.style.marks if call_reader else "")
        # A token's text depends on the one before it, so the last decoded tokens stay in the window.
        self._window: list[int] = []
        self._decoded = 0
        self._held = ""
        self.stopped = False

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """Once the reply has ended."""
        return self._call_reader.calls if self._call_reader else ()

    def push(self, token: int | None, last: bool = False) -> str:
        """The text that this token releases. An end-of-reply token, which has no text, is None."""
        text = self._before_any_stop(token, last)
        if self._call_reader is None:
            return text
        return self._call_reader.push(text, last or self.stopped, cut_off=token is not None)

    def _before_any_stop(self, token: int | None, last: bool) -> str:
        if token is not None and token not in (self._hidden or ()):
            self._window.append(token)
        self._held += self._new_text(last)
        if found := [place for stop in self._stop if (place := self._held.find(stop)) >= 0]:
            self.stopped = True
            return self._held[: min(found)]
        certain = len(self._held) - (0 if last else self._open_stop_length())
        text, self._held = self._held[:certain], self._held[certain:]
        return text

    def _new_text(self, last: bool) -> str:
        before, now = self._decode(self._window[: self._decoded]), self._decode(self._window)
        if len(now) <= len(before) or (now.endswith("\ufffd") and not last):
            return ""
        self._window = self._window[self._decoded :]
        self._decoded = len(self._window)
        return now[len(before) :]

    def _decode(self, tokens: list[int]) -> str:
        skip = self._hidden is None
        return str(
            self._tokenizer.decode(tokens, skip_special_tokens=skip, clean_up_tokenization_spaces=False)
        )

    def _open_stop_length(self) -> int:
        """How much of the held text's end could be the start of a stop string.

        The search runs over the held text and not over the stop strings, which a client can make very long.
        """
        endings = (self._held[start:] for start in range(len(self._held)))
        return next((len(end) for end in endings if any(stop.startswith(end) for stop in self._stop)), 0)
