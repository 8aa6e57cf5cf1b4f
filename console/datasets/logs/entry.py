"""What the rows of every log become, and the reasons for which one cannot be replayed."""

from dataclasses import dataclass
from enum import StrEnum

from console.conversation import NO_FORM, Message, ReplyForm
from console.records import Reference, Side


class Skip(StrEnum):
    """Each value is a key of `Dataset.skipped`, and reads well after a count."""

    FAILED = "failed call"
    REDACTED = "redacted or shortened text"
    NO_TEXT = "messages not logged"
    STREAM = "reply logged as a stream"
    NOT_CHAT = "not a chat call"
    MEDIA = "image, audio or file"
    EARLIER_TURNS = "earlier turns not in the log"
    PROVIDER_TOOL = "provider's built-in tool"
    NO_QUESTION = "no user message"
    PREFILLED = "reply begun by the client"
    UNMATCHED = "tool calls and results do not match"
    NO_REQUEST = "reply without its request"
    TOO_LONG = "over ten million characters"
    UNKNOWN = "unknown format"
    MALFORMED = "malformed row"


class UnusableError(Exception):
    def __init__(self, reason: Skip) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(slots=True)
class Entry:
    """One logged request, with its reply if the log holds one."""

    messages: list[Message]
    form: ReplyForm = NO_FORM
    reply: Reference | None = None
    id: str | None = None
    session: str | None = None
    asked_at: float | None = None
    question: str | None = None
    """The part of the user's last message that is not a template's, where the log says."""
    link: str | None = None
    """The name by which a `Supplement` refers to it."""
    reply_id: str | None = None
    follows: str | None = None
    """The `reply_id` of the request whose turns, which the provider kept, come ahead of its own."""
    instructions: str = ""
    """A system message that goes first, and that a request which follows this one does not inherit."""
    reply_turn: Message | None = None
    """The reply with the ids of its calls, for a request that follows this one."""
    private: bool = False
    """A gateway kept it on the edge. What was found is masked, but the rest of it is no less private."""
    pair: tuple[Reference, ...] = ()
    """The edge's reply and the cloud's, where a gateway recorded both."""
    chosen_side: Side | None = None
    """The side that a gateway chose, if the other might have answered too."""


@dataclass(frozen=True, slots=True)
class Supplement:
    """A row that says more about a request in another row, as a Batch output does."""

    link: str
    reply: Reference | None = None
    problem: Skip | None = None
    asked_at: float | None = None
    session: str | None = None
    is_result: bool = True
    """A result belongs to exactly one request. A Langfuse trace may have any number."""
