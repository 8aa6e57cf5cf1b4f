"""Compares two JSON values field by field, and says where they first differ."""

import json
import re
import unicodedata
from typing import Any, NamedTuple

from console.text import one_line

_SHOWN_CHARS = 60
_TYPES = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": int | float,
    "array": list,
    "object": dict,
}
# Where BFCL lets a text or a list be left out, it also accepts an empty one.
_EMPTY: dict[str, tuple[Any, ...]] = {"string": ("",), "array": ([],)}
# Marks that only separate words. Before a digit they would be a sign, a decimal point or part of a date.
_SEPARATORS = re.compile(r"[,.](?!\d)|(?<=[^\W\d])[-_](?=[^\W\d])")
_SPACES = re.compile(r"(?<!\d) | (?!\d)")


class Accepted(NamedTuple):
    """A field that may have any of several values."""

    values: tuple[Any, ...]
    omittable: bool


class Words(str):
    """A string in which case, spaces and the marks between words do not count."""


class Schema(NamedTuple):
    """The part of a function's schema that describes one value. It is empty where nothing does."""

    rules: dict[str, Any]
    root: dict[str, Any]

    def at(self, *keys: str) -> "Schema":
        rules = _inside(self.rules, keys)
        if isinstance(reference := rules.get("$ref"), str) and reference.startswith("#"):
            rules = _inside(self.root, tuple(reference.split("/")[1:])) | rules
        return Schema(rules, self.root)

    def requires(self, name: str) -> bool:
        return isinstance(names := self.rules.get("required"), list) and name in names

    @property
    def defaults(self) -> tuple[Any, ...]:
        """Its default, if it has one of its own type. Some schemas give "false" for a boolean."""
        default, kind = self.rules.get("default"), _TYPES.get(str(self.rules.get("type")), object)
        return (
            (default,) if "default" in self.rules and (default is None or isinstance(default, kind)) else ()
        )


NO_SCHEMA = Schema({}, {})


def _inside(rules: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    for key in keys:
        rules = rules.get(key) if isinstance(rules, dict) else None
    return rules if isinstance(rules, dict) else {}


def difference(said: Any, wanted: Any, path: str = "$", schema: Schema = NO_SCHEMA) -> str | None:
    """With a schema, a field at its default equals its omission, and an integer may not be written as 5.0."""
    if isinstance(wanted, Accepted):
        found = [difference(said, one, path, schema) for one in wanted.values]
        return next(iter(found), f"{path} is not expected") if all(found) else None
    if isinstance(said, dict) and isinstance(wanted, dict):
        return next(
            filter(None, (_in_field(name, said, wanted, path, schema) for name in wanted | said)), None
        )
    if isinstance(said, list) and isinstance(wanted, list):
        if len(said) != len(wanted):
            return f"{path} has a length of {len(said)}, not {len(wanted)}"
        pairs = enumerate(zip(said, wanted, strict=True))
        return next(
            filter(None, (difference(*pair, f"{path}[{n}]", schema.at("items")) for n, pair in pairs)), None
        )
    if isinstance(said, float) and type(wanted) is int and schema.rules.get("type") == "integer":
        return f"{path} is {shown(said)}, not the integer {wanted}"
    return None if _same(said, wanted) else f"{path} is {shown(said)}, not {_described(wanted)}"


def _in_field(
    name: str, said: dict[str, Any], wanted: dict[str, Any], path: str, schema: Schema
) -> str | None:
    inner, place = schema.at("properties", name), f"{path}.{one_line(name, _SHOWN_CHARS)}"
    accepted = wanted.get(name, Accepted((), omittable=True))
    as_if_omitted = inner.defaults
    omittable = any(not difference(default, accepted, place, inner) for default in as_if_omitted)
    if isinstance(accepted, Accepted) and accepted.omittable:
        omittable = True
        as_if_omitted += _EMPTY.get(str(inner.rules.get("type")), ()) if name in wanted else ()
    if name not in said:
        return None if omittable and not schema.requires(name) else f"{place} is missing"
    if omittable and any(not difference(said[name], one, place, inner) for one in as_if_omitted):
        return None
    return difference(said[name], accepted, place, inner)


def _same(said: Any, wanted: Any) -> bool:
    if isinstance(said, str) and isinstance(wanted, str):
        plain = _words if isinstance(wanted, Words) else _exact
        return plain(said) == plain(wanted)
    # To Python, True equals 1.
    return bool(said == wanted) and isinstance(said, bool) == isinstance(wanted, bool)


def _exact(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _words(text: str) -> str:
    bare = " ".join(_SEPARATORS.sub(" ", _exact(text).casefold().replace("'", '"')).split())
    return _SPACES.sub("", bare) or text


def _described(wanted: Any) -> str:
    return (
        "an object" if isinstance(wanted, dict) else "a list" if isinstance(wanted, list) else shown(wanted)
    )


def shown(value: Any, width: int = _SHOWN_CHARS) -> str:
    return one_line(json.dumps(value, ensure_ascii=False), width)
