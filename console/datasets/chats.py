"""Reads a row that holds chat messages. Its last message from the user is the question."""

from typing import Any

from console.datasets.cells import nested
from console.datasets.rows import Row
from console.records import text_of
from console.text import encodable

Turn = tuple[str, str]
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_ROLES |= {"human": "user", "gpt": "assistant"}
CHAT_COLUMNS = ("messages", "conversations", "conversation")


def messages_in(row: Row, column: str) -> list[Any] | None:
    """The cell's messages, if that is what it holds. ShareGPT has names of its own for their fields."""
    value = nested(row, column, always=True) if column in CHAT_COLUMNS else row.cells.get(column)
    if not isinstance(value, list) or not any(
        isinstance(one, dict) and one.keys() & {"role", "from"} for one in value
    ):
        return None
    return [
        {"role": one["from"], "content": one.get("value")} if isinstance(one, dict) and "from" in one else one
        for one in value
    ]


def split_chat(row: Row, messages: list[Any]) -> tuple[tuple[Turn, ...], str]:
    """The turns before the question, and the question. A recorded reply is no gold answer, so it is left out."""
    turns = [_turn(row, message) for message in messages]
    asked = [place for place, (role, _) in enumerate(turns) if role == "user"]
    if not asked:
        raise row.error("none of the messages is from the user. Add one, or remove the row.")
    return tuple(turns[: asked[-1]]), turns[asked[-1]][1]


def _turn(row: Row, message: Any) -> Turn:
    fields = message if isinstance(message, dict) else {}
    role, content = _ROLES.get(str(fields.get("role")).lower()), fields.get("content")
    parts = content if isinstance(content, list) else [{"text": content}]
    only_text = all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts)
    if not role or not only_text or fields.get("tool_calls"):
        raise row.error(
            "only text from the system, the user and the assistant can be asked again, and this chat has "
            "something else, such as a tool call or an image. Remove the row."
        )
    return role, encodable(text_of(fields))
