"""The figures of a run's JSON by dotted name. The names are read from the types that make that JSON."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from console.analysis.summary import Summary

# No list in a summary is ordered usefully beyond this: `confusions` holds the ten commonest.
_LIST_ITEMS = 10

Steps = tuple[str | int, ...]
Keys = Mapping[str, Iterable[str]]
"""The keys of each mapping that only a dataset can name, such as `subjects`."""


class Figures:
    """Every number and every true-or-false that a run can report."""

    def __init__(self, keys: Keys) -> None:
        # A subject may have a dot in it, so a name is looked up whole, and never split.
        self._found = {".".join(map(str, steps)): (steps, kind) for steps, kind in _walk(Summary, (), keys)}

    @property
    def names(self) -> list[str]:
        return list(self._found)

    def kind(self, name: str) -> type | None:
        """`bool`, `int` or `float`. None if there is no such figure."""
        return self._found[name][1] if name in self._found else None

    def value(self, name: str, summary: Summary) -> float | bool | None:
        steps, _ = self._found[name]
        found: Any = summary
        for place, step in enumerate(steps, 1):
            if isinstance(found, dict):
                # A count that is left out, as of a reason that never came up, is 0 and not unknown.
                found = found.get(step, 0 if place == len(steps) else None)
            elif isinstance(step, int):
                found = found[step] if step < len(found) else None
            else:
                found = getattr(found, step)
            if found is None:
                break
        value: float | bool | None = found
        return value


def _walk(kind: Any, steps: Steps, keys: Keys) -> Iterator[tuple[Steps, type]]:
    if kind in (bool, int, float):
        yield steps, kind
    elif get_origin(kind) is UnionType:
        for option in get_args(kind):
            yield from _walk(option, steps, keys)
    else:
        for step, inner in _parts(kind, keys.get(".".join(map(str, steps)), ())):
            yield from _walk(inner, (*steps, step), keys)


def _parts(kind: Any, own_keys: Iterable[str]) -> Iterable[tuple[str | int, Any]]:
    """The name and type of each thing that it holds. Text holds nothing."""
    container, inner = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        return get_type_hints(kind).items()
    if container is dict:
        return [(key, inner[1]) for key in get_args(inner[0]) or own_keys]
    if container is list:
        return enumerate(inner * _LIST_ITEMS)
    return enumerate(inner) if container is tuple else ()
