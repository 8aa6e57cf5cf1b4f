"""A reply in OpenAI's shapes: chunks as it comes, or one whole."""

import secrets
import time
from typing import Any

from console.backends.api_pieces import CallNumbers, Fields, joined, joined_fields
from console.backends.api_reply import ApiFinish
from console.config.sides import SideSettings
from console.gateway.chat import Chat
from console.gateway.masking import KeyMask
from console.gateway.relay import beside_text, own_calls
from console.gateway.thinking import ThinkingSplitter
from console.records import Delta, Finish
from console.routing.policy import Decision
from console.text import encodable


class ChatCompletion:
    def __init__(self, chat: Chat, decision: Decision, settings: SideSettings) -> None:
        self._chat, self._decision = chat, decision
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": settings.model,
        }
        self._mask = KeyMask(settings)
        self._thinking = ThinkingSplitter() if settings.loads_model else None
        self._begun = False
        self._deltas: list[Fields] = []
        self._in_chunks: Fields = {}
        self._in_choices: list[Fields] = []
        """With `_in_chunks`, the fields that an API sent beside its deltas."""
        self._calls = CallNumbers()
        self._logprobs: list[Any] = []
        self._held_logprobs: list[Any] = []
        self._wants_logprobs = "logprobs" in chat.other_fields
        self.finish: Finish | None = None

    @property
    def text(self) -> str:
        return encodable("".join(delta.get("content", "") for delta in self._deltas))

    def add(self, item: Delta | Finish) -> list[dict[str, Any]]:
        """The chunks that carry it."""
        in_chunk, in_choice, others = beside_text(item)
        in_chunk, in_choice = self._mask.whole(in_chunk), self._mask.whole(in_choice)
        self._in_chunks |= in_chunk
        self._in_choices += [in_choice] if in_choice else []
        chunks = [] if self._begun else [self._chunk({"role": "assistant", "content": ""}) | self._routing]
        self._begun, keys_before = True, self._mask.keys_found
        chunks += map(self._chunk, self._next_deltas(item, others))
        logprobs = self._next_logprobs(item, spelt_key=self._mask.keys_found > keys_before)
        if isinstance(item, Finish):
            self.finish = item
            chunks.append(self._chunk({}, self._reason(item)))
        elif not chunks and (in_chunk or in_choice or logprobs):
            chunks.append(self._chunk({}))
        if isinstance(item, Delta) and item.verdict:
            chunks = chunks or [self._chunk({})]
            chunks[-1]["verdict"] = item.verdict.as_sent()
        if chunks:
            chunks[-1]["choices"][0] |= in_choice | {"logprobs": logprobs}
        if isinstance(item, Finish) and self._chat.stream_options and self._chat.stream_options.include_usage:
            chunks.append(self._chunk({}) | {"choices": [], "usage": self._usage(item)})
        return [chunk | in_chunk for chunk in chunks] if in_chunk else chunks

    def whole(self) -> dict[str, Any]:
        assert self.finish
        content = self.text or (None if self._calls else "")
        message = {"role": "assistant"} | joined(self._deltas) | {"content": content}
        logprobs = {"content": self._logprobs} if self._logprobs else None
        reason, usage = self._reason(self.finish), self._usage(self.finish)
        choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": reason}
        body = {
            "object": "chat.completion",
            "choices": [choice | joined_fields(self._in_choices)],
            "usage": usage,
        }
        return self._head | body | self._in_chunks | self._routing

    @property
    def _routing(self) -> dict[str, Any]:
        names = ("route", "score", "fallback", "reason")
        return {"cloudedge": {name: getattr(self._decision, name) for name in names}}

    def _chunk(self, delta: Fields, reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def _next_deltas(self, item: Delta | Finish, others: list[Fields]) -> list[Fields]:
        """The text goes with the last of the `others`, since that is the chunk in which it came."""
        text, last = ("", True) if isinstance(item, Finish) else (item.text, False)
        own = self._thinking.split(text, last) if self._thinking else {"content": text} if text else {}
        *earlier, latest = others or [{}]
        deltas = [
            one
            for delta in (*earlier, latest | own, *own_calls(item))
            for one in self._mask.deltas(self._numbered(delta))
        ]
        deltas = [delta for delta in (*deltas, *(self._mask.rest() if last else ())) if delta]
        self._deltas += deltas
        return deltas

    def _numbered(self, delta: Fields) -> Fields:
        pieces = self._calls.numbered(delta.get("tool_calls", ()))
        return delta | {"tool_calls": pieces} if pieces else delta

    def _next_logprobs(self, item: Delta | Finish, spelt_key: bool) -> Fields | None:
        """Their tokens spell the text, so they are held back with it, and left out where it held the key."""
        if not self._wants_logprobs:
            return None
        sent = ((item.choice or {}).get("logprobs") if isinstance(item, Delta) else None) or {}
        self._held_logprobs = [] if spelt_key else self._held_logprobs + (sent.get("content") or [])
        if self._mask.holds_content or not self._held_logprobs:
            return None
        tokens, self._held_logprobs = self._held_logprobs, []
        self._logprobs += tokens
        return sent | {"content": tokens}

    def _reason(self, finish: Finish) -> str:
        return "tool_calls" if self._calls and finish.reason == "stop" else finish.reason

    def _usage(self, finish: Finish) -> dict[str, Any]:
        """As the API sent it, but with all billed tokens in the three main counts, as OpenAI has them."""
        usage = finish.usage
        counts: Fields = {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        }
        if usage.estimated:
            return counts | {"estimated": True}
        sent: Fields = self._mask.whole(finish.usage_as_sent or {}) if isinstance(finish, ApiFinish) else {}
        if usage.reused_tokens and not sent.get("prompt_tokens_details"):
            counts["prompt_tokens_details"] = {"cached_tokens": usage.reused_tokens}
        return sent | counts
