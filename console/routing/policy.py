"""Takes one request to a side. A batch run, the gateway and the Python API all route through this."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from console.config.job import Job
from console.conversation import NO_CONVERSATION, NO_FORM, Conversation, ReplyForm
from console.errors import PromptTooLongError
from console.records import EdgeReply, Message, Reason, Side
from console.routers.base import RouterInput
from console.routers.create import reads_of
from console.routing.template import Template
from console.store.scores import Scored

Reply = TypeVar("Reply")
Scorer = Callable[[RouterInput], Awaitable[Scored]]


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


@dataclass
class Decision:
    """It is filled in step by step, so that an error can report how far the request came."""

    route: Side | None = None
    score: float | None = None
    fallback: str | None = None
    """Why the side that answers is not the router's choice."""
    router_s: float = 0.0
    reason: Reason = "score"


class Sides(Protocol[Reply]):
    """Answers one request: through the cache in a batch run, and as a stream in the gateway."""

    async def ask(self, side: Side, whole: bool, last_resort: bool) -> Reply:
        """`whole` is set if the router will read the reply, and `last_resort` if the side has no fallback.

        It raises `SideDownError` or `PromptTooLongError` if the other side might do better.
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
    ) -> None:
        """`fallbacks` names the side that answers while another is down."""
        self.edge_first = reads_of(job.router) == "answer"
        self._router, self._score, self._fallbacks = job.router, score, fallbacks or {}
        self.sends_long_prompts_on = "cloud" in job.router.sides or "edge" in self._fallbacks
        self._template, self._apply_template = Template(job.dataset.template), apply_template

    def request(self, messages: list[Message], form: ReplyForm = NO_FORM) -> Request:
        """For a client's messages, whose question is the last one from the user."""
        conversation, text = Conversation.around_question(messages, form)
        text, last = text.strip(), len(conversation.earlier)  # A dataset's questions are stripped too.
        question = self._template.question_in(text)
        if question is None and self._apply_template and last < len(messages):
            messages = list(messages)
            messages[last] = self._template.applied_to(messages[last], text)
        return Request(messages, text if question is None else question, conversation=conversation)

    async def answer(self, request: Request, sides: Sides[Reply], decision: Decision) -> Reply:
        from_edge = readable = None
        try:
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
        except PromptTooLongError:
            if decision.route != "edge" or not self.sends_long_prompts_on:
                raise
            decision.route, decision.reason = "cloud", "too-long"
            return await sides.ask("cloud", False, True)
        except SideDownError as outage:
            if not decision.route or decision.route not in self._fallbacks:
                raise
            other = self._fallbacks[decision.route]
            reply = await sides.ask(other, False, True) if from_edge is None else from_edge
            decision.route, decision.fallback, decision.reason = other, str(outage), "fallback"
            return reply
