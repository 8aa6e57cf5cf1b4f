"""Scores questions with a classifier: from the store where it has them, and into it where not."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from console.config.routers import BertSettings
from console.errors import BackendError
from console.events import Event, Progressed, RouterReady, Warned
from console.records import CacheMode, text_key
from console.store.database import Store
from console.store.scores import Scored, add_scores, stored_scores
from console.store.weights import scorer_key
from console.text import counted

if TYPE_CHECKING:
    from console.engine.thread import DeviceThread
    from console.routers.classifier import Classifier

_BATCH_QUESTIONS = 64
_BATCH_CHARS = 16_000


async def classify(
    settings: BertSettings,
    questions: list[str],
    store: Store,
    cache_mode: CacheMode,
    emit: Callable[[Event], None],
) -> dict[str, Scored]:
    """By each question's key. It ends before any model loads, so it neither slows one nor takes its memory."""
    scorer, by_key = scorer_key(store, settings), {text_key(question): question for question in questions}
    scores = {} if cache_mode == "remeasure" else stored_scores(store, scorer, list(by_key))
    missing = [question for key, question in by_key.items() if key not in scores]
    if missing and cache_mode != "only":
        try:
            scores |= await _score(settings, missing, lambda batch: add_scores(store, scorer, batch), emit)
        except BackendError as error:
            raise BackendError(f"router: {error}") from error
    return scores


async def load_classifier(
    settings: BertSettings, emit: Callable[[Event], None]
) -> tuple["Classifier", "DeviceThread"]:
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
    emit: Callable[[Event], None],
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
        read = classifier.in_effect["max_length"]
        emit(
            Warned(
                f"router: it read only the first {read:,} tokens of {counted(classifier.cut, 'question')}."
            )
        )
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
