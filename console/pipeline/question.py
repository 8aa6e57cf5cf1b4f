"""Routes one question, gets its answer and grades it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from console.config.job import Job
from console.datasets.grading import Grade, grade, grader_for
from console.errors import RequestError
from console.pipeline.lane import Lane, Reply
from console.records import Outcome, Question, Side
from console.routers.base import Clues, Router


@dataclass(frozen=True)
class Pipeline:
    job: Job
    router: Router
    lanes: Mapping[Side, Lane]

    async def answer(self, position: int, question: Question) -> tuple[Outcome, int | None]:
        """The outcome, and the id of the answer that it serves."""
        replies: dict[Side, Reply] = {}
        score = route = None
        try:
            clues = Clues(question.text)
            if self.job.router.reads == "gold":
                await self._ask_both(question, replies)
                clues = Clues(question.text, _right(self._grades(question, replies)))
            score = self.router.score(clues)
            route = self.job.router.route(score)
            if route not in replies:
                replies[route] = await self._ask(route, question)
        except RequestError as error:
            failed = Outcome.of(
                position,
                question,
                "error",
                route=route,
                score=score,
                error=str(error),
                cached=_cached(replies),
            )
            return failed, None
        grades, served = self._grades(question, replies), replies[route].stored
        graded = grader_for(question, self.job.dataset.grader) != "none"
        outcome = Outcome.of(
            position,
            question,
            grades[route].status,
            route=route,
            score=score,
            answer=served.answer,
            prediction=grades[route].prediction,
            cached=_cached(replies),
            right=_right(grades) if graded else {},
        )
        return outcome, served.id

    async def _ask(self, side: Side, question: Question) -> Reply:
        try:
            return await self.lanes[side].ask(question)
        except RequestError as error:
            raise RequestError(f"{side}: {error}") from error

    async def _ask_both(self, question: Question, replies: dict[Side, Reply]) -> None:
        """One side's failure on a question does not cancel the other's answer, which is being paid for."""
        failures: list[RequestError] = []

        async def ask(side: Side) -> None:
            try:
                replies[side] = await self._ask(side, question)
            except RequestError as error:
                failures.append(error)

        async with asyncio.TaskGroup() as group:
            for side in self.lanes:
                group.create_task(ask(side))
        if failures:
            raise failures[0]

    def _grades(self, question: Question, replies: dict[Side, Reply]) -> dict[Side, Grade]:
        """Of the side that was not asked too, where its answer is cached: the random baseline needs both."""
        known = {
            side: replies[side].stored if side in replies else lane.cached(question)
            for side, lane in self.lanes.items()
        }
        grader = self.job.dataset.grader
        return {side: grade(question, stored.answer, grader) for side, stored in known.items() if stored}


def _right(grades: dict[Side, Grade]) -> dict[Side, bool]:
    return {side: found.status == "correct" for side, found in grades.items()}


def _cached(replies: dict[Side, Reply]) -> dict[Side, bool]:
    return {side: reply.cached for side, reply in replies.items()}
