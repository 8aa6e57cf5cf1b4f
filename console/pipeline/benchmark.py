"""Runs many questions through the pipeline at once, recording each outcome."""

import asyncio
from collections.abc import Iterator

from console.config.routers import BertSettings
from console.events import OutcomesReached
from console.pipeline.lane import Lane, RunContext
from console.pipeline.question import Pipeline
from console.pipeline.scoring import classify
from console.pipeline.watch import DeviceWatch
from console.records import Question
from console.routers.bert import BertRouter
from console.routers.create import create_router
from console.routers.resource import ResourceRouter
from console.store.runs import Reached, add_outcomes

# Questions open at once, beyond the requests in flight. It lets a fast side run ahead of a slow one.
_LOOKAHEAD = 512
# Answers are committed one by one. Outcomes can be worked out again, so they are written in batches.
_FLUSH_EVERY_S = 0.1
_FLUSH_OUTCOMES = 500


class Benchmark:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._lanes = {side: Lane(side, context) for side in context.job.sides}
        self._router = create_router(context.job.router)
        self._watch: DeviceWatch | None = None
        if isinstance(self._router, ResourceRouter):
            self._watch = DeviceWatch(self._router, context.job.sides["edge"], context.emit)
        self._pipeline = Pipeline(context.job, self._router, self._lanes, self._watch)
        self._unwritten: list[Reached] = []

    async def run(self, questions: list[Question]) -> None:
        await self._prepare_router(questions)
        remaining = enumerate(questions)
        width = _LOOKAHEAD + sum(settings.concurrency for settings in self._context.job.sides.values())
        try:
            async with asyncio.TaskGroup() as group:
                flusher = group.create_task(self._flush_regularly())
                await asyncio.wait([group.create_task(self._work(remaining)) for _ in range(width)])
                flusher.cancel()
        finally:
            self._flush()

    async def _prepare_router(self, questions: list[Question]) -> None:
        context, settings = self._context, self._context.job.router
        if isinstance(self._router, BertRouter) and isinstance(settings, BertSettings):
            texts = [question.text for question in questions]
            self._router.scores = await classify(
                settings, texts, context.store, context.cache_mode, context.emit
            )
        if self._watch:
            await self._watch.start()

    async def close(self) -> None:
        if self._watch:
            self._watch.close()
        for lane in self._lanes.values():
            await lane.close()

    async def _work(self, remaining: Iterator[tuple[int, Question]]) -> None:
        for position, question in remaining:
            reached = await self._pipeline.answer(position, question)
            self._unwritten.append(reached)
            if len(self._unwritten) >= _FLUSH_OUTCOMES:
                self._flush()
            # A cached answer never waits, and a stop has to get its turn.
            await asyncio.sleep(0)

    async def _flush_regularly(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_EVERY_S)
            self._flush()

    def _flush(self) -> None:
        while self._context.unreported:
            self._context.emit(self._context.unreported.popitem()[1])
        reached, self._unwritten = self._unwritten, []
        if reached:
            add_outcomes(self._context.store, self._context.run_id, reached)
            self._context.emit(OutcomesReached([one.outcome for one in reached]))
