"""The functions for `load` and for its plan."""

import threading
from collections.abc import Sequence

from console.api.arguments import File, Overrides, checked, context_of, input_errors, log, read_job
from console.api.following import OnEvent, follow
from console.config.load import LoadOptions, rates
from console.config.values import number
from console.operations.load_test import LoadResult, prepare
from console.planning.load import LoadPlan
from console.views.load import cost_sentences

Rates = float | Sequence[float] | None


@input_errors()
def load(
    job: File | None = None,
    *,
    rate: Rates = None,
    duration: float | None = None,
    ttft: float | None = None,
    latency: float | None = None,
    seed: int = 0,
    overrides: Overrides = None,
    db: File | None = None,
    on_event: OnEvent = None,
    stop: threading.Event | None = None,
) -> LoadResult:
    """Sends the job's requests through its gateway at each rate. With no rate, it searches for the capacity."""
    options = _options(rate, duration, ttft, latency, seed)
    operation = prepare(context_of(db, stop), read_job(job, overrides), options)
    for sentence in cost_sentences(operation.load_plan):
        log.warning(sentence)
    return follow(operation, on_event)


@input_errors()
def plan_load(
    job: File | None = None,
    *,
    rate: Rates = None,
    duration: float | None = None,
    ttft: float | None = None,
    latency: float | None = None,
    seed: int = 0,
    overrides: Overrides = None,
    db: File | None = None,
) -> LoadPlan:
    """The most that `load` would send and cost, as `load --dry-run` shows it."""
    options = _options(rate, duration, ttft, latency, seed)
    return prepare(context_of(db), read_job(job, overrides), options).load_plan


def _options(
    rate: Rates, duration: float | None, ttft: float | None, latency: float | None, seed: int
) -> LoadOptions:
    return LoadOptions.of(
        checked("rate", rate, rates),
        checked("duration", duration, number(float)),
        checked("ttft", ttft, number(float)),
        checked("latency", latency, number(float)),
        checked("seed", seed, number(int, True)),
    )
