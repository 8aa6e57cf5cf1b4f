"""How the learned router reads a conversation. Saved routers depend on this, so a change needs a new format."""

from itertools import islice, takewhile
from typing import Any, Literal

from console.conversation import Conversation, ReplyForm, text_of
from console.routers.turns import INSTRUCTING_ROLES, instructions, said

Part = Literal["instructions", "follow_up", "last_step", "outline"]

# The share of its weight that a turn keeps once a whole question has followed it.
_KEPT = 0.25
_MOST_STEP_MESSAGES = 8


def turn_weights(masses: list[float], typical_mass: float) -> list[float]:
    """The share of each of the user's turns, newest first, from how much of it the router knows.

    A turn such as "yes, do that" holds little that is known, so it leaves the weight with the turn before it.
    """
    weights, left = [], 1.0
    for mass in masses:
        substance = min(mass / typical_mass, 1.0) ** 2
        weights.append(left * substance)
        left *= 1 - (1 - _KEPT) * substance
    total = sum(weights)
    return [weight / total for weight in weights] if total else [1.0] + [0.0] * (len(masses) - 1)


def context_texts(question: str, conversation: Conversation) -> dict[Part, str]:
    """What a request holds beside the user's turns. Each is empty for a question on its own.

    Each has a vocabulary of its own, so a long one cannot swamp the question, and it counts only for as much as
    it told about the gain when the router was fitted.
    """
    earlier, later = conversation.earlier, conversation.later
    since_user = takewhile(lambda one: one["role"] not in ("user", *INSTRUCTING_ROLES), reversed(earlier))
    step = later[-_MOST_STEP_MESSAGES:] or list(islice(since_user, _MOST_STEP_MESSAGES))[::-1]
    return {
        "instructions": " ".join([instructions(conversation), *_names(conversation.form)]).strip(),
        "follow_up": question if any(one["role"] == "user" for one in earlier) else "",
        "last_step": said(step),
        "outline": _outline(conversation),
    }


def _outline(conversation: Conversation) -> str:
    """Its sizes as words, each rounded to a power of two."""
    messages, form = conversation.earlier + conversation.later, conversation.form
    sizes = {
        "turns": sum(one["role"] == "user" for one in messages),
        "results": sum(one["role"] == "tool" for one in conversation.later),
        "pages": sum(len(text_of(one).strip()) for one in messages) // 2000,
        "tools": len(form.tools),
        "format": int(bool(form.response_format)),
    }
    return " ".join(f"{name}_{size.bit_length()}" for name, size in sizes.items() if size)


def _names(form: ReplyForm) -> list[str]:
    """Of its tools and its schema."""
    return [*(_name(tool, "function") for tool in form.tools), _name(form.response_format, "json_schema")]


def _name(holder: Any, key: str) -> str:
    named = holder.get(key) if isinstance(holder, dict) else None
    return str(named.get("name", "")) if isinstance(named, dict) else ""
