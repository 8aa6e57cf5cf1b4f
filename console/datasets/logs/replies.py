"""Reads a recorded reply, from the response of any API or from the message alone."""

import re
from dataclasses import replace
from typing import Any

from console.conversation import Message, calls_of
from console.datasets.logs.entry import Skip, UnusableError
from console.datasets.logs.fields import Fields, as_json, fields_of, parsed
from console.datasets.logs.turns import ASSISTANT_NAMES, checked, joined, read_turns
from console.records import FinishReason, Reference, Usage

_FINISH_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "refusal"), "content_filter"),
}
_MOST_TOKENS = 10**9
_STREAM = re.compile(r'\s*(?:event: ?\S+\s+)?data: ?\{"')
_OUTPUT_ITEMS = ("message", "function_call", "reasoning")
# Any of these may show that an object is about a call, and is not what the model wrote.
_ABOUT_A_CALL = ("choices", "output", "message", "content", "text", "error", "status", "object", "usage")


def as_response(logged: Any) -> Any:
    """A reply that is itself JSON stays text, unless it has the shape of an API's response or message."""
    value = parsed(logged)
    if not isinstance(logged, str) or not isinstance(value, dict | list):
        return value if isinstance(value, str) else logged
    return value if _is_from_an_api(value) else logged


def json_reply(response: Any) -> Any:
    """Where JSON was asked for, a log may hold the parsed reply in place of its text."""
    if not response or isinstance(response, str) or _is_from_an_api(response):
        return response
    is_about = isinstance(response, dict) and "role" not in response and response.keys() & _ABOUT_A_CALL
    return response if is_about else as_json(response)


def _is_from_an_api(value: Any) -> bool:
    """A field's name cannot tell, since a model's own JSON may well have a `role` or a `content`."""
    first = _first_object(value)
    if first.get("role") in ASSISTANT_NAMES or first.get("type") == "ai" or "tool_calls" in first:
        return True
    if first.get("type") in _OUTPUT_ITEMS and first.keys() & {"role", "call_id", "summary"}:
        return True
    return bool(
        (first.get("type") in ("text", "thinking") and first["type"] in first)
        or _first_object(first.get("message")).get("role") in ASSISTANT_NAMES
        or _first_object(first.get("choices")).keys() & {"message", "delta", "finish_reason"}
        or _first_object(first.get("output")).get("type") in _OUTPUT_ITEMS
        or first.get("object") in ("chat.completion", "response")
        or ("usage" in first and first.keys() & {"choices", "output", "content"})
        or _first_object(first.get("error")).keys() >= {"message", "type"}
        or ("status_code" in first and first.keys() & {"body", "error"})
    )


def _first_object(value: Any) -> dict[str, Any]:
    first = next(iter(value), None) if isinstance(value, list) else value
    return first if isinstance(first, dict) else {}


def reply_turn(response: Any) -> Message | None:
    """`response` is a whole body, a message, a list of either's items, or the text itself."""
    if not response:
        return None
    if isinstance(response, str):
        if _STREAM.match(response):
            raise UnusableError(Skip.STREAM)
        return {"role": "assistant", "content": checked(response)}
    if isinstance(response, list):
        return joined(read_turns([_as_message(item) for item in response]))
    check_succeeded(fields := Fields(response))
    if choices := fields.get("choices"):
        if "message" not in choices[0]:
            raise UnusableError(Skip.NOT_CHAT)
        return reply_turn([{"role": "assistant"} | choices[0]["message"]])
    if "output" in fields or "message" in fields:
        return reply_turn(fields.get("output", "message"))
    if fields.get("content", "parts", "tool_calls", "function_call", "refusal"):
        return reply_turn([response | {"role": "assistant"}])
    return reply_turn(fields.get("text"))


def _as_message(item: Any) -> Any:
    is_part = isinstance(item, str) or ("role" not in item and item.get("type") in ("text", "thinking"))
    return {"role": "assistant", "content": [item]} if is_part else item


def check_succeeded(logged: Fields) -> None:
    status = logged.get("status_code", "status")
    code = logged.number("status_code", "status") or 0
    said = str(status).lower() in ("failure", "failed", "error", "cancelled")
    if said or code >= 400 or logged.nested("error") not in (None, False, {}, "null"):
        raise UnusableError(Skip.FAILED)


def reference(turn: Message | None, response: Any = None) -> Reference | None:
    """With what its response says about it. An empty reply is nothing to compare with."""
    if turn is None or not ((turn["content"] or "").strip() or "tool_calls" in turn):
        return None
    if not isinstance(response, dict):
        return Reference(turn["content"] or "", calls_of(turn))
    body = Fields(response)
    first = fields_of((body.get("choices") or [None])[0])
    reason = first.get("finish_reason") or body.part("incomplete_details").get("reason")
    reason = reason or body.get("stop_reason", "finish_reason", "status")
    usage = read_usage(body.part("usage"))
    return Reference(turn["content"] or "", calls_of(turn), finish_reason(reason), body.name("model"), usage)


def with_facts(reply: Reference | None, **facts: Any) -> Reference | None:
    """Adds what the row around a response says, where the response itself does not."""
    if reply is None:
        return None
    new = {name: value for name, value in facts.items() if value is not None and getattr(reply, name) is None}
    return replace(reply, **new) if new else reply


def finish_reason(logged: Any) -> FinishReason | None:
    return _FINISH_REASONS.get(str(logged).lower())


def read_usage(counts: Fields) -> Usage | None:
    if (prompt := counts.number("prompt_tokens", "input_tokens")) is None:
        return None
    details = counts.part("prompt_tokens_details", "input_tokens_details")
    cached = details.number("cached_tokens") if details else counts.number("cache_read_input_tokens")
    if not details and "prompt_tokens" not in counts:
        # Anthropic's count leaves out the tokens that were read from its cache or written to it.
        prompt += (cached or 0) + (counts.number("cache_creation_input_tokens") or 0)
    usage = usage_of(prompt, counts.number("completion_tokens", "output_tokens"), cached)
    return replace(usage, estimated=True) if usage and counts.is_true("estimated") else usage


def usage_of(prompt: float | None, completion: float | None, cached: float | None = None) -> Usage | None:
    """Proxies write 0 for a count that they do not know, and no request or reply has no tokens."""
    if not prompt or not completion or prompt + completion > _MOST_TOKENS:
        return None
    return Usage(int(prompt), int(completion), False, None if cached is None else int(min(cached, prompt)))
