"""The one retry policy. It wraps a whole attempt, so waiting never counts as latency."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from console.errors import BackendError, RateLimitError, RewordedError, TransientError, UnreachableError

Result = TypeVar("Result")

_BACKOFF = wait_exponential(multiplier=0.5, max=30) + wait_random(0, 0.25)
# Rates are counted by the minute, and the default four retries have to outlast one.
_RATE_BACKOFF = wait_exponential(exp_base=4, max=60) + wait_random(0, 0.25)


def _fault(state: RetryCallState) -> TransientError:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, TransientError)
    return fault


def _wait_s(state: RetryCallState) -> float:
    if (fault := _fault(state)).retry_after_s is not None:
        return fault.retry_after_s
    return (_RATE_BACKOFF if isinstance(fault, RateLimitError) else _BACKOFF)(state)


async def _as_the_server_takes_it(attempt: Callable[[], Awaitable[Result]]) -> Result:
    """A reworded request is no retry. The loop ends, since a request gives up each part only once."""
    while True:
        with suppress(RewordedError):
            return await attempt()


async def with_retries(
    attempt: Callable[[], Awaitable[Result]], max_retries: int, on_retry: Callable[[float, str], None]
) -> Result:
    policy = AsyncRetrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(max_retries + 1),
        wait=_wait_s,
        before_sleep=lambda state: on_retry(state.upcoming_sleep, str(_fault(state))),
        reraise=True,
    )
    try:
        async for trial in policy:
            with trial:
                result = await _as_the_server_takes_it(attempt)
    except UnreachableError as error:
        raise BackendError(f"{error} Check base_url, and that the server is running.") from None
    return result
