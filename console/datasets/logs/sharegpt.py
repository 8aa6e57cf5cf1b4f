"""ShareGPT's conversations, with the tool turns that LLaMA-Factory adds to them."""

from collections.abc import Iterator
from typing import Any

from console.datasets.cells import listed
from console.datasets.logs.bodies import is_chat, read_body_row
from console.datasets.logs.entry import Entry
from console.datasets.logs.fields import Fields, parsed

_COLUMNS = ("conversations", "conversation", "messages")


def is_sharegpt(row: Fields) -> bool:
    if not is_chat(turns := row.nested(*_COLUMNS)):
        return False
    return "conversations" in row or any(
        isinstance(turn, dict) and ("from" in turn or turn.get("role") == "function_call") for turn in turns
    )


def read(row: Fields) -> Entry:
    return read_body_row(row | {"messages": list(_messages(row.nested(*_COLUMNS)))})


def _messages(turns: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    calls: list[Any] = []
    for turn in turns:
        role, value = turn.get("from", turn.get("role")), turn.get("value", turn.get("content"))
        if role == "function_call":
            calls = listed(parsed(value))
            yield turn | {"role": "assistant", "content": None, "tool_calls": calls}
        elif role == "observation" and len(calls) > 1 and isinstance(results := parsed(value), list):
            # One turn lists the results of all the calls that were made together.
            yield from ({"role": "tool", "content": result} for result in results)
        else:
            yield turn | {"role": role, "content": value}
