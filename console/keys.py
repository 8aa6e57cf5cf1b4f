"""The keys under which prompts, questions and settings are stored. The key of a value therefore never changes."""

import hashlib
import json
from typing import Any

from console.conversation import NO_FORM, Conversation, Message, ReplyForm

canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def text_key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def digest(value: Any) -> str:
    return text_key(canonical_json(value))


def messages_key(messages: list[Message], form: ReplyForm = NO_FORM) -> str:
    return text_key("".join(map(_spelled_out, messages)) + form.to_json())


def question_key(question: str, conversation: Conversation) -> str:
    """It tells apart the same words in two conversations. A question on its own has the key of its text."""
    return text_key(f"{conversation.to_json()}{question}" if conversation else question)


def _spelled_out(message: Message) -> str:
    """A length marks the end of a plain message, since JSON-escaping a long prompt costs more than hashing it.

    Any other message, such as one with tool calls, counts whole. It starts with a brace, which no role does.
    """
    given = (
        message
        if len(message) == 2
        else {name: value for name, value in message.items() if value is not None}
    )
    if len(given) == 2 and isinstance(content := given.get("content"), str):
        return f"{given['role']}:{len(content)}:{content}"
    return canonical_json(given)
