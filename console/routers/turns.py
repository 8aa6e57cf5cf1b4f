"""The parts of a conversation that routers read. Saved routers and stored scores depend on them.

Only text is read, never the ids of calls or the way in which content is split into parts, so that a request
scores the same from a log as from a client.
"""

from collections.abc import Iterable

from console.conversation import Conversation, Message, calls_of, text_of, with_calls

INSTRUCTING_ROLES = ("system", "developer")
_MOST_USER_TURNS = 8


def user_turns(question: str, conversation: Conversation) -> list[str]:
    """The question, and then what the user said before it, newest first. A repeated turn counts once."""
    turns = {question: None}
    for message in reversed(conversation.earlier):
        if len(turns) == _MOST_USER_TURNS:
            break
        if message["role"] == "user" and (text := text_of(message).strip()):
            turns[text] = None
    return list(turns)


def instructions(conversation: Conversation) -> str:
    return said(one for one in conversation.earlier if one["role"] in INSTRUCTING_ROLES)


def said(messages: Iterable[Message]) -> str:
    return "\n".join(with_calls(text_of(one).strip(), calls_of(one)) for one in messages)
