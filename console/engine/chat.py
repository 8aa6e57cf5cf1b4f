"""Messages to tokens, and tokens back to text as they come."""

from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer

from console.engine.checkpoint import Checkpoint, cannot_load
from console.errors import PromptTooLongError, RequestError
from console.records import Message


def load_tokenizer(checkpoint: Checkpoint, trust_remote_code: bool = False) -> Any:
    try:
        return AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=trust_remote_code)
    except Exception as error:
        raise cannot_load(checkpoint, error) from error


def template_warnings(tokenizer: Any, checkpoint: Checkpoint) -> list[str]:
    warning = f"{checkpoint.name} has no chat template, so it continues each prompt as plain text."
    return [warning] if tokenizer.chat_template is None else []


def prompt_tokens(tokenizer: Any, messages: list[Message], context_tokens: int | None) -> list[int]:
    if tokenizer.chat_template is None:
        # A base model continues plain text.
        tokens = tokenizer.encode("\n\n".join(message["content"] for message in messages))
    else:
        try:
            text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        except TemplateError as error:
            raise RequestError(f"the model's chat template refuses these messages: {error}") from error
        tokens = tokenizer.encode(text, add_special_tokens=False)
    if not tokens:
        raise RequestError("the prompt holds no tokens.")
    if context_tokens and len(tokens) >= context_tokens:
        raise PromptTooLongError(
            f"the prompt has {len(tokens):,} tokens, and the model's context holds {context_tokens:,}. "
            "Use fewer shots, or a model with a longer context."
        )
    return list(tokens)


class TextStream:
    """Gives out a reply's text only once it is certain: whole characters that start no stop string."""

    def __init__(self, tokenizer: Any, stop: tuple[str, ...]) -> None:
        self._tokenizer = tokenizer
        self._stop = stop
        # A token's text depends on the one before it, so the last decoded tokens stay in the window.
        self._window: list[int] = []
        self._decoded = 0
        self._held = ""
        self.stopped = False

    def push(self, token: int | None, last: bool = False) -> str:
        """The text that this token releases. An end-of-reply token, which has no text, is None."""
        if token is not None:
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
        return str(
            self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )

    def _open_stop_length(self) -> int:
        """How much of the held text's end could be the start of a stop string."""
        ends = (n for stop in self._stop for n in range(1, len(stop)) if self._held.endswith(stop[:n]))
        return max(ends, default=0)
