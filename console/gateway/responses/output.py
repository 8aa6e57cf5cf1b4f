"""Builds a response's output items from chat deltas, with the events that tell a client of each step."""

import json
import secrets
from collections.abc import Iterator
from typing import NamedTuple

from console.backends.api_pieces import Fields
from console.gateway.responses.items import THOUGHT_IDS
from console.text import encodable


class _Kind(NamedTuple):
    """The names that differ between the kinds of text that an item can hold."""

    part_type: str
    text_events: str
    text_field: str = "text"
    part_events: str = "content_part"
    list_field: str = "content"


_TEXT = _Kind("output_text", "output_text")
_REFUSAL = _Kind("refusal", "refusal", "refusal")
_THOUGHT = _Kind("reasoning_text", "reasoning_text")
_SUMMARY = _Kind("summary_text", "reasoning_summary_text", "text", "reasoning_summary_part", "summary")


def new_id(start: str) -> str:
    return start + secrets.token_hex(12)


class _Item:
    def __init__(self, index: int, fields: Fields) -> None:
        self._fields, self._pieces = fields | {"status": "in_progress"}, list[str]()
        self._index, self._place = index, {"item_id": fields["id"], "output_index": index}

    @property
    def is_open(self) -> bool:
        return bool(self._fields["status"] == "in_progress")

    @property
    def whole(self) -> Fields:
        return self._fields

    @property
    def _text(self) -> str:
        return encodable("".join(self._pieces))

    def open(self) -> Iterator[Fields]:
        yield {"type": "response.output_item.added", "output_index": self._index, "item": dict(self._fields)}

    def close(self, status: str) -> Iterator[Fields]:
        self._fields["status"] = status
        yield {"type": "response.output_item.done", "output_index": self._index, "item": self.whole}


class _TextItem(_Item):
    """A message or a piece of reasoning, with one part."""

    def __init__(self, index: int, fields: Fields, kind: _Kind) -> None:
        super().__init__(index, fields | {kind.list_field: []})
        self.kind = kind
        self._place[f"{kind.list_field}_index"] = 0
        self._logprobs: Fields = {"logprobs": []} if kind is _TEXT else {}

    @property
    def whole(self) -> Fields:
        return self._fields | {self.kind.list_field: [self._part]}

    @property
    def _part(self) -> Fields:
        part = {"type": self.kind.part_type, self.kind.text_field: self._text}
        return part | ({"annotations": []} if self.kind is _TEXT else {}) | self._logprobs

    def open(self) -> Iterator[Fields]:
        yield from super().open()
        yield {"type": f"response.{self.kind.part_events}.added", **self._place, "part": self._part}

    def add(self, text: str) -> Iterator[Fields]:
        self._pieces.append(text)
        yield {
            "type": f"response.{self.kind.text_events}.delta",
            **self._place,
            "delta": text,
        } | self._logprobs

    def close(self, status: str) -> Iterator[Fields]:
        text = {self.kind.text_field: self._text} | self._logprobs
        yield {"type": f"response.{self.kind.text_events}.done", **self._place, **text}
        yield {"type": f"response.{self.kind.part_events}.done", **self._place, "part": self._part}
        yield from super().close(status)


class _Call(_Item):
    def __init__(self, index: int, first: Fields) -> None:
        ids = {"id": new_id("fc_"), "call_id": str(first.get("id") or new_id("call_"))}
        super().__init__(index, {"type": "function_call", **ids, "name": "", "arguments": ""})
        self._announced = False

    @property
    def whole(self) -> Fields:
        return self._fields | {"arguments": self._text}

    def add(self, piece: Fields) -> Iterator[Fields]:
        function = piece["function"] if isinstance(piece.get("function"), dict) else {}
        self._fields["name"] += str(function.get("name") or "")
        if extra := piece.get("extra_content"):
            self._fields["extra_content"] = extra  # Gemini refuses a call that comes back without it.
        if not self._announced:
            self._announced = True
            yield from self.open()
        if arguments := function.get("arguments"):
            # Some servers send them as an object.
            self._pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
            yield {"type": "response.function_call_arguments.delta", **self._place, "delta": self._pieces[-1]}

    def close(self, status: str) -> Iterator[Fields]:
        if not self._pieces and status == "completed":
            # Some servers send none for a function that takes none, and clients parse them all the same.
            yield from self.add({"function": {"arguments": "{}"}})
        done = {"name": self._fields["name"], "arguments": self._text}
        yield {"type": "response.function_call_arguments.done", **self._place, **done}
        yield from super().close(status)


class Output:
    """A reasoning item ends when the answer begins, and a message when a call does.

    Calls end with the reply, since a server may send the pieces of several by turns.
    """

    def __init__(self, as_summary: bool) -> None:
        self._items: list[_Item] = []
        self._thought: _TextItem | None = None
        self._message: _TextItem | None = None
        self._calls: dict[int, _Call] = {}
        self._thought_kind, self._said_kind = _SUMMARY if as_summary else _THOUGHT, _TEXT

    @property
    def items(self) -> list[Fields]:
        return [item.whole for item in self._items]

    def add(self, delta: Fields) -> Iterator[Fields]:
        # Some servers send the same reasoning under both names.
        if name := next((one for one in THOUGHT_IDS if delta.get(one) and isinstance(delta[one], str)), None):
            yield from self._think(delta[name], THOUGHT_IDS[name])
        # The chat chunks repeat a refusal's words as their content.
        if delta.get("refusal"):
            self._said_kind = _REFUSAL
        if text := delta.get("content"):
            yield from self._say(text)
        for piece in delta.get("tool_calls") or ():
            yield from self._call(piece)

    def close(self, cut_off: bool) -> Iterator[Fields]:
        for item in self._items:
            if item.is_open:
                yield from item.close("incomplete" if cut_off and item is self._items[-1] else "completed")

    def _think(self, text: str, id_start: str) -> Iterator[Fields]:
        if not (self._thought and self._thought.is_open):
            fields = {"type": "reasoning", "id": new_id(id_start), "summary": []}
            self._thought = _TextItem(len(self._items), fields, self._thought_kind)
            self._items.append(self._thought)
            yield from self._thought.open()
        yield from self._thought.add(text)

    def _say(self, text: str) -> Iterator[Fields]:
        yield from _ended(self._thought)
        if not (self._message and self._message.is_open and self._message.kind is self._said_kind):
            yield from _ended(self._message)
            fields = {"type": "message", "id": new_id("msg_"), "role": "assistant"}
            self._message = _TextItem(len(self._items), fields, self._said_kind)
            self._items.append(self._message)
            yield from self._message.open()
        yield from self._message.add(text)

    def _call(self, piece: Fields) -> Iterator[Fields]:
        if piece["index"] not in self._calls:
            yield from _ended(self._thought)
            yield from _ended(self._message)
            self._calls[piece["index"]] = _Call(len(self._items), piece)
            self._items.append(self._calls[piece["index"]])
        yield from self._calls[piece["index"]].add(piece)


def _ended(item: _Item | None) -> Iterator[Fields]:
    if item and item.is_open:
        yield from item.close("completed")
