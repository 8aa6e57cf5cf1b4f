"""Checks a value against a JSON Schema. Importing jsonschema is slow, so this module is imported on first use."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from console.text import one_line

# A registry with no way to retrieve. Left to itself, jsonschema would download whatever a `$ref` names.
_OFFLINE: Registry[Any] = Registry()

# Schemas use patterns such as \p{L}, which Python's own `re` does not know.
_PATTERNS = FormatChecker(formats=())
_PATTERNS.checks("regex", raises=regex.error)(
    lambda one: not isinstance(one, str) or bool(regex.compile(one))
)


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def broken_rule(value: Any, schema: Any) -> str | None:
    """The rule of a sound schema that the value breaks, if any."""
    error = best_match(_validator(json.dumps(schema)).iter_errors(value))
    return (
        f"{error.json_path} breaks the rule {error.validator or 'false'}: {error.message}" if error else None
    )


def flaw_in(schema: Any) -> str | None:
    """Why nothing can be checked against the schema, if that is so."""
    return _flaw_in(json.dumps(schema))


@lru_cache(maxsize=256)
def _flaw_in(text: str) -> str | None:
    schema = json.loads(text)
    if not isinstance(schema, dict | bool) or not isinstance(_fields(schema).get("$schema", ""), str):
        return "it is not a JSON Schema"
    try:
        _draft(schema).check_schema(schema, format_checker=_PATTERNS)
        root = Resource.from_contents(schema, DRAFT202012)
        _follow_references(root, _OFFLINE.resolver_with_root(root))
        broken_rule({}, schema)
    except SchemaError as error:
        return f"at {error.json_path}, {one_line(error.message)}"
    except Unresolvable as error:
        return f"its $ref {one_line(error.ref)} is not inside it, and nothing is ever fetched"
    except RecursionError:
        return "it refers to itself without end"
    return None


def _follow_references(part: Resource[Any], resolver: Any) -> None:
    if isinstance(reference := _fields(part.contents).get("$ref"), str):
        resolver.lookup(reference)
    for inner in part.subresources():
        _follow_references(inner, resolver.in_subresource(inner))


@lru_cache(maxsize=256)
def _validator(text: str) -> Any:
    schema = json.loads(text)
    draft = validators.extend(_draft(schema), {"pattern": _pattern})  # type: ignore[no-untyped-call]
    # A `$ref` back to the root would otherwise bring back the draft's own patterns.
    _fields(schema).pop("$schema", None)
    return draft(schema, registry=_OFFLINE)


def _draft(schema: Any) -> Any:
    return validators.validator_for(schema, default=Draft202012Validator)


def _fields(schema: Any) -> dict[str, Any]:
    """`true` and `false` are schemas too."""
    return schema if isinstance(schema, dict) else {}
