"""A reply in OpenAI's shapes: chunks as it comes, or one whole."""

import secrets
import time
from typing import Any

from console.config.sides import SideSettings
from console.gateway.chat import Chat
from console.gateway.side import relayed
from console.records import Delta, Finish
from console.routing.policy import Decision
from console.text import encodable


class ChatCompletion:
    def __init__(self, chat: Chat, decision: Decision, settings: SideSettings) -> None:
        self._chat, self._decision, self._settings = chat, decision, settings
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": settings.model,
        }
        self._texts: list[str] = []
        self._thoughts: dict[str, str] = {}
        self._calls: list[dict[str, Any]] = []
        self._call_at: dict[Any, int] = {}
        """The place in `_calls` of the latest with each of the server's indices."""
        self._logprobs: list[Any] = []
        self._wants_logprobs = "logprobs" in chat.other_fields
        self.finish: Finish | None = None

    @property
    def text(self) -> str:
        return self._settings.without_key(encodable("".join(self._texts)))

    def add(self, item: Delta | Finish) -> list[dict[str, Any]]:
        """The chunks that carry it."""
        chunks = [] if self._texts else [self._chunk({"role": "assistant", "content": ""}) | self._routing]
        if isinstance(item, Finish):
            self.finish, options = item, self._chat.stream_options
            chunks.append(self._chunk({}, self._reason(item)))
            if options and options.include_usage:
                chunks.append(self._chunk({}) | {"choices": [], "usage": self._usage(item)})
            return chunks
        self._texts.append(item.text)
        delta = relayed(item)
        logprobs = (item.choice or {}).get("logprobs") if self._wants_logprobs else None
        self._keep(delta, logprobs)
        delta |= {"content": self._settings.without_key(item.text)} if item.text else {}
        return [*chunks, self._chunk(delta, logprobs=logprobs)] if delta else chunks

    def whole(self) -> dict[str, Any]:
        assert self.finish
        message: dict[str, Any] = {"role": "assistant", "content": self.text, **self._thoughts}
        if self._calls:
            message |= {"content": self.text or None, "tool_calls": self._calls}
        logprobs = {"content": self._logprobs} if self._logprobs else None
        reason, usage = self._reason(self.finish), self._usage(self.finish)
        choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": reason}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": usage} | self._routing

    @property
    def _routing(self) -> dict[str, Any]:
        return {"cloudedge": {name: getattr(self._decision, name) for name in ("route", "score", "fallback")}}

    def _chunk(
        self, delta: dict[str, Any], reason: str | None = None, logprobs: Any = None
    ) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "logprobs": logprobs, "finish_reason": reason}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def _keep(self, delta: dict[str, Any], logprobs: Any) -> None:
        self._logprobs += (logprobs or {}).get("content") or []
        for name in delta.keys() - {"tool_calls"}:
            self._thoughts[name] = self._thoughts.get(name, "") + delta[name]
        for piece in delta.get("tool_calls", ()):
            # Ollama gives every call index 0, and Gemini gives none. A new id is a new call.
            place = self._call_at.get(index := piece.get("index"))
            if place is None or piece.get("id") not in (None, "", self._calls[place].get("id")):
                place = self._call_at[index] = len(self._calls)
                self._calls.append({"type": "function", "function": {"name": "", "arguments": ""}})
            call, piece["index"] = self._calls[place], place
            call |= {
                name: value for name, value in piece.items() if value and name not in ("index", "function")
            }
            for name in ("name", "arguments"):
                call["function"][name] += (piece.get("function") or {}).get(name) or ""

    def _reason(self, finish: Finish) -> str:
        return "tool_calls" if self._calls and finish.reason == "stop" else finish.reason

    @staticmethod
    def _usage(finish: Finish) -> dict[str, Any]:
        prompt, completion = finish.usage.prompt_tokens, finish.usage.completion_tokens
        counts = {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        }
        return counts | ({"estimated": True} if finish.usage.estimated else {})
