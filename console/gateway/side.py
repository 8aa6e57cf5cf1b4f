"""One side of the gateway: its backend, its slots, its budget, and whether it is up."""

import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from console.backends.base import Backend
from console.backends.budget import Account, Budget
from console.backends.retry import with_retries
from console.config.sides import SideSettings
from console.errors import (
    BackendError,
    BeyondModelError,
    BudgetError,
    CapabilityError,
    PromptTooLongError,
    RequestError,
    TransientError,
    UnwantedSettingError,
)
from console.events import Emit, Warned
from console.gateway.chat import Chat, HttpError, UnsupportedError
from console.gateway.generation import Generation
from console.gateway.meter import Meter
from console.gateway.relay import beside_text
from console.gateway.slots import DroppedError, Slots
from console.records import Delta, Finish, Message, Sampling, Side, Usage
from console.routing.policy import SideDownError
from console.telemetry.traffic import SideTraffic

Item = Delta | Finish

# A side that fails slowly is left alone for a while, so that not every request waits to find it down.
_SLOW_FAILURE_S, _REST_S = 2.0, 5.0
_LONGEST_WAIT_S = 10.0
_TOKENS_TO_STOP = 256
"""What a server is taken to generate before it notices that a request was cancelled."""


class DownError(HttpError, SideDownError):
    def __init__(self, side: Side, reason: str) -> None:
        super().__init__(503, f"The {side} is unavailable: {reason}", f"{side}_unavailable")
        self.side, self.reason = side, reason


class TooLongError(HttpError, PromptTooLongError):
    def __init__(self, side: Side, error: PromptTooLongError) -> None:
        super().__init__(400, f"The {side} refuses it: {error}", "context_length_exceeded", "messages")


@dataclass(frozen=True)
class StartedReply:
    """A reply that has begun, so that its headers can be sent."""

    so_far: list[Item]
    rest: AsyncGenerator[Item, None]
    made: Generation = field(default_factory=Generation)
    discarded: "StartedReply | None" = None
    """The edge's whole answer, if the router read it and then chose the cloud."""

    @property
    def finish(self) -> Finish:
        """Of a reply that was waited for whole."""
        last = self.so_far[-1]
        assert isinstance(last, Finish)
        return last


@dataclass(frozen=True)
class Lasting:
    """What a side shares with those that it follows, or that follow it, when the policy is reloaded."""

    traffic: SideTraffic
    account: Account
    slots: Slots


