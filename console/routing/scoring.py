"""Makes a job's router ready to score. A classifier's scores for a dataset are cached in the store."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from console.config.job import Job
from console.config.routers import BertSettings
from console.errors import BackendError
from console.events import Emit, Progressed, RouterReady, Warned
from console.keys import text_key
from console.records import CacheMode
from console.routers.base import Router, RouterInput
from console.routers.bert import BertRouter, classified_text
from console.routers.create import create_router
from console.routers.resource import ResourceRouter
from console.routing.device_watch import DeviceWatch
from console.routing.policy import Scorer
from console.store.database import Store
from console.store.scores import Scored, add_scores, stored_scores
from console.store.weights import scorer_key
from console.text import counted

if TYPE_CHECKING:
    from console.engine.thread import DeviceThread
    from console.routers.classifier import Classifier

_BATCH_QUESTIONS = 64
_BATCH_CHARS = 16_000


async def start_scorer(
    job: Job, emit: Emit, stack: AsyncExitStack, known: dict[str, Scored] | None = None
) -> Scorer:
    """`known` are a classifier's scores for every question. Without them, it scores each as it comes."""
    if isinstance(job.router, BertSettings) and known is None:
        classifier, thread = await load_classifier(job.router, emit)

        async def classify_one(given: RouterInput) -> Scored:
            started = time.perf_counter()
            text = classified_text(given.question, given.conversation)
            (score,) = await thread.run(partial(classifier.scores, [text]))
            return Scored(score, time.perf_counter() - started)

        return classify_one
    router, watch = create_router(job.router) if known is None else BertRouter(known), None
    if isinstance(router, ResourceRouter):
        watch = DeviceWatch(router, job.sides["edge"], emit)
        stack.callback(watch.close)
        await watch.start()
    return scorer_of(router, watch)


def scorer_of(router: Router, watch: DeviceWatch | None = None) -> Scorer:
    async def score(given: RouterInput) -> Scored:
        if isinstance(router, BertRouter):
            # With the time that the classifier took.
            return router.scored(given.question, given.conversation)
        started = time.perf_counter()
        found = router.score(replace(given, pressure=watch.pressure) if watch else given)
        return Scored(found, time.perf_counter() - started)

    return score


async def classify(
    settings: BertSettings,
    questions: Sequence[str | RouterInput],
    store: Store,
    cache_mode: CacheMode,
    emit: Emit,
) -> dict[str, Scored]:
    """By `score_key`. It ends before any model loads, so it neither slows one nor takes its memory."""
    inputs = [RouterInput(one) if isinstance(one, str) else one for one in questions]
    texts = [classified_text(one.question, one.conversation) for one in inputs]
    scorer, by_key = scorer_key(store, settings), {text_key(text): text for text in texts}
    scores = {} if cache_mode == "remeasure" else stored_scores(store, scorer, list(by_key))
    missing = [question for key, question in by_key.items() if key not in scores]
    if missing and cache_mode != "only":
        try:
            with_turns = any(text != one.question for text, one in zip(texts, inputs, strict=True))
            scores |= await _score(settings, missing, partial(add_scores, store, scorer), emit, with_turns)
        except BackendError as error:
            raise BackendError(f"router: {error}").with_reason(str(error)) from error
    return scores


async def load_classifier(settings: BertSettings, emit: Emit) -> tuple["Classifier", "DeviceThread"]:
    """With the thread on which it is to run."""
    emit(Progressed("router", 0, "loading its classifier"))
    from console.engine.device import pick_device
    from console.engine.thread import device_thread
    from console.routers.classifier import Classifier

    loop, thread = asyncio.get_running_loop(), device_thread(pick_device(settings.device))
    downloading = Progressed("router", 0, f"downloading {settings.model}")
    classifier = await thread.run(
        lambda: Classifier(settings, lambda share: loop.call_soon_threadsafe(emit, downloading))
    )
    emit(RouterReady(classifier.in_effect))
    return classifier, thread


async def _score(
    settings: BertSettings,
    questions: list[str],
    keep: Callable[[dict[str, Scored]], None],
    emit: Emit,
    with_turns: bool,
) -> dict[str, Scored]:
    classifier, thread = await load_classifier(settings, emit)
    import torch

    scores: dict[str, Scored] = {}
    for batch in _batches(questions, _BATCH_QUESTIONS if classifier.can_batch else 1):
        started = time.perf_counter()
        values = await thread.run(partial(classifier.scores, batch))
        each_s = (time.perf_counter() - started) / len(batch)
        found = {text_key(text): Scored(value, each_s) for text, value in zip(batch, values, strict=True)}
        keep(found)
        scores |= found
        emit(Progressed("router", len(scores) / len(questions), f"{len(scores):,}/{len(questions):,} scored"))
    if classifier.cut:
        read, cut = classifier.in_effect["max_length"], counted(classifier.cut, "question")
        order = " It reads a conversation's latest turn first." if with_turns else ""
        emit(Warned(f"router: it read only the first {read:,} tokens of {cut}.{order}"))
    del classifier
    gc.collect()
    torch.cuda.empty_cache()
    return scores


def _batches(questions: list[str], most: int) -> Iterator[list[str]]:
    """Of like lengths, so that little is padding."""
    batch: list[str] = []
    for question in sorted(questions, key=len):
        if batch and (len(batch) == most or (len(batch) + 1) * len(question) > _BATCH_CHARS):
            yield batch
            batch = []
        batch.append(question)
    yield batch
