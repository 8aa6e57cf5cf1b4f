"""Alpaca's instructions, with the `system` and `history` that LLaMA-Factory adds to them."""

import re

from console.conversation import Message
from console.datasets.logs.bodies import read_body_row
from console.datasets.logs.entry import Entry
from console.datasets.logs.fields import Fields

NO_INPUT = re.compile(r"<no ?input>", re.IGNORECASE)


def is_alpaca(row: Fields) -> bool:
    return isinstance(row.get("instruction"), str)


def has_turns(row: Fields) -> bool:
    history = row.nested("history")
    has_history = isinstance(history, list) and history and isinstance(history[0], list)
    return is_alpaca(row) and bool(has_history or isinstance(row.get("system"), str))


def earlier_turns(row: Fields) -> list[Message]:
    turns = [{"role": "system", "content": row.get("system")}]
    for asked, replied in row.nested("history") or ():
        turns += [{"role": "user", "content": asked}, {"role": "assistant", "content": replied}]
    return turns


def read(row: Fields) -> Entry:
    """The question is put together as it is for a table of questions, so that it has the same cache key."""
    asked, detail = row.get("instruction"), str(row.get("input") or "").strip()
    if detail and detail != asked.strip() and not NO_INPUT.fullmatch(detail):
        asked = f"{asked.strip()}\n{detail}"
    messages = [*earlier_turns(row), {"role": "user", "content": asked}]
    if "output" in row:
        messages.append({"role": "assistant", "content": str(row.get("output"))})
    return read_body_row(row | {"messages": messages, "system": None, "output": None})
