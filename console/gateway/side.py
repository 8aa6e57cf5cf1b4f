"""One side of the gateway: its backend, its places, its budget, and whether it is up."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from console.backends.base import Backend
from console.backends.retry import with_retries
from console.config.sides import SideSettings
from console.errors import (
    BackendError,
    PromptTooLongError,
    RequestError,
    TransientError,
    UnwantedSettingError,
)
from console.events import Event, Warned
from console.gateway.chat import Chat, HttpError
from console.gateway.meter import Meter
from console.pipeline.budget import Budget
from console.records import Delta, Finish, Message, Sampling, Side

Item = Delta | Finish

# A side that fails slowly is left alone for a while, so that not every request waits to find it down.
_SLOW_FAILURE_S, _REST_S = 2.0, 5.0


class DownError(HttpError):
    def __init__(self, side: Side, reason: str) -> None:
        super().__init__(503, f"The {side} is unavailable: {reason}", f"{side}_unavailable")
        self.reason = reason


@dataclass(frozen=True)
class Begun:
    """A reply that has begun, so that its headers can be sent."""

    so_far: list[Item]
    rest: AsyncGenerator[Item, None]


class ServedSide:
    def __init__(
        self,
        name: Side,
        settings: SideSettings,
        backend: Backend,
        meter: Meter,
        emit: Callable[[Event], None],
    ) -> None:
        self.name, self.settings = name, settings
        self._backend, self._meter, self._emit = backend, meter, emit
        self._traffic = meter.status.sides[name]
        self._places, self._budget = asyncio.Semaphore(settings.concurrency), Budget(settings)
        self._resting_until = 0.0

    async def begin(self, chat: Chat, whole: bool, last_resort: bool, logprobs: bool = False) -> Begun:
        """Up to its first piece, or `whole`. It retries only as the `last_resort`: a stand-in is quicker."""
        messages, sampling = chat.for_side(self.name, self.settings)
        if not last_resort and time.monotonic() < self._resting_until:
            raise DownError(self.name, self._traffic.down or "")
        retries = getattr(self.settings, "max_retries", 0) * last_resort
        attempt = partial(self._attempt, messages, replace(sampling, logprobs=logprobs), whole)
        try:
            return await with_retries(attempt, retries, lambda wait_s, reason: None)
        except (RequestError, BackendError) as error:
            raise self.explained(error) from None

    def explained(self, error: RequestError | BackendError) -> HttpError:
        if isinstance(error, PromptTooLongError):
            return HttpError(
                400, f"The {self.name} refuses it: {error}", "context_length_exceeded", "messages"
            )
        if isinstance(error, UnwantedSettingError) or not isinstance(error, TransientError | BackendError):
            return HttpError(400, f"The {self.name} refuses it: {error}", "refused_upstream")
        if self._traffic.down is None:
            self._emit(Warned(f"the {self.name} is down: {error}"))
        self._traffic.down = str(error)
        return DownError(self.name, str(error))

    async def _attempt(self, messages: list[Message], sampling: Sampling, whole: bool) -> Begun:
        stream = self._stream(messages, sampling)
        return Begun([item async for item in stream] if whole else [await anext(stream)], stream)

    async def _stream(self, messages: list[Message], sampling: Sampling) -> AsyncGenerator[Item, None]:
        prompt_bytes = len(json.dumps([messages, sampling.extra])) if self.settings.max_cost_usd else 0
        async with self._places, self._budget.holding(prompt_bytes, sampling.max_tokens) as charge:
            started, counted = time.monotonic(), 0
            self._traffic.in_flight += 1
            try:
                async with aclosing(self._backend.stream(messages, sampling)) as items:
                    async for item in items:
                        if isinstance(item, Finish):
                            charge(item.usage)
                            self._finished(item, counted)
                        else:
                            counted += (tokens := 1 if item.tokens is None else item.tokens)
                            self._traffic.tokens += tokens
                        yield item
            except TransientError:
                if time.monotonic() - started > _SLOW_FAILURE_S:
                    self._resting_until = time.monotonic() + _REST_S
                raise
            finally:
                self._traffic.in_flight -= 1

    def _finished(self, finish: Finish, counted: int) -> None:
        self._traffic.tokens += max(finish.usage.completion_tokens - counted, 0)
        self._meter.used(self.name, finish.usage, self.settings.price)
        if self._traffic.down is not None:
            self._traffic.down, self._resting_until = None, 0.0
            self._emit(Warned(f"the {self.name} answers again."))