class ServedSide:
    def __init__(
        self,
        name: Side,
        settings: SideSettings,
        backend: Backend,
        meter: Meter,
        emit: Emit,
        lasting: Lasting | None = None,
    ) -> None:
        self.name, self.settings = name, settings
        self.backend, self._meter, self._emit = backend, meter, emit
        lasting = lasting or Lasting(meter.status.sides[name], Account(), Slots(settings.most_in_flight))
        self._traffic, self._slots = lasting.traffic, lasting.slots
        self._resting_until = 0.0
        self._warned_of: set[str] = set()
        self._budget = Budget(settings, lasting.account, self._slots.cancel_shadows)

    async def begin(
        self,
        chat: Chat,
        whole: bool,
        last_resort: bool,
        logprobs: bool = False,
        messages: list[Message] | None = None,
    ) -> StartedReply:
        """Start a reply and wait for its first chunk, or for all of it if `whole` is set.

        Retry only if `last_resort` is set, because falling back to the other side is faster than retrying.
        """
        messages, sampling = chat.for_side(self.name, self.settings, messages)
        self._refuse_while_resting(last_resort)
        attempt = partial(self._attempt, messages, replace(sampling, logprobs=logprobs), whole, last_resort)
        try:
            return await with_retries(
                attempt, self.settings.retries if last_resort else 0, self._before_retry
            )
        except (RequestError, BackendError) as error:
            raise self.explained(error) from None

    @property
    def has_queue(self) -> bool:
        return self._slots.clients_waiting > 0

    async def shadow(self, chat: Chat, logprobs: bool, messages: list[Message]) -> StartedReply:
        """A whole reply that no client waits for. It is tried once, and its failure marks nothing as down.

        It raises `DroppedError`. Its task is cancelled when a client needs its slot or its budget.
        """
        if self._traffic.down is not None:
            raise DroppedError("down")
        try:
            messages, sampling = chat.for_side(self.name, self.settings, messages)
            sampling = replace(sampling, logprobs=logprobs)
            attempt = partial(self._attempt, messages, sampling, whole=True, last_resort=True, shadow=True)
            return await with_retries(attempt, 0, self._before_retry)
        except (HttpError, BeyondModelError):
            raise DroppedError("unable") from None
        except BudgetError:
            self._warn_once("shadow budget", f"the {self.name}'s budget has no room for a shadow call.")
            raise DroppedError("budget") from None
        except (RequestError, BackendError) as error:
            # A server's own words may quote the request.
            cause = error.reason or ("it gave no reply" if type(error) is RequestError else str(error))
            self._warn_once("shadow", f"a shadow call to the {self.name} failed: {cause}")
            raise DroppedError("failed") from None

    def _refuse_while_resting(self, last_resort: bool) -> None:
        if not last_resort and time.monotonic() < self._resting_until:
            raise DownError(self.name, self._traffic.down or "it has just failed.")

    def _before_retry(self, wait_s: float, reason: str) -> None:
        if wait_s > _LONGEST_WAIT_S:
            error = BackendError(f"{reason} Try again in {wait_s:.0f} s.")
            raise error.with_reason(f"it asks for a wait of {wait_s:.0f} s")
        self._traffic.retries += 1

    def explained(self, error: RequestError | BackendError) -> HttpError:
        if isinstance(error, PromptTooLongError):
            return TooLongError(self.name, error)
        if isinstance(error, CapabilityError):
            return UnsupportedError(f"The {self.name} refuses it: {error}", error.field)
        if isinstance(error, UnwantedSettingError) or not isinstance(error, TransientError | BackendError):
            return HttpError(400, f"The {self.name} refuses it: {error}", "refused_upstream")
        if isinstance(error, BudgetError):
            # It is not marked as down, since a smaller request may still be within the budget.
            self._traffic.over_budget += 1
            self._warn_once("budget", f"the {self.name}'s budget has refused a request: {error}")
        else:
            # A server's own words may quote this request, so only its client is told them.
            cause = error.reason or str(error)
            if self._traffic.down is None:
                self._emit(Warned(f"the {self.name} is down: {cause}"))
            self._traffic.down = cause
        return DownError(self.name, str(error))

    def _warn_once(self, kind: str, warning: str) -> None:
        if kind not in self._warned_of:
            self._warned_of.add(kind)
            self._emit(Warned(warning))

    async def _attempt(
        self,
        messages: list[Message],
        sampling: Sampling,
        whole: bool,
        last_resort: bool,
        shadow: bool = False,
    ) -> StartedReply:
        stream = self._stream(messages, sampling, last_resort, made := Generation(), shadow)
        return StartedReply([item async for item in stream] if whole else [await anext(stream)], stream, made)

    async def _stream(
        self, messages: list[Message], sampling: Sampling, last_resort: bool, made: Generation, shadow: bool
    ) -> AsyncGenerator[Item, None]:
        asked = [messages, {**sampling.extra, **sampling.form.fields}]
        prompt_bytes = len(json.dumps(asked)) if self.settings.max_cost_usd else 0
        async with self._slots.for_shadow() if shadow else self._slots.for_client():
            self._refuse_while_resting(last_resort)  # It may have failed while this request waited.
            # Even a cancelled call costs money, so a shadow call leaves enough for a client's like it.
            if shadow and not self._budget.has_room(prompt_bytes, sampling.max_tokens, requests=2):
                raise BudgetError("what is left is kept for clients.")
            budget = self._budget.holding(prompt_bytes, sampling.max_tokens)
            async with (
                budget as charge,
                nullcontext() if shadow else self._in_flight(),
                aclosing(self.backend.stream(messages, sampling)) as items,
            ):
                counted = 0
                charge(Usage(prompt_bytes, min(_TOKENS_TO_STOP, sampling.max_tokens)))
                made.start()
                async for item in items:
                    made.add(item)
                    counted += self._count(item, counted)
                    # Kept up to date, since the client may leave at any point.
                    so_far = Usage(prompt_bytes, min(counted + _TOKENS_TO_STOP, sampling.max_tokens))
                    charge(item.usage if isinstance(item, Finish) else so_far)
                    yield item

    @asynccontextmanager
    async def _in_flight(self) -> AsyncIterator[None]:
        started = time.monotonic()
        self._traffic.in_flight += 1
        try:
            yield
        except TransientError:
            if time.monotonic() - started > _SLOW_FAILURE_S:
                self._resting_until = time.monotonic() + _REST_S
            raise
        finally:
            self._traffic.in_flight -= 1

    def _count(self, item: Item, counted: int) -> int:
        """An API's chunk counts as one token, until its usage says how many there were."""
        if isinstance(item, Finish):
            self._finished(item)
            tokens = max(item.usage.completion_tokens - counted, 0)
        else:
            tokens = 1 if item.tokens is None else item.tokens
        self._traffic.tokens += tokens
        return tokens

    def _finished(self, finish: Finish) -> None:
        self._meter.used(self.name, finish.usage, self.settings.billed_price)
        if self._traffic.cost_usd and self.settings.cost_is_upper_bound(finish.usage.reused_tokens or 0):
            self._traffic.cost_is_upper_bound = True
        if finish.warning:
            self._warn_once("server", f"{self.name}: {finish.warning}")
        if self._traffic.down is not None:
            self._traffic.down, self._resting_until = None, 0.0
            self._emit(Warned(f"the {self.name} answers again."))


def relayed(delta: Delta) -> dict[str, Any]:
    """What an API sent beside the text, and a client is to get as it came."""
    return {name: value for fields in beside_text(delta)[2] for name, value in fields.items() if value}
