"""Puts a sample of the answered requests to the other side too, and records both replies in one line."""

import asyncio
import logging
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from console.gateway.chat import Chat
from console.gateway.completion import ChatCompletion
from console.gateway.dispatch import ServedPolicy
from console.gateway.generation import Generation
from console.gateway.recording import reply_fields
from console.gateway.side import ServedSide, StartedReply
from console.gateway.slots import DroppedError
from console.records import Reason
from console.routing.policy import Decision
from console.telemetry.shadow import Cause, ShadowTraffic
from console.telemetry.traffic import GatewayStatus

log = logging.getLogger(__name__)

Line = dict[str, Any]
_NEVER_SHADOWED: dict[Reason, Cause] = {"fallback": "down", "too-long": "unable", "capability": "unable"}
_CHUNKS_PER_TURN = 16
"""A long reply is put together in parts, so that clients' requests get the event loop in between."""


@dataclass(frozen=True)
class _Answered:
    chat: Chat
    decision: Decision
    reply: StartedReply
    side: ServedSide
    other: ServedSide


class Shadow:
    def __init__(
        self, policy: ServedPolicy, share: float, status: GatewayStatus, record: Callable[[Line], None]
    ) -> None:
        self._policy, self._share, self._record = policy, share, record
        self._traffic = status.shadow = status.shadow or ShadowTraffic()
        self._pairings: set[asyncio.Task[None]] = set()
        self._calls: set[asyncio.Task[StartedReply]] = set()
        self._closed = False

    def takes(self, line: Line, chat: Chat, decision: Decision, reply: StartedReply) -> bool:
        """Whether it will write this line itself, with or without a shadow. It returns at once."""
        # Nothing about the request may bear on the draw, or the pairs would not be a fair sample.
        if random.random() >= self._share:
            return False
        self._traffic.sampled += 1
        assert decision.route
        sides = self._policy.sides
        other = sides["cloud" if decision.route == "edge" else "edge"]
        answered = _Answered(chat, decision, reply, sides[decision.route], other)
        if cause := self._obstacle(decision):
            self._traffic.dropped[cause] += 1
            return False
        self._pairings.add(pairing := asyncio.create_task(self._write(line, answered)))
        pairing.add_done_callback(self._pairings.discard)
        return True

    async def close(self) -> None:
        """Ends the calls that are under way, and waits until their lines are written."""
        self._closed = True
        for call in self._calls:
            if not call.cancelling():
                call.cancel()
        if self._pairings:
            await asyncio.wait(self._pairings)

    def _obstacle(self, decision: Decision) -> Cause | None:
        if decision.private:
            return "private"
        if cause := _NEVER_SHADOWED.get(decision.reason):
            return cause
        # A free, discarded answer is dropped too, or a busy hour would add only the cloud's requests.
        return "busy" if any(side.has_queue for side in self._policy.sides.values()) else None

    async def _write(self, line: Line, answered: _Answered) -> None:
        try:
            line = line | await self._pair_fields(answered)
            self._traffic.paired += 1
            self._traffic.reused += answered.reply.discarded is not None
        except DroppedError as drop:
            self._traffic.dropped[drop.cause] += 1
        except Exception:
            log.exception("a shadow call failed")
            self._traffic.dropped["failed"] += 1
        finally:
            self._record(line)

    async def _pair_fields(self, answered: _Answered) -> Line:
        served, other = answered.reply, answered.other
        second = served.discarded or await self._ask(other, answered.chat)
        completion = ChatCompletion(answered.chat, answered.decision, other.settings)
        for count, item in enumerate(second.so_far, start=1):
            completion.add(item)
            if count % _CHUNKS_PER_TURN == 0:
                await asyncio.sleep(0)
        shadow = {"route": other.name, **reply_fields(completion)}
        if detector := self._policy.routing.detector:
            shadow |= await detector.mask({name: shadow[name] for name in ("reply", "tool_calls")})
        shadow |= {"latency_s": second.made.latency_s, "ttft_s": second.made.ttft_s}
        return {
            "side_latency_s": served.made.latency_s,
            "side_ttft_s": served.made.ttft_s,
            **_model_fields(answered.side, served.made),
            "shadow": shadow | _model_fields(other, second.made),
        }

    async def _ask(self, side: ServedSide, chat: Chat) -> StartedReply:
        if self._closed:
            raise DroppedError("shutdown")
        messages = self._policy.routing.request(chat.as_sent).messages
        logprobs = side.name == "edge" and self._policy.needs_logprobs
        self._calls.add(call := asyncio.create_task(side.shadow(chat, logprobs, messages)))
        await asyncio.wait((call,))
        self._calls.discard(call)
        if call.cancelled():
            raise DroppedError("shutdown" if self._closed else "gave-way")
        reply = call.result()
        if price := side.settings.billed_price:
            self._traffic.cost_usd = (self._traffic.cost_usd or 0.0) + price.cost_of(reply.finish.usage)
        return reply


def _model_fields(side: ServedSide, made: Generation) -> Line:
    """Those that apply. Routers read only the edge's log-probabilities, and JSON cannot hold infinity."""
    fields: Line = {}
    if quantization := getattr(side.settings, "quantization", None):
        fields["quantization"] = quantization
    if side.name == "edge" and made.logprobs is not None and all(map(math.isfinite, made.logprobs)):
        fields["logprobs"] = made.logprobs.tolist()
    return fields
