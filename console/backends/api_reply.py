"""Reads a chat completion out of what servers really send."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from console.backends.api_pieces import CallNumbers, Fields, tool_calls_in
from console.backends.api_usage import Billed, billed_tokens, count_in
from console.backends.api_wording import ending_of, is_ending
from console.config.api import ApiSettings
from console.conversation import NO_FORM, ReplyForm, ToolCall, with_calls
from console.errors import TransientError
from console.records import NO_TOKEN_LIMIT, Delta, Drafts, Finish, FinishReason, Message, Usage
from console.text import encodable, estimated_tokens, one_line

_TOKENS_PER_MESSAGE = 4
_FEWEST_BYTES_PER_TOKEN = 2
_LEAST_LOGPROB = -100.0
_MOST_BYTES = 64_000_000
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# A carriage return at the very end may be the first half of a pair.
_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")
# Not strict, since the break between two lines of an event may fall inside a string.
_read_json = json.JSONDecoder(strict=False).decode


@dataclass(frozen=True, slots=True)
class ApiDelta(Delta):
    chunks: tuple[Any, ...] = field(default=(), compare=False)
    """All that the server has sent since the last delta, for a gateway to pass on."""


@dataclass(frozen=True, slots=True)
class ApiFinish(Finish):
    chunks: tuple[Any, ...] = field(default=(), compare=False)
    """All that the server sent after the last delta."""
    usage_as_sent: Any = field(default=None, compare=False)


class StreamedError(Exception):
    """An error that came after a status of 200."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body


async def read_chunks(
    data: AsyncIterator[bytes], timeout_s: float, on_done: Callable[[], None] = lambda: None
) -> AsyncGenerator[Any, None]:
    """Of server-sent events, or of one plain JSON reply. Keep-alive comments do not put off the timeout.

    `on_done` is called if the server marks the end of its reply, as opposed to just falling silent.
    The openai client's reader drops llama.cpp's `error:` lines, and cannot tell a comment from progress.
    """
    loop, events, pending, plain = asyncio.get_running_loop(), _Events(), b"", None
    deadline = loop.time() + timeout_s
    # It reads on past [DONE], since only a connection that is read to its end is used again.
    while True:
        async with asyncio.timeout_at(deadline):
            more = await anext(data, None)
        pending += more or b""
        if plain is None and not _BYTE_ORDER_MARK.startswith(pending.strip()):
            pending = pending.removeprefix(_BYTE_ORDER_MARK)
            plain = pending.lstrip().startswith((b"{", b"["))
        if len(pending) + events.unread_bytes > _MOST_BYTES:
            raise ValueError("too long")
        if plain and more is not None:
            continue
        if plain:
            yield _chunk(pending, False)
            on_done()
            return
        if more is None:
            pending += b"\n\n"  # The last event may have no end of its own.
        *lines, pending = _LINE_END.split(pending) if b"\r" in pending else pending.split(b"\n")
        for chunk in events.read(lines):
            yield chunk
            deadline = loop.time() + timeout_s
        if events.done:
            on_done()
            deadline = min(deadline, loop.time() + 0.5)
        if more is None:
            return


class _Events:
    """An event may be spread over several `data:` lines, and then ends at a blank one."""

    def __init__(self) -> None:
        self.done, self.unread_bytes = False, 0
        self._lines: list[bytes] = []
        self._is_error = False

    def read(self, lines: list[bytes]) -> Iterator[Any]:
        for line in () if self.done else lines:
            name, _, value = line.lstrip().partition(b":")
            self.done = value.strip() == b"[DONE]"
            if self.done or not line.strip():
                yield from self._end_event()
            elif name == b"event":
                self._is_error = value.strip() == b"error"
            elif name in (b"data", b"error") and (value.strip() or self._lines):
                self._is_error |= name == b"error"
                yield from self._add(value.removeprefix(b" "))
            if self.done:
                return

    def _add(self, value: bytes) -> list[Any]:
        """A line that is whole by itself is not kept waiting, since some servers send no blank lines."""
        if not self._lines:
            with suppress(json.JSONDecodeError):
                return [_chunk(value, self._is_error)]
        self._lines.append(value)
        self.unread_bytes += len(value) + 1
        return []

    def _end_event(self) -> list[Any]:
        data, is_error = b"\n".join(self._lines), self._is_error
        self._lines, self.unread_bytes, self._is_error = [], 0, False
        return [_chunk(data, is_error)] if data else []


