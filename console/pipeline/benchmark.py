"""Runs many questions through the pipeline at once, recording each outcome."""

import asyncio
from collections.abc import Iterator

from console.events import OutcomesReached
from console.pipeline.lane import Lane, RunContext
from console.pipeline.question import Pipeline
from console.records import Outcome, Question
from console.routers.create import create_router
from console.store.runs import add_outcomes

# Questions open at once, beyond the requests in flight. It lets a fast side run ahead of a slow one.
_LOOKAHEAD = 512
# Answers are committed one by one. Outcomes can be worked out again, so they are written in batches.
_FLUSH_EVERY_S = 0.1
_FLUSH_OUTCOMES = 500


class Benchmark:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._lanes = {side: Lane(side, context) for side in context.job.sides}
        self._pipeline = Pipeline(context.job, create_router(context.job.router), self._lanes)
        self._unwritten: list[tuple[Outcome, int | None]] = []

    async def run(self, questions: list[Question]) -> None:
        remaining = enumerate(questions)
        width = _LOOKAHEAD + sum(settings.concurrency for settings in self._context.job.sides.values())
        try:
            async with asyncio.TaskGroup() as group:
                flusher = group.create_task(self._flush_regularly())
                await asyncio.wait([group.create_task(self._work(remaining)) for _ in range(width)])
                flusher.cancel()
        finally:
            self._flush()

    async def close(self) -> None:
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
            self._context.emit(OutcomesReached([outcome for outcome, _ in reached]))
