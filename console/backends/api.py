"""The `api` backend: any OpenAI-compatible server, streamed through the openai client."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

import httpx2
import openai

from console.backends.api_faults import explain, is_content_refusal, refuses
from console.backends.base import OnPhase, Ready
from console.config.sides import MAX_CONCURRENCY, OPENAI_KEY_ENV, ApiSettings
from console.errors import RequestError, RewordedError, TransientError
from console.records import Conditions, Delta, Drafts, Finish, FinishReason, Message, Sampling, Usage
from console.text import estimated_tokens, one_line

_CONNECT_TIMEOUT_S = 10.0
_TOKENS_PER_MESSAGE = 4
_LEAST_LOGPROB = -100.0
_FINISH_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    "content_filter": "content_filter",
}


class ApiBackend:
    def __init__(self, settings: ApiSettings) -> None:
        self._settings = settings
        self._takes_logprobs = True
        key = settings.key()
        self._headers: dict[str, Any] = {} if key else {"Authorization": openai.omit}
        if settings.key_env != OPENAI_KEY_ENV:
            # The client reads these from the environment, and they belong with OpenAI's key.
            self._headers |= {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        self._client = openai.AsyncOpenAI(
            base_url=settings.base_url,
            api_key=key or "unused",
            # The client's own retries would multiply ours and hide inside the measured latency.
            max_retries=0,
            timeout=openai.Timeout(settings.timeout_s, connect=min(settings.timeout_s, _CONNECT_TIMEOUT_S)),
            # aiohttp takes a quarter less CPU than the default transport, whose pool also slows as it grows.
            http_client=openai.DefaultAioHttpClient(limits=httpx2.Limits(max_connections=MAX_CONCURRENCY)),
        )

    async def devices(self) -> frozenset[str]:
        return frozenset()

    async def start(self, on_phase: OnPhase) -> Ready:
        """No warm-up: it would be paid for."""
        return Ready(Conditions(self._settings.host, self._settings.concurrency), {})

    async def stream(
        self, messages: list[Message], sampling: Sampling
    ) -> AsyncGenerator[Delta | Finish, None]:
        reply = _Reply(logprobs=[] if sampling.logprobs else None)
        body = self._body(messages, sampling)
        try:
            # Plain dictionaries: servers differ in which fields they send, and typed chunks cost more CPU.
            chunks = await self._client.post(
                f"{self._settings.base_url}/chat/completions",
                body=body,
                options={"headers": self._headers},
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with chunks:
                async for chunk in chunks:
                    if delta := reply.read(chunk):
                        yield delta
        except openai.APIError as error:
            if "logprobs" in body.keys() - self._settings.extra_body and refuses(error, "logprob"):
                self._takes_logprobs = False
                raise RewordedError("the server takes no request for log-probabilities.") from None
            if not is_content_refusal(error):
                # Not chained: the client's error may repeat the key, and tracebacks are logged.
                raise explain(error, self._settings) from None
            reply.reason = "content_filter"
            if isinstance(error, openai.APIStatusError):
                reply.usage = {"prompt_tokens": 0, "completion_tokens": 0}
        except (ValueError, TypeError, AttributeError, LookupError):
            raise TransientError(
                f"{self._settings.host} sent something that is not a chat completion."
            ) from None
        yield reply.finish(messages)

    def _body(self, messages: list[Message], sampling: Sampling) -> dict[str, Any]:
        if sampling.repetition_penalty != 1:
            raise RequestError(f"repetition_penalty: {ApiSettings.refusals['repetition_penalty']}.")
        body = {
            "model": self._settings.model,
            "messages": messages,
            "max_tokens": sampling.max_tokens,
            # Sent even when neutral, since servers fill in defaults of their own.
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "stop": list(sampling.stop) or None,
            "seed": sampling.seed,
            "logprobs": (sampling.logprobs and self._takes_logprobs) or None,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        return {key: value for key, value in body.items() if value is not None} | self._settings.extra_body

    async def close(self) -> None:
        await self._client.close()


@dataclass
class _Reply:
    """What the chunks of one stream have said so far."""

    logprobs: list[float] | None
    """None where they were not asked for."""
    reason: str | None = None
    usage: Any = None
    metrics: Any = None
    """vLLM's addition to the last chunk."""
    chunks: int = 0
    streamed_bytes: int = 0
    reasoning_streamed: bool = False

    def read(self, chunk: Any) -> Delta | None:
        self.usage = chunk.get("usage") or self.usage
        self.metrics = chunk.get("metrics") or self.metrics
        choice = (chunk.get("choices") or [{}])[0]
        self.reason = choice.get("finish_reason") or self.reason
        if self.logprobs is not None:
            self.logprobs += _chosen_logprobs(choice)
        delta = choice.get("delta") or {}
        text = delta.get("content") or delta.get("refusal") or ""
        reasoning = delta.get("reasoning_content") or delta.get("reasoning") or ""
        if not text and not reasoning:
            return None
        self.chunks += 1
        self.streamed_bytes += len((text + reasoning).encode(errors="replace"))
        self.reasoning_streamed |= bool(reasoning)
        return Delta(text)

    def finish(self, messages: list[Message]) -> Finish:
        if self.reason is None:
            raise TransientError("the reply broke off before its end.")
        if (reason := _FINISH_REASONS.get(str(self.reason).lower())) is None:
            raise TransientError(f"the server gave up on the reply: {one_line(str(self.reason), 40)}.")
        prompt, completion = _count(self.usage, "prompt_tokens"), _count(self.usage, "completion_tokens")
        # A reply with no text has none to give, which is not the server's failing.
        given = self.logprobs is not None and (self.logprobs or not self.chunks or reason == "content_filter")
        logprobs = tuple(self.logprobs or ()) if given else None
        if prompt is None or completion is None or (self.chunks and not completion):
            return Finish(reason, self._estimate(messages), logprobs=logprobs)
        reused = _count(self.usage.get("prompt_tokens_details"), "cached_tokens")
        reasoning = _count(self.usage.get("completion_tokens_details"), "reasoning_tokens") or 0
        usage = Usage(prompt, completion, reused_tokens=reused)
        unstreamed = 0 if self.reasoning_streamed else reasoning
        return Finish(reason, usage, unstreamed, self._drafts(completion), logprobs)

    def _drafts(self, completion_tokens: int) -> Drafts | None:
        counts = self.metrics.get("speculative_decoding") if isinstance(self.metrics, dict) else None
        drafted, accepted = _count(counts, "num_draft_tokens"), _count(counts, "num_accepted_draft_tokens")
        if drafted is None or accepted is None:
            return None
        return Drafts.of(drafted, accepted, _count(counts, "num_spec_steps") or 0, completion_tokens)

    def _estimate(self, messages: list[Message]) -> Usage:
        prompt_bytes = sum(len(message["content"].encode()) for message in messages)
        return Usage(
            prompt_tokens=estimated_tokens(prompt_bytes) + _TOKENS_PER_MESSAGE * len(messages),
            completion_tokens=max(self.chunks, estimated_tokens(self.streamed_bytes)),
            estimated=True,
        )


def _chosen_logprobs(choice: Any) -> list[float]:
    values = (token.get("logprob") for token in (choice.get("logprobs") or {}).get("content") or ())
    # OpenAI writes -9999 for a token outside its top twenty. NaN fails the comparison.
    return [min(max(value, _LEAST_LOGPROB), 0.0) for value in values if value is not None and value <= 1]


def _count(counts: Any, name: str) -> int | None:
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if isinstance(value, int) and 0 <= value < 2**31 else None
