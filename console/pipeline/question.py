"""Answers one question of a dataset: routes it, gets its answer through the cache, and grades it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from console.config.job import Job
from console.errors import BeyondModelError, RequestError
from console.graders.expected import Expected, Grade
from console.graders.process import GradingProcess
from console.graders.references import cloud_reference, known_reference
from console.pipeline.conversation_order import Turn
from console.pipeline.grading import QuestionGrades
from console.pipeline.side import CachedSide, Reply
from console.records import EdgeReply, Outcome, Question, Reference, Side
from console.routing.policy import ONLY_THE_EDGE, Decision, Request, RoutingPolicy
from console.routing.sessions import Standing
from console.store.answers import StoredAnswer
from console.store.runs import NewOutcome


@dataclass(slots=True)
class _QuestionSides:
    """Asks each side this question once at most, and keeps the replies."""

    question: Question
    sides: Mapping[Side, CachedSide]
    replies: dict[Side, Reply] = field(default_factory=dict)
    before_cloud: Callable[[], Awaitable[None]] | None = None
    refusals: dict[Side, BeyondModelError] = field(default_factory=dict)

    @property
    def askable(self) -> list[Side]:
        """Every request to the cloud passes here, whether it is for the route, a reference or the oracle."""
        return [side for side in self.sides if side == "edge" or not self.question.private]

    async def ask(self, side: Side, whole: bool = True, last_resort: bool = True) -> Reply | Reference:
        if side == "cloud" and self.question.log_stands_in and self.question.recorded:
            return self.question.recorded
        if side not in self.askable:
            raise RequestError(f"this run has no {side} that may answer it.")
        if side == "cloud" and self.before_cloud:
            await self.before_cloud()
        if side in self.refusals:
            raise self.refusals[side]
        try:
            if side not in self.replies:
                self.replies[side] = await self.sides[side].ask(self.question)
        except BeyondModelError as error:
            self.refusals[side] = type(error)(f"{side}: {error}")
            raise self.refusals[side] from error
        except RequestError as error:
            raise RequestError(f"{side}: {error}") from error
        return self.replies[side]

    def edge_reply(self, reply: Reply | Reference) -> EdgeReply:
        assert isinstance(reply, Reply)
        return EdgeReply.of(reply.stored.answer)

    async def ask_both(self) -> None:
        """One side's failure on a question does not cancel the other's answer, which is being paid for."""
        failures: list[RequestError] = []

        async def ask(side: Side) -> None:
            try:
                await self.ask(side)
            except RequestError as error:
                # The policy sends on what the edge cannot serve.
                if side != "edge" or side not in self.refusals:
                    failures.append(error)

        async with asyncio.TaskGroup() as group:
            for side in self.askable:
                group.create_task(ask(side))
        if failures:
            raise failures[0]

    def known(self) -> dict[Side, StoredAnswer]:
        """It includes the cached answer of a side that was not asked, since the random baseline needs both."""
        found = {
            name: self.replies[name].stored if name in self.replies else side.cached(self.question)
            for name, side in self.sides.items()
            if name != "cloud" or not self.question.log_stands_in
        }
        return {name: stored for name, stored in found.items() if stored}


class QuestionAnswerer:
    def __init__(
        self,
        job: Job,
        policy: RoutingPolicy,
        sides: Mapping[Side, CachedSide],
        grading: GradingProcess | None = None,
        judge: CachedSide | None = None,
    ) -> None:
        """Without `grading`, replies are graded on the event loop, with no time limit."""
        self._job, self._policy, self._sides, self._grading = job, policy, sides, grading
        self._judge = judge
        self._slots = {side: asyncio.Semaphore(one.most_in_flight) for side, one in job.sides.items()}

    async def answer(self, position: int, question: Question, turn: Turn | None = None) -> NewOutcome:
        """`turn` is its place in a conversation, under `rules.sticky`."""
        turn = turn or Turn()
        earlier = await turn.earlier()
        question = await self._screened(question, earlier)
        sides, decision = _QuestionSides(question, self._sides), Decision(standing=earlier)
        grades, error = self._grades_for(question, known_reference(question)), None
        try:
            if question.compared_with == "cloud":
                grades = self._grades_for(question, await self._cloud_reference(sides))
            await self._route(_request_for(question, earlier), grades, sides, decision)
            await self._grade(grades, sides, decision.route)
        except RequestError as failure:
            error = self._explained(failure, question)
        turn.settle(decision.standing)
        return self._outcome(position, sides, grades, decision, error)

    async def _screened(self, question: Question, earlier: Standing) -> Question:
        """The plan has marked the private ones. Looking again costs little, and guards every caller."""
        if question.private or self._policy.detector is None:
            return question
        unmarked = replace(_request_for(question, earlier), private=None)
        is_private = earlier.private or await self._policy.is_private(unmarked)
        return replace(question, private=True) if is_private else question

    def _explained(self, failure: RequestError, question: Question) -> str:
        """A server's words may quote the request, and the first error is shown among the run's warnings."""
        if not question.private:
            return str(failure)
        detector = self._policy.detector
        return f"{detector.masked(str(failure)) if detector else failure} {ONLY_THE_EDGE}"

    def _grades_for(self, question: Question, reference: Reference | None) -> QuestionGrades:
        by_gold = question.compared_with == "gold"
        expected = Expected.of(question, self._job.dataset.grader, None if by_gold else reference)
        if by_gold and expected.grader != "judge":
            reference = None
        return QuestionGrades(question, expected, reference, self._grading, self._judge, self._withheld)

    def _withheld(self, question: Question, *replies: str) -> bool:
        """From the judge. A request can be harmless, and a reply to it still hold private text."""
        if not self._job.judge_is_remote:
            return False
        return question.private or bool(self._policy.detector and self._policy.detector.kinds_in(replies))

    async def _cloud_reference(self, sides: _QuestionSides) -> Reference:
        await sides.ask("cloud")
        return cloud_reference(sides.replies["cloud"].stored.answer, self._job.sides["cloud"].model)

    async def _grade(self, grades: QuestionGrades, sides: _QuestionSides, served: Side | None) -> None:
        """The judge is paid only for the answer that is served, or for both if none is yet."""
        for side, stored in sides.known().items():
            await grades.add(side, stored.answer, may_ask=served in (side, None))
        if sides.question.log_stands_in and sides.question.recorded:
            await grades.add("cloud", sides.question.recorded)

    def _outcome(
        self,
        position: int,
        sides: _QuestionSides,
        grades: QuestionGrades,
        decision: Decision,
        error: str | None,
    ) -> NewOutcome:
        """An answer that the judge then failed on is kept with its error, since its cost is real."""
        question, route = sides.question, decision.route
        fields = self._routing_fields(sides, decision) | _grading_fields(grades)
        if error and (fields["route"] not in sides.replies or not grades.judge):
            nothing: dict[str, Any] = {"right": {}, "from_log": False, "judgments": {}}
            return NewOutcome(Outcome.of(position, question, "error", error=error, **fields | nothing))
        assert route
        known = sides.known()
        served = known.pop(route, None)
        grade = Grade("error") if error else grades.found[route]
        fields |= {"answer": served and served.answer, "prediction": grade.prediction, "error": error}
        verdict_ids = {side: (one.stored.id, two.stored.id) for side, (one, two) in grades.verdicts.items()}
        return NewOutcome(
            Outcome.of(position, question, grade.status, **fields),
            served.id if served else None,
            next((other.id for other in known.values()), None),
            verdict_ids,
        )

    async def _route(
        self, request: Request, grades: QuestionGrades, sides: _QuestionSides, decision: Decision
    ) -> Reply | Reference:
        if self._job.router.reads == "gold" and not request.private:
            await sides.ask_both()
            await self._grade(grades, sides, served=None)
            # An edge's answer that got no grade stays there, so that the question is left ungraded.
            request.right = {"edge": "edge" in grades.found, "cloud": False, **grades.right}
            if (
                "edge" in sides.refusals
            ):  # It then reaches the cloud as it would under any router, with its reason.
                request.right = {"edge": True, "cloud": False}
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
            decision.score is not None or decision.reason != "score" or (self._policy.edge_first and called)
        )
        edge_first = self._policy.edge_first and decision.reason not in ("private", "session")
        discarded = edge_first and decision.route == "cloud" and "edge" in sides.replies
        return {
            "route": decision.route if routed else None,
            "reason": decision.reason if routed else None,
            "score": decision.score,
            "cached": {
                side: one.cached for side, one in sides.replies.items() if not one.stored.answer.from_log
            },
            "router_s": decision.router_s,
            "edge_first": edge_first,
            "discarded": sides.replies["edge"].stored.answer if discarded else None,
        }


def _request_for(question: Question, earlier: Standing) -> Request:
    return Request(
        question.messages,
        question.text,
        conversation=question.conversation,
        private=question.private,
        earlier=earlier,
    )


def _grading_fields(grades: QuestionGrades) -> dict[str, Any]:
    fields = {"label": grades.expected.label, "right": grades.right}
    if grades.reference is None:
        return fields
    verdicts = [one for pair in grades.verdicts.values() for one in pair]
    return fields | {
        "reference": grades.reference,
        "from_log": grades.question.log_stands_in,
        "judgments": grades.judgments,
        "verdict_usage": tuple(one.stored.answer.usage for one in verdicts),
        "verdicts_cached": sum(one.cached for one in verdicts),
    }
