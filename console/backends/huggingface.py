"""The `huggingface` backend: our own engine, stepping on a thread of its own behind async streams."""

import asyncio
import logging
import queue
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any

import torch

from console.backends.base import WARM_UP_MESSAGES, WARM_UP_SAMPLING, Ready
from console.backends.evidence import require_in_effect
from console.config.sides import HuggingFaceSettings
from console.engine.chat import load_tokenizer, template_warnings
from console.engine.checkpoint import fetch
from console.engine.device import hardware_name, pick_device, pick_dtype
from console.engine.loading import LoadedModel, load_model
from console.engine.scheduler import Request, Scheduler
from console.errors import BackendError
from console.events import Phase
from console.records import Conditions, Delta, Finish, Message, Sampling

log = logging.getLogger(__name__)


class HuggingFaceBackend:
    def __init__(self, settings: HuggingFaceSettings) -> None:
        self._settings = settings
        self._device = pick_device(settings.device)
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._listeners: set[asyncio.Queue[Any]] = set()
        self._failure: BackendError | None = None
        self._serving: threading.Thread | None = None

    async def devices(self) -> frozenset[str]:
        return frozenset({self._device})

    async def start(self, on_phase: Callable[[Phase], None]) -> Ready:
        self._loop = asyncio.get_running_loop()
        inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._listeners.add(inbox)
        # A daemon, so that a stop need not wait for a download or a load to finish.
        thread = threading.Thread(target=self._run, args=(inbox, on_phase), name="engine", daemon=True)
        thread.start()
        ready: Ready | Exception = await inbox.get()
        self._listeners.discard(inbox)
        if isinstance(ready, Exception):
            raise ready
        self._serving = thread
        return ready

    async def stream(
        self, messages: list[Message], sampling: Sampling
    ) -> AsyncGenerator[Delta | Finish, None]:
        if self._failure:
            raise self._failure
        inbox: asyncio.Queue[Delta | Finish | Exception] = asyncio.Queue()
        request = Request(messages, sampling, lambda item: self._on_loop(inbox.put_nowait, item))
        self._listeners.add(inbox)
        self._requests.put(request)
        try:
            while not isinstance(item := await inbox.get(), Exception):
                yield item
                if isinstance(item, Finish):
                    return
            raise item
        finally:
            request.cancelled = True
            self._listeners.discard(inbox)

    async def close(self) -> None:
        self._requests.put(None)
        if self._serving:
            await asyncio.to_thread(self._serving.join)

    def _on_loop(self, call: Callable[[Any], None], argument: Any) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody is listening.
            self._loop.call_soon_threadsafe(call, argument)

    def _fail(self, failure: BackendError) -> None:
        self._failure = failure
        for inbox in self._listeners:
            inbox.put_nowait(failure)

    def _run(self, inbox: asyncio.Queue[Any], on_phase: Callable[[Phase], None]) -> None:
        """The engine thread. The model and the tokenizer are touched nowhere else."""
        try:
            scheduler, ready = self._load(lambda phase: self._on_loop(on_phase, phase))
            self._on_loop(inbox.put_nowait, ready)
            while self._take_requests(scheduler):
                scheduler.step()
        except Exception as error:
            log.exception("the engine stopped")
            self._on_loop(self._fail, _explain(error))

    def _take_requests(self, scheduler: Scheduler) -> bool:
        """Waits only while there is nothing to compute. False once the backend is closed."""
        while scheduler.idle or not self._requests.empty():
            if (request := self._requests.get()) is None:
                return False
            scheduler.add(request)
        return True

    def _load(self, on_phase: Callable[[Phase], None]) -> tuple[Scheduler, Ready]:
        settings, trusted = self._settings, self._settings.trust_remote_code
        checkpoint = fetch(settings.model, settings.revision, trusted, lambda: on_phase("download"))
        on_phase("load")
        tokenizer = load_tokenizer(checkpoint, trusted)
        model = load_model(checkpoint, self._device, pick_dtype(settings.dtype, self._device), trusted)
        warnings = self._check_batching(model) + template_warnings(tokenizer, checkpoint)
        share_prefixes = settings.prefix_caching is not False and not model.unbatched_because
        scheduler = Scheduler(model, tokenizer, settings.concurrency, share_prefixes)
        on_phase("warm-up")
        scheduler.add(Request(WARM_UP_MESSAGES, WARM_UP_SAMPLING, lambda _: None))
        while not scheduler.idle:
            scheduler.step()
        scheduler.forget_prefixes()
        in_effect = {
            "device": model.device,
            "dtype": model.dtype,
            "kernel": model.kernel,
            "forward": model.runner.name,
            # This engine has none of the next four, and says so in the words that vLLM's report uses.
            "speculation": "none",
            "graphs_captured": 0,
            "tensor_parallel_size": 1,
            "pipeline_parallel_size": 1,
            "max_batch": scheduler.max_batch,
            "prefix_caching": scheduler.share_prefixes,
        }
        require_in_effect(settings, in_effect)
        conditions = Conditions(
            hardware_name(model.device), settings.concurrency, model.device, model.dtype, checkpoint.commit
        )
        return scheduler, Ready(conditions, in_effect, tuple(warnings))

    def _check_batching(self, model: LoadedModel) -> list[str]:
        if not model.unbatched_because:
            return []
        limit = (
            f"{self._settings.model} runs one request at a time and shares no prefixes, "
            f"because {model.unbatched_because}."
        )
        if self._settings.concurrency > 1 or self._settings.prefix_caching:
            raise BackendError(f"{limit} Set concurrency to 1, and leave prefix_caching unset.")
        return [limit]


def _explain(error: Exception) -> BackendError:
    if isinstance(error, BackendError):
        return error
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error):
        return BackendError("the model ran out of memory. Lower concurrency, or choose a smaller model.")
    return BackendError(f"the engine failed with {type(error).__name__}: {error}")
