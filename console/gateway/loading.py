"""Opens a policy's record, router and models, or hands it those that an earlier policy has open."""

import asyncio
import gc
import importlib
from contextlib import AsyncExitStack, closing
from functools import partial

from console.backends.base import Backend
from console.backends.create import create_backend, start_backend
from console.backends.workload import Workload
from console.config.cluster import ClusterSettings
from console.config.job import Job, Logprobs
from console.config.routers import BertSettings
from console.config.sides import SideSettings
from console.errors import BackendError
from console.events import Emit, PhaseChanged
from console.gateway.parts import Parts, backend_key, classifier_key
from console.gateway.recording import Recorder
from console.gateway.slots import Slots
from console.privacy.create import detector_for
from console.records import Side
from console.routers.create import logprobs_for
from console.routing.policy import Scorer
from console.routing.scoring import start_scorer
from console.tasks import ServeTask


class Loader:
    """Whatever it returns stays open until the `stack` of every policy that asked for it has closed."""

    def __init__(self, emit: Emit) -> None:
        self._emit, self._parts = emit, Parts()

    async def recorder(self, task: ServeTask, stack: AsyncExitStack) -> Recorder | None:
        if not (file := task.settings.record):
            return None

        async def start(own: AsyncExitStack) -> Recorder:
            return own.enter_context(closing(Recorder(file, self._emit)))

        return await self._parts.use(["record", file], start, stack)

    async def scorer(self, job: Job, stack: AsyncExitStack) -> Scorer:
        # The libraries are slow to import, and requests may be under way.
        await asyncio.to_thread(detector_for, job.rules)
        if not isinstance(job.router, BertSettings):
            return await start_scorer(job, self._emit, stack)
        await asyncio.to_thread(importlib.import_module, "console.routers.classifier")
        start = partial(start_scorer, job, self._emit)
        return await self._parts.use(["router", classifier_key(job.router)], start, stack, is_model=True)

    async def backend(self, side: Side, task: ServeTask, stack: AsyncExitStack) -> tuple[Backend, Slots]:
        """With its slots, so that two policies that share it keep within its `concurrency` together."""
        settings, needs_logprobs = task.sides[side], logprobs_for(task.job, side) == Logprobs.REQUIRED
        cluster = task.job.cluster
        start = partial(self._started, side, settings, Workload(needs_logprobs=needs_logprobs), cluster)
        key = [side, backend_key(settings, needs_logprobs), settings.replica_count and cluster.address]
        return await self._parts.use(key, start, stack, is_model=bool(settings.all_checkpoints))

    async def _started(
        self,
        side: Side,
        settings: SideSettings,
        workload: Workload,
        cluster: ClusterSettings,
        stack: AsyncExitStack,
    ) -> tuple[Backend, Slots]:
        self._emit(PhaseChanged(side, "load"))
        try:
            backend = await asyncio.to_thread(create_backend, settings, None, workload, cluster)
            stack.push_async_callback(backend.close)
            await start_backend(side, backend, self._emit)
        except BackendError as error:
            raise type(error)(f"{side}: {error}") from error
        return backend, Slots(settings.most_in_flight)

    def free_memory(self) -> None:
        """What the gateway loads is frozen, so only this collects a model that it no longer uses.

        Every request waits for the collection, so there is none unless a model has gone.
        """
        if self._parts.left_garbage:
            self._parts.left_garbage = False
            gc.unfreeze()
            gc.collect()
            gc.freeze()
