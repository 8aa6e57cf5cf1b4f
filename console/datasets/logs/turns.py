"""Puts the turns of any API into one shape, which every OpenAI-compatible server takes.

Proxies and tracers log whatever their client sent, so one reader takes OpenAI's messages, Anthropic's blocks,
the items of the Responses API and OpenTelemetry's parts. The shape is part of the cache key.
"""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from console.conversation import Message
from console.datasets.logs.entry import Skip, UnusableError
from console.datasets.logs.fields import as_json, parsed
from console.text import encodable

ASSISTANT_NAMES = ("assistant", "gpt", "chatgpt", "bing", "bard", "ai", "model")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(ASSISTANT_NAMES, "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
_TEXT = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")
# A model's earlier thinking is no part of its next prompt.
_THINKING = ("thinking", "redacted_thinking", "reasoning")
_MEDIA = ("image", "audio", "video", "file", "document", "blob", "uri")
_PROVIDERS_OWN = ("_call", "_call_output", "_tool_use", "_tool_result", "mcp_list_tools")
_REDACTIONS = ("redacted-by-litellm", "litellm_truncated", "<truncated due to size exceeding limit>")


def read_turns(logged: Any) -> list[Message]:
    """A call or a result may still lack its id, which `matched` gives it."""
    if isinstance(logged, str):
        return [{"role": "user", "content": checked(logged)}]
    turns: list[Message] = []
    for item in logged if isinstance(logged, list) else [logged]:
        # Most turns are plain text, and a log may have a million of them.
        role, text = _ROLES.get(item.get("role")), item.get("content")
        if len(item) == 2 and role and role != "tool" and text and isinstance(text, str):
            turns.append({"role": role, "content": checked(text)})
            continue
        for turn in _turns_of(item):
            if "tool_calls" in turn and turns and turns[-1]["role"] == "assistant":
                turns[-1] = joined([turns[-1], turn])
            elif turn["role"] != "system" or turn["content"]:
                turns.append(turn)
    return turns


def joined(turns: list[Message]) -> Message:
    """One turn from the pieces in which an API gives a reply."""
    if len(turns) == 1 and turns[0]["role"] == "assistant":
        return turns[0]
    text = "\n".join(turn["content"] for turn in turns if turn["content"])
    return _assistant(text, [call for turn in turns for call in turn.get("tool_calls", ())])


def text_in(content: Any) -> str:
    if isinstance(content, str):
        return checked(content)
    if content is None:
        return ""
    parts = content if isinstance(content, list) else [content]
    return "\n".join(filter(None, map(_part_text, parts)))


def checked(text: str) -> str:
    for mark in _REDACTIONS:
        if mark in text:
            raise UnusableError(Skip.REDACTED)
    if "@@@langfuseMedia:" in text:
        raise UnusableError(Skip.MEDIA)
    return encodable(text)


def _turns_of(item: dict[str, Any]) -> Iterator[Message]:
    kind = item.get("type")
    if "role" not in item and kind not in _ROLES:
        # An item of the Responses API is a part with no message around it.
        if kind in _THINKING:
            return
        item = {"role": "assistant" if kind in _CALLS else "user", "content": [item]}
    role = _ROLES[str(item.get("role") or kind).strip().lower()]
    content = item["parts"] if "parts" in item else item.get("content")
    parts = content if isinstance(content, list) else ()
    results = [_result(part) for part in parts if _kind(part) in _RESULTS]
    if role == "tool":
        yield from results or [_result(item)]
        return
    calls = [_call(part) for part in parts if _kind(part) in _CALLS]
    if calls or results:
        content = [part for part in parts if _kind(part) not in _CALLS + _RESULTS]
    yield from results
    text = text_in(content)
    if role == "assistant":
        if item.get("audio"):
            raise UnusableError(Skip.MEDIA)
        listed = parsed(item.get("tool_calls")) or filter(None, [item.get("function_call")])
        yield _assistant(text or text_in(item.get("refusal")), calls or list(map(_call, listed)))
    elif text or not results:
        yield {"role": role, "content": text}


def _kind(part: Any) -> Any:
    return part.get("type") if isinstance(part, dict) else None


def _part_text(part: Any) -> str:
    if isinstance(part, str):
        return checked(part)
    kind = part.get("type") or ("text" if "text" in part else " ".join(part))
    if kind in _TEXT:
        return checked(part.get("text") or part.get("content") or part.get("refusal") or "")
    if kind in _THINKING:
        return ""
    if kind == "item_reference":
        raise UnusableError(Skip.EARLIER_TURNS)
    if kind.endswith(_PROVIDERS_OWN):
        raise UnusableError(Skip.PROVIDER_TOOL)
    raise UnusableError(Skip.MEDIA if any(word in kind for word in _MEDIA) else Skip.MALFORMED)


def _assistant(text: str, calls: list[dict[str, Any]]) -> Message:
    if calls:
        return {"role": "assistant", "content": text or None, "tool_calls": calls}
    return {"role": "assistant", "content": text}


def _call(logged: dict[str, Any]) -> dict[str, Any]:
    function = logged.get("function") or logged
    given = function.get("arguments") or function.get("input") or function.get("args") or {}
    arguments = checked(given if isinstance(given, str) else as_json(given))
    return {
        "id": _id(logged.get("call_id") or logged.get("id")),
        "type": "function",
        "function": {"name": encodable(function["name"]), "arguments": arguments},
    }


def _result(logged: dict[str, Any]) -> Message:
    call_id = next(filter(None, map(logged.get, ("tool_call_id", "tool_use_id", "call_id"))), None)
    call_id = call_id or (logged.get("id") if logged.get("type") == "tool_call_response" else None)
    value = next((logged[name] for name in ("content", "output", "response", "result") if name in logged), "")
    # A tool may return data of any shape, which is not to be taken for the parts of a message.
    is_parts = isinstance(value, list) and value and all(_is_part(part) for part in value)
    text = text_in(value if is_parts or isinstance(value, str | None) else as_json(value))
    return {"role": "tool", "tool_call_id": _id(call_id), "content": text}


def _is_part(part: Any) -> bool:
    kind = _kind(part)
    return kind in _TEXT or kind in ("image", "image_url", "input_image", "input_file", "document")


def _id(given: Any) -> str | None:
    return encodable(str(given)) if given else None


def matched(turns: list[Message]) -> list[Message]:
    """Gives each call an id and each result its call, since a server refuses a chat in which they differ."""
    # Nine letters and digits, because Mistral's template takes no other id.
    made_ids = (f"call{number:05}" for number in count(1))
    waiting: dict[str, bool] = {}  # For each call without a result yet: whether we made its id.
    whole = []
    for turn in turns:
        if turn["role"] == "tool":
            call_id = turn["tool_call_id"]
            if call_id not in waiting:
                call_id = next((one for one, made in waiting.items() if made or call_id is None), None)
            if call_id is None:
                raise UnusableError(Skip.UNMATCHED)
            del waiting[call_id]
            turn = turn | {"tool_call_id": call_id}
        elif waiting:
            raise UnusableError(Skip.UNMATCHED)
        elif "tool_calls" in turn:
            calls = []
            for call in turn["tool_calls"]:
                _check_arguments(call["function"]["arguments"])
                made = call["id"] is None or call["id"] in waiting
                calls.append(call | {"id": next(made_ids)} if made else call)
                waiting[calls[-1]["id"]] = made
            turn = turn | {"tool_calls": calls}
        whole.append(turn)
    if waiting:
        raise UnusableError(Skip.UNMATCHED)
    return whole


def _check_arguments(arguments: str) -> None:
    """Servers parse the arguments of earlier calls, to put them into their chat template."""
    try:
        json.loads(arguments)
    except (ValueError, RecursionError):
        raise UnusableError(Skip.MALFORMED) from None
