"""Picks out what a reply holds beside its text."""

import secrets
from typing import Any

from console.backends.api_pieces import Fields
from console.backends.api_reply import ApiDelta, ApiFinish, choice_of, delta_of, text_and_thought
from console.records import Delta, Finish

# The gateway writes these itself. `obfuscation` only pads the server's own chunks.
_OWN_IN_CHUNK = frozenset(
    {"id", "object", "created", "model", "choices", "usage", "cloudedge", "obfuscation"}
)
_OWN_IN_CHOICE = frozenset({"index", "delta", "message", "text", "logprobs", "finish_reason", "usage"})
_OWN_IN_DELTA = frozenset({"role", "content"})


def beside_text(item: Delta | Finish) -> tuple[Fields, Fields, list[Fields]]:
    """The other fields of the item's chunks, of their choices, and of each of their deltas."""
    in_chunk: Fields = {}
    in_choice: Fields = {}
    deltas = []
    for chunk in _chunks_of(item):
        choice = choice_of(chunk)
        in_chunk |= _others(chunk, _OWN_IN_CHUNK)
        in_choice |= _others(choice, _OWN_IN_CHOICE)
        sent = delta_of(choice)
        thought = text_and_thought(sent.get("content") or "")[1]
        delta = ({"reasoning_content": thought} if thought else {}) | _others(sent, _OWN_IN_DELTA)
        deltas += [delta] if delta else []
    return in_chunk, in_choice, deltas


def own_calls(item: Delta | Finish) -> list[Fields]:
    """A delta for each call of a local model. An API's calls have been passed on in pieces already."""
    if isinstance(item, Delta | ApiFinish):
        return []
    calls = (
        {
            "index": index,
            "id": f"call_{secrets.token_hex(12)}",
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for index, call in enumerate(item.tool_calls)
    )
    return [{"tool_calls": [call]} for call in calls]


def _chunks_of(item: Delta | Finish) -> tuple[Any, ...]:
    if isinstance(item, ApiDelta | ApiFinish):
        return item.chunks
    return ({"choices": [item.choice]},) if isinstance(item, Delta) and item.choice else ()


def _others(fields: Fields, own: frozenset[str]) -> Fields:
    return {name: value for name, value in fields.items() if name not in own and value not in (None, "")}
