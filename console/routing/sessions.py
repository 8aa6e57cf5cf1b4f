"""Tells which conversation a request belongs to, and remembers where each one stands."""

import hashlib
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import TTLCache

from console.conversation import Message, calls_of, text_of, with_calls
from console.records import Question, Reason, Side

_KEY_BYTES = 16


@dataclass(frozen=True, slots=True)
class Standing:
    """Where a conversation stands after its latest turn."""

    side: Side | None = None
    """The side that answered that turn. None until one has."""
    moved_up: bool = False
    private: bool = False

    def holds(self, in_tool_loop: bool) -> Side | None:
        """The side that must answer the next turn, or None if the router may choose."""
        if self.private:
            return "edge"
        if in_tool_loop and self.side:
            return self.side
        return "cloud" if self.moved_up else None

    def after(self, side: Side, reason: Reason) -> "Standing":
        """A side that only stood in for the other finishes its tool loop, but does not keep the conversation."""
        chosen = side == "cloud" and reason not in ("fallback", "session")
        return Standing(side, self.moved_up or chosen, self.private)


class Keys(NamedTuple):
    opening: bytes
    """Of the request with which the conversation began."""
    own: bytes
    """Of the conversation. It takes in the first reply too, since many conversations can open with "Hello"."""
    is_opening: bool = False


def keys_of(messages: Sequence[Message], session: str | None, openings: Container[bytes]) -> Keys:
    """A conversation without a name is known by the longest of its requests that is among `openings`.

    So requests that only share their worked examples are not taken for one conversation. Nor is one that was
    first met halfway, as after a restart, lost when somebody else opens with the same "Hello".
    """
    if session:
        named = hashlib.blake2b(_said("session", session), digest_size=_KEY_BYTES).digest()
        return Keys(named, named)
    digests = _running_digests(messages)
    turn_ends = [count for count, one in enumerate(messages, 1) if one["role"] == "user"] or [len(messages)]
    end = next((count for count in reversed(turn_ends) if digests[count] in openings), turn_ends[-1])
    first_reply = next((at for at in range(end, len(messages)) if messages[at]["role"] == "assistant"), None)
    if first_reply is None:
        return Keys(digests[end], digests[end], is_opening=True)
    return Keys(digests[end], digests[first_reply + 1])


def _running_digests(messages: Sequence[Message]) -> list[bytes]:
    """Of none of the messages, of the first, of the first two, and so on."""
    running, digests = hashlib.blake2b(digest_size=_KEY_BYTES), [b""]
    for message in messages:
        running.update(_said(message["role"], with_calls(text_of(message), calls_of(message))))
        digests.append(running.digest())
    return digests


def _said(role: str, text: str) -> bytes:
    """Clients trim a reply before they send it back, so the space around it does not count."""
    text = text.strip()
    return f"{role} {len(text)} {text}".encode(errors="surrogatepass")


def in_tool_loop(messages: Sequence[Message]) -> bool:
    """Whether a tool has given a result since the user last spoke."""
    latest = next((one for one in reversed(messages) if one["role"] in ("user", "tool", "function")), None)
    return latest is not None and latest["role"] != "user"


class Sessions:
    """A table of live conversations. It holds digests, and never their text."""

    def __init__(self, most: int, idle_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._standings: TTLCache[bytes, Standing] = TTLCache(most, idle_s, clock)
        # Kept apart, so that no amount of other traffic can make the gateway forget a private conversation.
        self._private: TTLCache[bytes, Standing] = TTLCache(most, idle_s, clock)

    def __contains__(self, key: object) -> bool:
        return key in self._private or key in self._standings

    def __len__(self) -> int:
        return len(self._private) + len(self._standings)

    def standing(self, keys: Keys) -> Standing:
        if keys.is_opening:
            return Standing()
        return self._find(keys.own) or self._find(keys.opening) or Standing()

    def _find(self, key: bytes) -> Standing | None:
        kept = self._private.get(key)
        return kept if kept and kept.private else self._standings.get(key)

    def note(self, keys: Keys, standing: Standing) -> None:
        table = self._private if standing.private else self._standings
        # The opening has to last as long as its conversation, which is found through it.
        table[keys.opening] = table.get(keys.opening) or Standing()
        table[keys.own] = standing


def in_order_asked(questions: Sequence[Question]) -> list[int]:
    """Their positions, by their log's timestamps if all have one. Some logs list the newest first."""
    if any(one.asked_at is None for one in questions):
        return list(range(len(questions)))
    return sorted(range(len(questions)), key=lambda position: questions[position].asked_at or 0.0)


def previous_turns(questions: Sequence[Question]) -> dict[int, int | None]:
    """By position, and in the order asked: the position of the turn before each in its conversation."""
    latest: dict[bytes, int | None] = {}
    previous = {}
    for position in in_order_asked(questions):
        question = questions[position]
        keys = keys_of(question.conversation.messages(question.text), question.session, latest)
        previous[position] = None if keys.is_opening else latest.get(keys.own, latest.get(keys.opening))
        latest.setdefault(keys.opening, None)
        latest[keys.own] = position
    return previous
