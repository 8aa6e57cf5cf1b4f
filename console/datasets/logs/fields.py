"""Reads the fields of a logged object, whether it came from JSON or from the text of a table's cells."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from console.datasets.cells import literal, with_numbers
from console.datasets.rows import column_key
from console.text import encodable

_key = lru_cache(maxsize=4096)(column_key)
_LATEST_S = 1e11


class Fields:
    """`startTime`, `start_time` and `Start Time` are one name. An empty or absent field is None."""

    __slots__ = ("by_key",)

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.by_key = {
            _key(name): value for name, value in values.items() if value is not None and value != ""
        }

    def __contains__(self, name: str) -> bool:
        return _key(name) in self.by_key

    def __bool__(self) -> bool:
        return bool(self.by_key)

    def __or__(self, other: Mapping[str, Any]) -> "Fields":
        """A None in `other` takes that field away."""
        return Fields(self.by_key | {_key(name): value for name, value in other.items()})

    def get(self, *names: str) -> Any:
        """The first of them that is given."""
        for name in names:
            if (value := self.by_key.get(_key(name))) is not None:
                return value
        return None

    def nested(self, *names: str) -> Any:
        return parsed(self.get(*names))

    def part(self, *names: str) -> "Fields":
        return fields_of(self.get(*names))

    def name(self, *names: str) -> str | None:
        """An id or a label, which some logs give as a number."""
        value = self.get(*names)
        return encodable(str(value)).strip() or None if isinstance(value, str | int) else None

    def number(self, *names: str) -> float | None:
        if (value := self.get(*names)) is None:
            return None
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            return None
        return number if 0 <= number < math.inf else None

    def is_true(self, name: str) -> bool:
        return str(self.get(name)).lower() == "true"

    def time(self, *names: str) -> float | None:
        """In seconds since the epoch. A time without a zone is UTC, as every export here writes it."""
        if (value := self.get(*names)) is None:
            return None
        if number := self.number(*names):
            while number > _LATEST_S:  # It counts milliseconds, microseconds or nanoseconds.
                number /= 1000
            return number
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(str(value).strip().removesuffix(" UTC"))
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        return None


_NO_FIELDS = Fields({})


def fields_of(value: Any) -> Fields:
    return Fields(value) if value and isinstance(value := parsed(value), dict) else _NO_FIELDS


def parsed(value: Any) -> Any:
    """The list or object that a text spells, even if an export has quoted it twice. Other values stay."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", '"[', '"{')):
        return value
    with suppress(ValueError):
        found = json.loads(value)
        return parsed(found) if isinstance(found, str) else found
    with suppress(ValueError):
        return with_numbers(literal(value))
    return value


def as_json(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False, allow_nan=False))


def seconds_between(start: float | None, end: float | None) -> float | None:
    return round(end - start, 6) if start and end and end > start else None
