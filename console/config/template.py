"""Reads `dataset.template`: which fields it names, and which of its text is the same for every question."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

# Braces that follow a LaTeX command, as in \boxed{answer}, are text.
_FIELD = re.compile(r"\\\w+\{(?!question\})\w*\}|\{([^\W\d][\w -]{0,60})\}")


class Wording(NamedTuple):
    before: str
    asked: str
    """From its first field to its last. Filled in, this is the question that routers read."""
    after: str


def fields_of(template: str | None) -> list[str]:
    """Every name in braces but `{subject}`, which is the same for many questions."""
    return list(dict.fromkeys(name for name in _FIELD.findall(template or "") if name not in ("", "subject")))


def must_be_a_column(name: str) -> bool:
    """Any other name, such as `{A}` or `{x1}`, stays as it is written unless the file has such a column."""
    return bool(re.fullmatch("[a-z_]+", name))


def wording_of(template: str, fields: Collection[str]) -> Wording:
    places = [found.span() for found in _FIELD.finditer(template) if found[1] in fields]
    start, end = min(places, default=(0, 0))[0], max(places, default=(0, 0))[1]
    return Wording(template[:start], template[start:end], template[end:])


def filled(text: str, value_of: Callable[[str], str | None]) -> str:
    """In one pass, so that braces in a value stay text. A field without a value stays as it is written."""

    def fill(found: re.Match[str]) -> str:
        value = value_of(found[1]) if found[1] else None
        return found[0] if value is None else value

    return _FIELD.sub(fill, text)
