"""Takes the texts out of anything that JSON can hold, and puts them back. Neither recurses."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Passage = tuple[str, ...]
"""One text, or the text parts of one message, which a model reads as one."""

_ID_FIELDS = ("id", "tool_call_id", "call_id", "tool_use_id")
_SERVERS_ID = re.compile(r"(?:call|tool|toolu|tooluse|function|fc|chatcmpl|msg|rs|resp)[_-][\w-]{1,80}", re.A)
_NUMBER_FIELDS = ("seed", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_FILE_FIELDS = frozenset(("format", "media_type", "mime_type"))
_BASE64 = re.compile(r"[A-Za-z0-9+/]{256,}+=*")
_ITEM_CHARACTERS = 16  # An empty item takes time too, and counts as this many spaces.
_LONGEST_INTEGER_BITS = 14_000  # Python will neither read nor write a longer one as text.


def passages_in(data: Any) -> Iterator[Passage]:
    stack = [data]
    while stack:
        value = stack.pop()
        if isinstance(value, str):
            yield (value,)
        elif isinstance(value, list | tuple):
            if parts := _parts(value):
                yield parts
            stack += value
        elif isinstance(value, Mapping):
            for name, inner in value.items():
                yield (_text_of(name),)
                if not _is_machine_made(value, name):
                    stack.append(inner)
        else:
            yield (_text_of(value),)


def text_if_short(data: Any, most: int) -> str | None:
    """All its text, to judge the work by. It gives up after `most` characters, and so is quick on any input."""
    stack, texts, size = [data], [], 0
    while stack:
        value = stack.pop()
        if isinstance(value, str) or not isinstance(value, list | tuple | Mapping):
            texts.append(_text_of(value))
            size += len(texts[-1])
        elif (size := size + _ITEM_CHARACTERS * len(value)) <= most:
            stack += [*value, *value.values()] if isinstance(value, Mapping) else value
        if size > most:
            return None
    return "".join(texts).ljust(size)


def with_passages(data: Any, changed: Mapping[Passage, Passage]) -> Any:
    """A copy of `data`, in which tuples are lists."""
    root = [data]
    stack: list[tuple[Any, Any]] = [(root, 0)]
    while stack:
        holder, place = stack.pop()
        value = holder[place]
        if isinstance(value, list | tuple):
            holder[place] = items = _with_parts(value, changed)
            stack += [(items, index) for index in range(len(items))]
        elif isinstance(value, Mapping):
            holder[place] = fields = _with_names(value, changed)
            stack += [(fields, name) for name in fields if not _is_machine_made(fields, name)]
        elif new := changed.get((_text_of(value),)):
            holder[place] = new[0]
    return root[0]


def _text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) or (type(value) is int and value.bit_length() < _LONGEST_INTEGER_BITS):
        return str(value)
    return ""


def _is_machine_made(fields: Mapping[Any, Any], name: Any) -> bool:
    """Random digits and letters, which would pass a check by luck. The name alone is never enough."""
    value = fields[name]
    if not isinstance(value, str):
        return name in _NUMBER_FIELDS and isinstance(value, int | float)
    if name in _ID_FIELDS:
        return bool(_SERVERS_ID.fullmatch(value))
    return name == "data" and not _FILE_FIELDS.isdisjoint(fields) and bool(_BASE64.fullmatch(value))


def _is_part(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("text"), str)


def _parts(items: Sequence[Any]) -> Passage:
    parts = tuple(item["text"] for item in items if _is_part(item))
    return parts if len(parts) > 1 else ()


def _with_parts(items: Sequence[Any], changed: Mapping[Passage, Passage]) -> list[Any]:
    if not (new := changed.get(_parts(items))):
        return list(items)
    texts = iter(new)
    return [item | {"text": next(texts)} if _is_part(item) else item for item in items]


def _with_names(fields: Mapping[Any, Any], changed: Mapping[Passage, Passage]) -> dict[Any, Any]:
    """Names that get the same mark are numbered, so that no field is lost."""
    result: dict[Any, Any] = {}
    uses: Counter[str] = Counter()
    for name, value in fields.items():
        if new := changed.get((_text_of(name),)):
            name = new[0]
            while name in result or name in fields:
                uses[new[0]] += 1
                name = f"{new[0]} #{uses[new[0]] + 1}"
        result[name] = value
    return result
