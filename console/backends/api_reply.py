"""Reads a chat completion out of what servers really send."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from console.config.sides import ApiSettings
from console.errors import TransientError
from console.records import Delta, Drafts, Finish, FinishReason, Message, Usage
from console.text import estimated_tokens, one_line

_TOKENS_PER_MESSAGE = 4
_LEAST_LOGPROB = -100.0
_MOST_BYTES = 64_000_000
_FINISH_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    "content_filter": "content_filter",
}


class StreamedError(Exception):
    """An error that came after a status of 200."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body


async def read_chunks(data: AsyncIterator[bytes], timeout_s: float) -> AsyncGenerator[Any, None]:
    """Of server-sent events, or of one plain JSON reply. Keep-alive comments do not put off the timeout.

    The openai client's reader drops llama.cpp's `error:` lines, and cannot tell a comment from progress.
    """
    loop, pending, plain, done = asyncio.get_running_loop(), b"", None, False
    deadline = loop.time() + timeout_s
    while True:
        async with asyncio.timeout_at(deadline):
            more = await anext(data, None)
        pending += more or b""
        if plain is None and pending.strip():
            plain = pending.lstrip().startswith(b"{")
        if len(pending) > _MOST_BYTES:
            raise ValueError("too long")
        if plain and more is not None:
            continue
        if more is None:
            pending += b"\n"  # The last line may have no end of its own.
        *lines, pending = [b"data:" + pending, b""] if plain else pending.split(b"\n")
        # It reads on past [DONE], since only a connection that is read to its end is used again.
        for name, _, value in (line.strip().partition(b":") for line in lines):
            done = done or value.strip() == b"[DONE]"
            if name in (b"data", b"error") and value and not done:
                yield _chunk(value.decode(errors="replace"), name == b"error")
                deadline = loop.time() + timeout_s
        if more is None:
            return
        deadline = min(deadline, loop.time() + 0.5) if done else deadline


def _chunk(text: str, is_error: bool) -> Any:
    if is_error and not text.lstrip().startswith("{"):
        raise StreamedError(text.strip())
    chunk = json.loads(text)
    if is_error or chunk.get("error") or chunk.get("object") == "error":
        raise StreamedError(chunk.get("error") or chunk)
    return chunk


class Reply:
    """What the chunks of one stream have said so far."""

    def __init__(self, settings: ApiSettings, with_logprobs: bool) -> None:
        self._settings = settings
        self.logprobs: list[float] | None = [] if with_logprobs else None
        self.reason: Any = None
        self.usage: Any = None
        self.metrics: Any = None
        """vLLM's addition to the last chunk."""
        self.model: Any = None
        self.chunks = self.streamed_bytes = 0
        self.reasoning_streamed = False

    @property
    def ended(self) -> bool:
        return self.reason is not None

    def block(self, billed: bool) -> None:
        self.reason = "content_filter"
        self.usage = self.usage if billed else {"prompt_tokens": 0, "completion_tokens": 0}

    def read(self, chunk: Any) -> Delta | None:
        self.usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or self.usage
        self.metrics = chunk.get("metrics") or self.metrics
        self.model = chunk.get("model") or self.model
        choice = (chunk.get("choices") or [{}])[0]
        self.reason = choice.get("finish_reason") or self.reason
        if self.logprobs is not None:
            self.logprobs += _chosen_logprobs(choice)
        delta = choice.get("delta") or choice.get("message") or {}
        text, thought = _text_and_thought(delta.get("content") or delta.get("refusal") or "")
        reasoning = delta.get("reasoning_content") or delta.get("reasoning") or thought
        if not (text or reasoning or delta.get("tool_calls")):
            return None
        self.chunks += 1
        self.streamed_bytes += len((text + reasoning).encode(errors="replace"))
        self.reasoning_streamed |= bool(reasoning)
        return Delta(text, choice=choice)

    def finish(self, messages: list[Message]) -> Finish:
        if self.reason is None:
            raise TransientError("the reply broke off before its end.")
        if (reason := _FINISH_REASONS.get(str(self.reason).lower())) is None:
            gave_up = "the server gave up on the reply"
            raise TransientError(f"{gave_up}: {self._shown(self.reason)}.").with_reason(gave_up)
        prompt, completion = _count(self.usage, "prompt_tokens"), _count(self.usage, "completion_tokens")
        # A reply with no text has none to give, which is not the server's failing.
        given = self.logprobs is not None and (self.logprobs or not self.chunks or reason == "content_filter")
        logprobs = tuple(self.logprobs or ()) if given else None
        if prompt is None or completion is None or (self.chunks and not completion):
            return Finish(reason, self._estimate(messages), logprobs=logprobs, warning=self._other_model())
        reused = _count(self.usage.get("prompt_tokens_details"), "cached_tokens")
        reasoning = _count(self.usage.get("completion_tokens_details"), "reasoning_tokens") or 0
        usage = Usage(prompt, completion, reused_tokens=reused)
        unstreamed = 0 if self.reasoning_streamed else reasoning
        return Finish(reason, usage, unstreamed, self._drafts(completion), logprobs, self._other_model())

    def _shown(self, value: Any) -> str:
        return one_line(self._settings.without_key(str(value), shortest=1), 80)

    def _other_model(self) -> str | None:
        """llama.cpp answers to any name. OpenAI adds a date, and Azure names what is behind a deployment."""
        if not self.model or self.model == self._settings.model or self._settings.api_version:
            return None
        asked, served = (
            re.sub(r"\W|latest", "", str(name).lower()) for name in (self._settings.model, self.model)
        )
        if asked in served or served in asked:
            return None
        return f"the server calls its model {self._shown(self.model)}, not {self._settings.model}."

    def _drafts(self, completion_tokens: int) -> Drafts | None:
        counts = self.metrics.get("speculative_decoding") if isinstance(self.metrics, dict) else None
        drafted, accepted = _count(counts, "num_draft_tokens"), _count(counts, "num_accepted_draft_tokens")
        if drafted is None or accepted is None:
            return None
        return Drafts.of(drafted, accepted, _count(counts, "num_spec_steps") or 0, completion_tokens)

    def _estimate(self, messages: list[Message]) -> Usage:
        prompt_bytes = sum(
            len(str(message.get("content") or "").encode(errors="replace")) for message in messages
        )
        return Usage(
            prompt_tokens=estimated_tokens(prompt_bytes) + _TOKENS_PER_MESSAGE * len(messages),
            completion_tokens=max(self.chunks, estimated_tokens(self.streamed_bytes)),
            estimated=True,
        )


def _text_and_thought(content: Any) -> tuple[str, str]:
    """Mistral's reasoning models send a list of typed parts."""
    if not isinstance(content, list):
        return content, ""
    thoughts = (inner.get("text", "") for part in content for inner in part.get("thinking") or ())
    return "".join(part.get("text") or "" for part in content), "".join(thoughts)


def _chosen_logprobs(choice: Any) -> list[float]:
    values = (token.get("logprob") for token in (choice.get("logprobs") or {}).get("content") or ())
    # OpenAI writes -9999 for a token outside its top twenty. NaN fails the comparison.
    return [min(max(value, _LEAST_LOGPROB), 0.0) for value in values if value is not None and value <= 1]


def _count(counts: Any, name: str) -> int | None:
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if isinstance(value, int) and 0 <= value < 2**31 else None
