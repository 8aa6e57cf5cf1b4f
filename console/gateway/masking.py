"""Keeps a side's key out of its replies, even if a server echoes it across several chunks."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from console.backends.api_pieces import LABELS, NESTED_TEXTS
from console.config.sides import SideSettings

_HARMLESS_CHARS = 3

# Each step is a field's name, or the `index` and `type` of an item in a list.
_Path = tuple[str | tuple[tuple[str, Any], ...], ...]


@dataclass
class _Held:
    text: str = ""
    """The end of a field so far, which could be the start of the key."""
    shown: str = ""
    """The part of it that the client has already."""


class KeyMask:
    """For one reply."""

    def __init__(self, settings: SideSettings) -> None:
        key = settings.key() or ""
        self._spellings = {key, quote(key, safe="")} if settings.without_key(key) != key else set()
        self._mark = settings.without_key(key)
        self._held: dict[_Path, _Held] = {}
        self._continued: set[_Path] = set()
        self.keys_found = 0

    @property
    def holds_content(self) -> bool:
        return ("content",) in self._held

    def whole(self, value: Any) -> Any:
        """For a value that does not come in pieces."""
        return self._masked(value, None) if self._spellings else value

    def deltas(self, delta: dict[str, Any]) -> list[dict[str, Any]]:
        """What may be sent now, for the next delta of the reply."""
        if not self._spellings or not delta:
            return [delta]
        self._continued = set()
        masked = self._masked(delta, ())
        # Reasoning that ends in the key's first letter should still be whole before the answer begins.
        left = [path for path in self._held if path not in self._continued] if self._continued else []
        return [*self._release([p for p in left if len(self._held[p].text) <= _HARMLESS_CHARS]), masked]

    def rest(self) -> list[dict[str, Any]]:
        """What was still held back when the reply ended."""
        deltas, self._held = self._release(list(self._held)), {}
        return deltas

    def _release(self, paths: list[_Path]) -> list[dict[str, Any]]:
        deltas = []
        for path in paths:
            held = self._held[path]
            if unsent := held.text.removeprefix(held.shown):
                deltas.append(_delta_with(path, unsent))
            held.shown = held.text
        return deltas

    def _masked(self, value: Any, path: _Path | None) -> Any:
        """`path` is None inside a value that is whole."""
        if isinstance(value, dict):
            return {k: self._masked(v, None if path is None else (*path, k)) for k, v in value.items()}
        if isinstance(value, list):
            return [self._masked(item, _path_of_item(path, item)) for item in value]
        if not isinstance(value, str):
            return value
        is_piece = path and (path[0] not in LABELS if len(path) == 1 else path[-1] in NESTED_TEXTS)
        return self._piece(path, value) if path and is_piece and value else self._without_key(value)

    def _piece(self, path: _Path, piece: str) -> str:
        self._continued.add(path)
        held = self._held.pop(path, None) or _Held()
        text = self._without_key(held.text + piece)
        shown = held.shown if text.startswith(held.shown) else ""
        start = min(_start_of_partial(text, spelling) for spelling in self._spellings)
        if start < len(text):
            self._held[path] = _Held(text[start:], shown[start:])
        return text[len(shown) : start]

    def _without_key(self, text: str) -> str:
        for spelling in self._spellings:
            self.keys_found += spelling in text
            text = text.replace(spelling, self._mark)
        return text


def _start_of_partial(text: str, key: str) -> int:
    """Where the longest end of the text begins that is also a start of the key."""
    start = text.find(key[0], max(len(text) - len(key), 0))
    while start >= 0 and not key.startswith(text[start:]):
        start = text.find(key[0], start + 1)
    return len(text) if start < 0 else start


def _path_of_item(path: _Path | None, item: Any) -> _Path | None:
    """Only an item with an index can be continued by a later chunk."""
    if not path or not isinstance(item, dict) or not isinstance(item.get("index"), int):
        return None
    # A tool call names its type only once.
    has_type = path != ("tool_calls",) and isinstance(item.get("type"), str)
    return (*path, tuple((name, item[name]) for name in (("index", "type") if has_type else ("index",))))


def _delta_with(path: _Path, text: str) -> dict[str, Any]:
    value: Any = text
    for step in reversed(path):
        value = {step: value} if isinstance(step, str) else [dict(step) | value]
    return dict(value)
