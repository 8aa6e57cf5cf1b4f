"""Picks out what an API sent beside its text, and joins a reply's pieces into one message."""

from collections import defaultdict
from typing import Any

from console.backends.api_reply import ApiDelta, ApiFinish, choice_of, delta_of, text_and_thought
from console.gateway.masking import LABELS, NESTED_TEXTS
from console.records import Delta, Finish

Fields = dict[str, Any]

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


def _chunks_of(item: Delta | Finish) -> tuple[Any, ...]:
    if isinstance(item, ApiDelta | ApiFinish):
        return item.chunks
    return ({"choices": [item.choice]},) if isinstance(item, Delta) and item.choice else ()


def _others(fields: Fields, own: frozenset[str]) -> Fields:
    return {name: value for name, value in fields.items() if name not in own and value not in (None, "")}


def joined(deltas: list[Fields]) -> Fields:
    """The message that a client would put together from these deltas."""
    message = joined_fields(deltas, nested=False)
    pieces_by_call = defaultdict(list)
    for piece in message.pop("tool_calls", ()):
        pieces_by_call[piece["index"]].append(piece)
    calls = [_joined_call(pieces) for pieces in pieces_by_call.values()]
    return message | ({"tool_calls": calls} if calls else {})


def _joined_call(pieces: list[Fields]) -> Fields:
    call: Fields = {"type": "function"} | joined_fields(pieces)
    del call["index"]
    if call["type"] == "function":
        call["function"] = {"name": "", "arguments": ""} | call.get("function", {})
    return call


def joined_fields(pieces: list[Fields], nested: bool = True) -> Fields:
    """Lists and pieces of text add up. Of any other value, the last one counts."""
    values = defaultdict(list)
    for piece in pieces:
        for name, value in piece.items():
            if value not in (None, ""):
                values[name].append(value)
    return {name: _joined_values(name, found, nested) for name, found in values.items()}


def _joined_values(name: str, values: list[Any], nested: bool) -> Any:
    kinds = set(map(type, values))
    if kinds == {dict}:
        return joined_fields(values)
    if kinds == {list}:
        return [item for items in values for item in items]
    in_pieces = name in (*NESTED_TEXTS, "name", "data") if nested else name not in LABELS
    return "".join(values) if kinds == {str} and in_pieces else values[-1]
