"""Takes one request to a side. A batch run, the gateway and the Python API all route through this."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

from console.config.job import Job
from console.conversation import NO_CONVERSATION, NO_FORM, Conversation, ReplyForm
from console.errors import BeyondModelError, PromptTooLongError
from console.privacy.create import detector_for
from console.records import EdgeReply, Message, Reason, Side
from console.routers.base import RouterInput
from console.routers.create import reads_of
from console.routing.sessions import Keys, Sessions, Standing, in_tool_loop, keys_of
from console.routing.template import Template
from console.store.scores import Scored

Reply = TypeVar("Reply")
Scorer = Callable[[RouterInput], Awaitable[Scored]]

ONLY_THE_EDGE = "This request is private, so it was not sent to the cloud."
"""It is added to any error of such a request."""


class SideDownError(Exception):
    """A side cannot answer at the moment, so the other one may."""


@dataclass(slots=True)
class Request:
    messages: list[Message]
    """What the model is sent, after the side's system prompt."""
    question: str
    """What the router reads, without any template."""
    right: Mapping[Side, bool] | None = None
    """For the oracle only: whether each side answers it correctly."""
    conversation: Conversation = NO_CONVERSATION
    """The rest of what the router reads. A side's own system prompt is no part of it."""
    as_sent: list[Message] = field(default_factory=list)
    """The client's own messages, by which its conversation is known."""
    other_fields: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else a side could be sent, such as `user` and `metadata`."""
    session: str | None = None
    private: bool | None = None
    """None if that has yet to be found out."""
    earlier: Standing = field(default_factory=Standing)


@dataclass
class Decision:
    """It is filled in step by step, so that an error can report how far the request came."""

    route: Side | None = None
    score: float | None = None
    fallback: str | None = None
    """Why the side that answers is not the router's choice."""
    router_s: float = 0.0
    reason: Reason = "score"
    standing: Standing = field(default_factory=Standing)
    """Of its conversation, with this turn."""

    @property
    def private(self) -> bool:
        return self.standing.private


class Sides(Protocol[Reply]):
    """Answers one request: through the cache in a batch run, and as a stream in the gateway."""

    async def ask(self, side: Side, whole: bool, last_resort: bool) -> Reply:
        """`whole` is set if the router will read the reply, and `last_resort` if the side has no fallback.

        It raises `SideDownError` or `BeyondModelError` if the other side might do better.
        """

    def edge_reply(self, reply: Reply) -> EdgeReply | None:
        """What the router may read of a whole reply. A tool call, or None, stays on the edge without a score."""


class RoutingPolicy:
    def __init__(
        self,
        job: Job,
        score: Scorer,
        fallbacks: Mapping[Side, Side] | None = None,
        apply_template: bool = False,
        sessions: Sessions | None = None,
    ) -> None:
        """`fallbacks` names the side that answers while another is down.

        `sessions` is for live requests. A run knows its conversations beforehand, and sets `Request.earlier`.
        """
        self.edge_first = reads_of(job.router) == "answer"
        self._router, self._score, self._fallbacks = job.router, score, fallbacks or {}
        self._usable = {*job.router.sides, *self._fallbacks.values()}
        self.sends_long_prompts_on = "cloud" in self._usable
        self._template, self._apply_template = Template(job.dataset.template), apply_template
        self.detector = detector_for(job.rules)
        self._sessions = sessions if job.rules.sticky else None

    def request(self, messages: list[Message], form: ReplyForm = NO_FORM) -> Request:
        """For a client's messages, whose question is the last one from the user."""
        as_sent, (conversation, text) = messages, Conversation.around_question(messages, form)
        text, last = text.strip(), len(conversation.earlier)  # A dataset's questions are stripped too.
        question = self._template.question_in(text)
        if question is None and self._apply_template and last < len(messages):
            messages = list(messages)
            messages[last] = self._template.applied_to(messages[last], text)
        question = text if question is None else question
        return Request(messages, question, conversation=conversation, as_sent=as_sent)

    async def answer(self, request: Request, sides: Sides[Reply], decision: Decision) -> Reply:
        standing, keys = request.earlier, None
        is_private = await self.is_private(request)
        if self._sessions is not None:
            keys = keys_of(request.as_sent or request.messages, request.session, self._sessions)
            standing = self._sessions.standing(keys)
        # Noted before any side is asked, so that it holds for the next turn even if this one fails.
        self._note(keys, replace(standing, private=standing.private or is_private), decision)
        if decision.private:
            decision.route, decision.reason = "edge", "private"
            return await sides.ask("edge", False, True)
        reply = await self._answer_on_either_side(request, sides, decision)
        assert decision.route
        # Another request of the conversation may have moved it up meanwhile.
        if keys and self._sessions is not None and self._sessions.standing(keys).moved_up:
            standing = replace(standing, moved_up=True)
        self._note(keys, standing.after(decision.route, decision.reason), decision)
        return reply

    async def is_private(self, request: Request) -> bool:
        if request.private is not None or self.detector is None:
            return bool(request.private)
        form = request.conversation.form
        return await self.detector.holds_private([request.messages, form.fields, request.other_fields])

    def _note(self, keys: Keys | None, standing: Standing, decision: Decision) -> None:
        decision.standing = standing
        if keys and self._sessions is not None:
            self._sessions.note(keys, standing)

    async def _answer_on_either_side(
        self, request: Request, sides: Sides[Reply], decision: Decision
    ) -> Reply:
        from_edge = readable = None
        try:
            held = decision.standing.holds(in_tool_loop(request.messages))
            if held and held in self._usable:  # A conversation can outlast the policy that it began under.
                decision.route, decision.reason = held, "session"
                return await sides.ask(held, False, held not in self._fallbacks)
            if self.edge_first:
                decision.route = "edge"
                from_edge = await sides.ask("edge", True, "edge" not in self._fallbacks)
                if (readable := sides.edge_reply(from_edge)) is None or readable.calls_tools:
                    return from_edge
            given = RouterInput(
                request.question, readable, right=request.right, conversation=request.conversation
            )
            scored = await self._score(given)
            decision.score, decision.router_s = scored.score, scored.seconds
            decision.route = self._router.route(scored.score)
            if from_edge is not None and decision.route == "edge":
                return from_edge
            return await sides.ask(decision.route, False, decision.route not in self._fallbacks)
        except BeyondModelError as error:
            if decision.route != "edge" or not self.sends_long_prompts_on:
                raise
            decision.route = "cloud"
            decision.reason = "too-long" if isinstance(error, PromptTooLongError) else "capability"
            return await sides.ask("cloud", False, True)
        except SideDownError as outage:
            if not decision.route or decision.route not in self._fallbacks:
                raise
            other = self._fallbacks[decision.route]
            reply = await sides.ask(other, False, True) if from_edge is None else from_edge
            decision.route, decision.fallback, decision.reason = other, str(outage), "fallback"
            return reply