def _chunk(data: bytes, is_error: bool) -> Any:
    text = data.decode(errors="replace")
    if is_error and not text.lstrip().startswith(("{", "[")):
        raise StreamedError(text.strip())
    chunk = _read_json(text)
    if isinstance(chunk, list) and len(chunk) == 1:  # Gemini puts its errors in a list.
        chunk = chunk[0]
    # OpenRouter may put the error in the choice.
    error = chunk.get("error") or choice_of(chunk).get("error")
    if is_error or error or chunk.get("object") == "error":
        raise StreamedError(error or chunk)
    return chunk


def choice_of(chunk: Any) -> Any:
    return (chunk.get("choices") or [{}])[0]


def delta_of(choice: Any) -> Any:
    return choice.get("delta") or choice.get("message") or {}


class Reply:
    """What the chunks of one stream have said so far."""

    def __init__(self, settings: ApiSettings, with_logprobs: bool, max_tokens: int = NO_TOKEN_LIMIT) -> None:
        self._settings, self._max_tokens = settings, max_tokens
        self.logprobs: list[float] | None = [] if with_logprobs else None
        self.reason: Any = None
        self.usage: Any = None
        self.metrics: Any = None
        """vLLM's addition to the last chunk."""
        self.model: Any = None
        self.chunks = self.streamed_bytes = 0
        self._reasoning_chunks = self._reasoning_bytes = 0
        self._cache_hits: int | None = None
        """llama.cpp gives them beside its timings."""
        self._done = False
        self._since_delta: list[Any] = []
        self._call_numbers = CallNumbers()
        self._call_pieces: list[Fields] = []

    @property
    def ended(self) -> bool:
        return self.reason is not None or (self._done and bool(self.chunks or self.usage))

    def mark_done(self) -> None:
        self._done = True

    def block(self, billed: bool) -> None:
        self.reason = "content_filter"
        self.usage = self.usage if billed else {"prompt_tokens": 0, "completion_tokens": 0}

    def read(self, chunk: Any) -> Delta | None:
        choice = choice_of(chunk)
        self._note_figures(chunk, choice)
        self._note_ending(choice)
        self._since_delta.append(chunk)
        delta = delta_of(choice)
        text, thought = text_and_thought(delta.get("content") or delta.get("refusal") or "")
        reasoning = delta.get("reasoning_content") or delta.get("reasoning") or thought
        if not (text or reasoning or delta.get("tool_calls")):
            return None
        self.chunks += 1
        self._call_pieces += self._call_numbers.numbered(delta.get("tool_calls") or ())
        self.streamed_bytes += _size(text + reasoning)
        self._reasoning_chunks += bool(reasoning)
        self._reasoning_bytes += _size(reasoning)
        chunks, self._since_delta = tuple(self._since_delta), []
        return ApiDelta(text, choice=choice, chunks=chunks)

    def _note_figures(self, chunk: Any, choice: Any) -> None:
        usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or choice.get("usage")
        self.usage = usage or chunk.get("usageMetadata") or self.usage
        self.metrics = chunk.get("metrics") or self.metrics
        self.model = chunk.get("model") or self.model
        if "timings" in chunk:
            self._cache_hits = count_in(chunk["timings"], "cache_n")
        if self.logprobs is not None:
            self.logprobs += chosen_logprobs(choice)

    def _note_ending(self, choice: Any) -> None:
        """A block or a cut is not undone by a `stop` that a reseller adds, beside it or after it."""
        for reason in filter(is_ending, (choice.get("finish_reason"), choice.get("native_finish_reason"))):
            if self.reason is None or ending_of(reason) not in ("stop", None):
                self.reason = reason

    def finish(self, messages: list[Message], form: ReplyForm = NO_FORM) -> Finish:
        if not self.ended:
            raise TransientError("the reply broke off before its end.")
        calls = tool_calls_in(self._call_pieces)
        text_bytes, call_bytes = self.streamed_bytes - self._reasoning_bytes, _size(with_calls("", calls))
        billed = billed_tokens(self.usage, text_bytes + call_bytes)
        if billed is None or (self.chunks and not billed.output):
            usage, unstreamed, drafts = self._estimate(messages, form, call_bytes), 0, None
        else:
            cached = self._cache_hits if billed.cached is None else billed.cached
            usage = Usage(billed.prompt, billed.output, reused_tokens=cached and min(cached, billed.prompt))
            unstreamed, drafts = self._unstreamed(billed), self._drafts(billed.output)
        reason = self._finish_reason(usage)
        # A reply with no text has none to give, which is not the server's failing.
        no_text = not self.chunks or reason == "content_filter" or (calls and not text_bytes)
        given = self.logprobs is not None and (self.logprobs or no_text)
        logprobs = tuple(self.logprobs or ()) if given else None
        warning = self._other_model() or self._unknown_ending()
        as_sent, made = (tuple(self._since_delta), self.usage), self._whole_calls(calls, reason)
        return ApiFinish(reason, usage, unstreamed, drafts, logprobs, warning, *as_sent, tool_calls=made)

    def _whole_calls(self, calls: list[ToolCall], reason: FinishReason) -> tuple[ToolCall, ...]:
        """Without the key, and without a last call that was cut off."""
        if calls and reason != "stop" and not _has_arguments(calls[-1]):
            calls = calls[:-1]
        safe = (map(self._settings.without_key, (call.name, call.arguments)) for call in calls)
        return tuple(ToolCall(*map(encodable, texts)) for texts in safe)

    def _finish_reason(self, usage: Usage) -> FinishReason:
        ending = None if self.reason is None else ending_of(self.reason)
        if ending == "fault" or (self._unknown_ending() and not self.chunks):
            gave_up = "the server gave up on the reply"
            raise TransientError(f"{gave_up}: {self._shown(self.reason)}.").with_reason(gave_up)
        return ending or ("length" if usage.completion_tokens >= self._max_tokens else "stop")

    def _unknown_ending(self) -> str | None:
        if self.reason is None or ending_of(self.reason):
            return None
        return (
            f"the server ended a reply with {self._shown(self.reason)}, which is not a known finish reason. "
            "Such a reply counts as complete, unless it reached max_tokens."
        )

    def _unstreamed(self, billed: Billed) -> int:
        """Reasoning that was hidden or only summed up, and so says nothing about the speed of decoding."""
        if billed.reasoning <= max(self._reasoning_chunks, self._reasoning_bytes / _FEWEST_BYTES_PER_TOKEN):
            return 0
        return billed.reasoning - max(self._reasoning_chunks, estimated_tokens(self._reasoning_bytes))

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
        drafted, accepted = (
            count_in(counts, "num_draft_tokens"),
            count_in(counts, "num_accepted_draft_tokens"),
        )
        if drafted is None or accepted is None:
            return None
        return Drafts.of(drafted, accepted, count_in(counts, "num_spec_steps") or 0, completion_tokens)

    def _estimate(self, messages: list[Message], form: ReplyForm, call_bytes: int) -> Usage:
        parts = (message.get(name) for message in messages for name in ("content", "tool_calls"))
        prompt_bytes = sum(_size(str(part or "")) for part in parts) + _size(form.to_json())
        return Usage(
            prompt_tokens=estimated_tokens(prompt_bytes) + _TOKENS_PER_MESSAGE * len(messages),
            completion_tokens=max(self.chunks, estimated_tokens(self.streamed_bytes + call_bytes)),
            estimated=True,
        )


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _has_arguments(call: ToolCall) -> bool:
    try:
        return bool(json.loads(call.arguments))
    except (ValueError, RecursionError):
        return False


def text_and_thought(content: Any) -> tuple[str, str]:
    """Mistral's reasoning models send a list of typed parts."""
    if not isinstance(content, list):
        return content, ""
    thoughts = (inner.get("text", "") for part in content for inner in part.get("thinking") or ())
    return "".join(part.get("text") or "" for part in content), "".join(thoughts)


def chosen_logprobs(choice: Any) -> list[float]:
    values = (token.get("logprob") for token in (choice.get("logprobs") or {}).get("content") or ())
    # OpenAI writes -9999 for a token outside its top twenty. NaN fails the comparison.
    return [min(max(value, _LEAST_LOGPROB), 0.0) for value in values if value is not None and value <= 1]
