"""Answers one question of a dataset: routes it, gets its answer through the cache, and grades it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from console.config.job import Job
from console.errors import PromptTooLongError, RequestError
from console.graders.expected import Expected, Grade, plain_grade
from console.graders.process import GradingProcess
from console.pipeline.side import CachedSide, Reply
from console.records import Answer, EdgeReply, Outcome, Question, Side
from console.routing.policy import Decision, Request, RoutingPolicy
from console.store.answers import StoredAnswer
from console.store.runs import NewOutcome


@dataclass(slots=True)
class _QuestionSides:
    """Asks each side this question once at most, and keeps the replies."""

    question: Question
    sides: Mapping[Side, CachedSide]
    replies: dict[Side, Reply] = field(default_factory=dict)
    before_cloud: Callable[[], Awaitable[None]] | None = None
    too_long: dict[Side, PromptTooLongError] = field(default_factory=dict)

    async def ask(self, side: Side, whole: bool = True, last_resort: bool = True) -> Reply:
        if side == "cloud" and self.before_cloud:
            await self.before_cloud()
        if side in self.too_long:
            raise self.too_long[side]
        try:
            if side not in self.replies:
                self.replies[side] = await self.sides[side].ask(self.question)
        except PromptTooLongError as error:
            self.too_long[side] = PromptTooLongError(f"{side}: {error}")
            raise self.too_long[side] from error
        except RequestError as error:
            raise RequestError(f"{side}: {error}") from error
        return self.replies[side]

    def edge_reply(self, reply: Reply) -> EdgeReply:
        return EdgeReply.of(reply.stored.answer)

    async def ask_both(self) -> None:
        """One side's failure on a question does not cancel the other's answer, which is being paid for."""
        failures: list[RequestError] = []

        async def ask(side: Side) -> None:
            try:
                await self.ask(side)
            except RequestError as error:
                # The policy sends on what the edge cannot hold.
                if side != "edge" or side not in self.too_long:
                    failures.append(error)

        async with asyncio.TaskGroup() as group:
            for side in self.sides:
                group.create_task(ask(side))
        if failures:
            raise failures[0]

    def known(self) -> dict[Side, StoredAnswer]:
        """It includes the cached answer of a side that was not asked, since the random baseline needs both."""
        found = {
            name: self.replies[name].stored if name in self.replies else side.cached(self.question)
            for name, side in self.sides.items()
        }
        return {name: stored for name, stored in found.items() if stored}


class QuestionAnswerer:
    def __init__(
        self,
        job: Job,
        policy: RoutingPolicy,
        sides: Mapping[Side, CachedSide],
        grading: GradingProcess | None = None,
    ) -> None:
        """Without `grading`, replies are graded on the event loop, with no time limit."""
        self._job, self._policy, self._sides, self._grading = job, policy, sides, grading
        self._slots = {side: asyncio.Semaphore(one.concurrency) for side, one in job.sides.items()}

    async def answer(self, position: int, question: Question) -> NewOutcome:
        sides, decision = _QuestionSides(question, self._sides), Decision()
        expected = Expected.of(question, self._job.dataset.grader)
        try:
            request = Request(question.messages, question.text, conversation=question.conversation)
            await self._route(request, expected, sides, decision)
        except RequestError as error:
            routing = self._routing_fields(sides, decision)
            return NewOutcome(
                Outcome.of(position, question, "error", error=str(error), label=expected.label, **routing)
            )
        assert decision.route
        known = sides.known()
        grades = await self._grades(expected, known)
        served = known.pop(decision.route)
        outcome = Outcome.of(
            position,
            question,
            grades[decision.route].status,
            answer=served.answer,
            prediction=grades[decision.route].prediction,
            right={} if expected.grader == "none" else _right(grades),
            label=expected.label,
            **self._routing_fields(sides, decision),
        )
        return NewOutcome(outcome, served.id, next((other.id for other in known.values()), None))

    async def _route(
        self, request: Request, expected: Expected, sides: _QuestionSides, decision: Decision
    ) -> Reply:
        if self._job.router.reads == "gold":
            await sides.ask_both()
            request.right = {"edge": False, **_right(await self._grades(expected, sides.known()))}
        if self._job.router.reads != "device":
            return await self._policy.answer(request, sides, decision)
        # The question waits until the edge could take it. Otherwise one reading would route all that are open.
        async with AsyncExitStack() as edge_slot, AsyncExitStack() as cloud_slot:

            async def change_slots() -> None:
                await cloud_slot.enter_async_context(self._slots["cloud"])
                await edge_slot.aclose()

            await edge_slot.enter_async_context(self._slots["edge"])
            sides.before_cloud = change_slots
            return await self._policy.answer(request, sides, decision)

    def _routing_fields(self, sides: _QuestionSides, decision: Decision) -> dict[str, Any]:
        """The fields that an outcome has whether or not it failed. One that failed unscored has no route."""
        called = "edge" in sides.replies and sides.edge_reply(sides.replies["edge"]).calls_tools
        routed = (
            decision.score is not None
            or decision.reason == "too-long"
            or (self._policy.edge_first and called)
        )
        discarded = self._policy.edge_first and decision.route == "cloud" and "edge" in sides.replies
        return {
            "route": decision.route if routed else None,
            "reason": decision.reason if routed else None,
            "score": decision.score,
            "cached": {side: reply.cached for side, reply in sides.replies.items()},
            "router_s": decision.router_s,
            "edge_first": self._policy.edge_first,
            "discarded": sides.replies["edge"].stored.answer if discarded else None,
        }

    async def _grades(self, expected: Expected, known: dict[Side, StoredAnswer]) -> dict[Side, Grade]:
        return {side: await self._grade(expected, stored.answer) for side, stored in known.items()}

    async def _grade(self, expected: Expected, answer: Answer) -> Grade:
        if plain := plain_grade(expected, answer.text, answer.finish_reason, answer.tool_calls):
            return plain
        if self._grading:
            return await self._grading.grade(expected, answer)
        from console.graders.grade import grade_reply

        return grade_reply(expected, answer.text, answer.finish_reason, tool_calls=answer.tool_calls)


def _right(grades: dict[Side, Grade]) -> dict[Side, bool]:
    return {side: found.status == "correct" for side, found in grades.items()}
