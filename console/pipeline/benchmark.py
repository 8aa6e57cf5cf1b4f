"""Runs many questions through the pipeline at once, recording each outcome."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress

from console.config.job import by_role
from console.config.routers import BertSettings
from console.events import OutcomesReached
from console.pipeline.conversation_order import Turn, in_turns
from console.pipeline.question import QuestionAnswerer
from console.pipeline.side import CachedSide, RunContext
from console.records import Question
from console.routers.base import RouterInput
from console.routing.policy import RoutingPolicy
from console.routing.scoring import classify, start_scorer
from console.store.database import StoreBusyError
from console.store.recorded import store_stand_ins
from console.store.runs import NewOutcome, add_outcomes

# Questions open at once, beyond the requests in flight. It lets a fast side run ahead of a slow one.
_LOOKAHEAD = 512
# Answers are committed one by one. Outcomes can be worked out again, so they are written in batches.
_FLUSH_EVERY_S = 0.1
_FLUSH_OUTCOMES = 500
_REPLICAS_EVERY_S = 1.0


class Benchmark:
    def __init__(self, context: RunContext) -> None:
        self._context, self._closing = context, AsyncExitStack()
        self._sides = {side: CachedSide(side, context) for side in context.job.sides}
        self._judge = CachedSide("judge", context) if context.job.judge else None
        for side in by_role(self._sides, self._judge).values():
            self._closing.push_async_callback(side.close)
        self._closing.push_async_callback(context.grading.close)
        self._unwritten: list[NewOutcome] = []

    async def run(self, questions: list[Question]) -> None:
        context = self._context
        for side in self._sides.values():
            side.questions = questions
        style = context.job.dataset.prompt_style
        context.stand_ins = store_stand_ins(context.store, questions, style, context.run_id)
        policy = await self._policy(questions)
        answerer = QuestionAnswerer(context.job, policy, self._sides, context.grading, self._judge)
        remaining = in_turns(questions, context.job.rules.sticky)
        width = _LOOKAHEAD + sum(settings.most_in_flight for settings in context.job.models.values())
        try:
            async with asyncio.TaskGroup() as group:
                flusher = group.create_task(self._flush_regularly())
                reporter = group.create_task(self._report_replicas_regularly())
                await asyncio.wait([group.create_task(self._work(answerer, remaining)) for _ in range(width)])
                flusher.cancel()
                reporter.cancel()
        finally:
            self._report_replicas()
            context.writer.finish()
            self._flush(wait=True)

    async def _policy(self, questions: list[Question]) -> RoutingPolicy:
        """It has no fallbacks, since an answer from the other side would not be what the router chose."""
        context, job, scores = self._context, self._context.job, None
        if isinstance(job.router, BertSettings):
            inputs = [RouterInput(one.text, conversation=one.conversation) for one in questions]
            scores = await classify(job.router, inputs, context.store, context.cache_mode, context.emit)
        return RoutingPolicy(job, await start_scorer(job, context.emit, self._closing, scores))

    async def close(self) -> None:
        await self._closing.aclose()

    async def _work(
        self, answerer: QuestionAnswerer, remaining: Iterator[tuple[int, Question, Turn | None]]
    ) -> None:
        for position, question, turn in remaining:
            outcome = await answerer.answer(position, question, turn)  # A flush meanwhile replaces the list.
            self._unwritten.append(outcome)
            if len(self._unwritten) >= _FLUSH_OUTCOMES:
                await self._context.writer.when_free(self._flush)
            # A cached answer never waits, and a stop has to get its turn.
            await asyncio.sleep(0)

    async def _flush_regularly(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_EVERY_S)
            with suppress(StoreBusyError):
                self._flush()

    async def _report_replicas_regularly(self) -> None:
        while self._context.job.has_replicas:
            await asyncio.sleep(_REPLICAS_EVERY_S)
            self._report_replicas()

    def _report_replicas(self) -> None:
        for side in by_role(self._sides, self._judge).values():
            side.report_replicas()

    def _flush(self, wait: bool = False) -> None:
        context = self._context
        while context.unreported:
            context.emit(context.unreported.popitem()[1])
        if reached := self._unwritten:
            with context.store.writing(wait):
                add_outcomes(context.store, context.run_id, reached)
            self._unwritten = []
            context.emit(OutcomesReached([one.outcome for one in reached]))
