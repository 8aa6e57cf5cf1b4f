"""Routes one question, gets its answer and grades it."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from console.config.job import Job
from console.datasets.grading import Grade, grade, grader_for
from console.errors import RequestError
from console.pipeline.lane import Lane, Reply
from console.pipeline.watch import DeviceWatch
from console.records import EdgeReply, Outcome, Question, Side
from console.routers.base import Clues, Router
from console.routers.bert import BertRouter
from console.routers.create import reads_of
from console.store.answers import StoredAnswer
from console.store.runs import Reached


@dataclass
class _Passage:
    """How far one question has come."""

    question: Question
    replies: dict[Side, Reply] = field(default_factory=dict)
    score: float | None = None
    route: Side | None = None
    router_s: float = 0.0


class Pipeline:
    def __init__(
        self, job: Job, router: Router, lanes: Mapping[Side, Lane], watch: DeviceWatch | None = None
    ) -> None:
        self._job, self._router, self._lanes, self._watch = job, router, lanes, watch
        self._reads = reads_of(job.router)
        self._places = {side: asyncio.Semaphore(one.concurrency) for side, one in job.sides.items()}

    async def answer(self, position: int, question: Question) -> Reached:
        passage = _Passage(question)
        try:
            await (
                self._by_the_device(passage, self._watch) if self._watch else self._by_the_question(passage)
            )
        except RequestError as error:
            return Reached(Outcome.of(position, question, "error", error=str(error), **self._how(passage)))
        assert passage.route
        known = self._known(passage)
        grades = self._grades(question, known)
        graded = grader_for(question, self._job.dataset.grader) != "none"
        served = known.pop(passage.route)
        outcome = Outcome.of(
            position,
            question,
            grades[passage.route].status,
            answer=served.answer,
            prediction=grades[passage.route].prediction,
            right=_right(grades) if graded else {},
            **self._how(passage),
        )
        return Reached(outcome, served.id, next((other.id for other in known.values()), None))

    async def _by_the_question(self, passage: _Passage) -> None:
        clues = Clues(text := passage.question.text)
        if self._reads == "gold":
            await self._ask_both(passage)
            clues = Clues(text, right=_right(self._grades(passage.question, self._known(passage))))
        elif self._reads == "answer":
            await self._ask("edge", passage)
            clues = Clues(text, reply=EdgeReply.of(passage.replies["edge"].stored.answer))
        await self._ask(self._choose(passage, clues), passage)

    async def _by_the_device(self, passage: _Passage, watch: DeviceWatch) -> None:
        """It waits until the edge could take the question, or one reading would route all that are open."""
        async with AsyncExitStack() as edge_place, AsyncExitStack() as cloud_place:
            await edge_place.enter_async_context(self._places["edge"])
            route = self._choose(passage, Clues(passage.question.text, pressure=watch.pressure))
            if route == "cloud":
                await cloud_place.enter_async_context(self._places["cloud"])
                await edge_place.aclose()
            await self._ask(route, passage)

    def _choose(self, passage: _Passage, clues: Clues) -> Side:
        started = time.perf_counter()
        passage.score = self._router.score(clues)
        passage.router_s = time.perf_counter() - started
        if isinstance(self._router, BertRouter):
            passage.router_s = self._router.scored(clues.question).seconds
        passage.route = self._job.router.route(passage.score)
        return passage.route

    async def _ask(self, side: Side, passage: _Passage) -> None:
        try:
            if side not in passage.replies:
                passage.replies[side] = await self._lanes[side].ask(passage.question)
        except RequestError as error:
            raise RequestError(f"{side}: {error}") from error

    async def _ask_both(self, passage: _Passage) -> None:
        """One side's failure on a question does not cancel the other's answer, which is being paid for."""
        failures: list[RequestError] = []

        async def ask(side: Side) -> None:
            try:
                await self._ask(side, passage)
            except RequestError as error:
                failures.append(error)

        async with asyncio.TaskGroup() as group:
            for side in self._lanes:
                group.create_task(ask(side))
        if failures:
            raise failures[0]

    def _how(self, passage: _Passage) -> dict[str, Any]:
        """The fields of an outcome that it has whether or not it failed."""
        edge_first = self._reads == "answer"
        discarded = edge_first and passage.route == "cloud"
        return {
            "route": passage.route,
            "score": passage.score,
            "cached": {side: reply.cached for side, reply in passage.replies.items()},
            "router_s": passage.router_s,
            "edge_first": edge_first,
            "discarded": passage.replies["edge"].stored.answer if discarded else None,
        }

    def _known(self, passage: _Passage) -> dict[Side, StoredAnswer]:
        """Of the side that was not asked too, where its answer is cached: the random baseline needs both."""
        replies, question = passage.replies, passage.question
        found = {
            side: replies[side].stored if side in replies else lane.cached(question)
            for side, lane in self._lanes.items()
        }
        return {side: stored for side, stored in found.items() if stored}

    def _grades(self, question: Question, known: dict[Side, StoredAnswer]) -> dict[Side, Grade]:
        return {side: grade(question, one.answer, self._job.dataset.grader) for side, one in known.items()}


def _right(grades: dict[Side, Grade]) -> dict[Side, bool]:
    return {side: found.status == "correct" for side, found in grades.items()}
