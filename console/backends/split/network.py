"""A simulated link in front of a cloud. Plain streaming and drafts go through the very same delays."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from console.backends.base import Backend, OnPhase, Ready
from console.config.link import NetworkSettings
from console.drafting import DraftTree, NextDraft, wire_bytes
from console.errors import TransientError
from console.peak_memory import PeakMemory
from console.records import Delta, Finish, Message, Sampling

CHUNK_BYTES = 230
"""What a streamed chat chunk holds beside its text."""

Stream = Callable[[list[Message], Sampling], AsyncGenerator[Delta | Finish, None]]
_Arrival = tuple[float, Delta | Finish | Exception]


class SimulatedLink:
    def __init__(self, cloud: Backend, network: NetworkSettings, stream: Stream | None = None) -> None:
        """`stream` asks the cloud, where that is not done in its usual way."""
        self._cloud, self._network, self._stream = cloud, network, stream or cloud.stream
        self._random = random.Random(0)

    async def devices(self) -> frozenset[str]:
        return await self._cloud.devices()

    async def start(self, on_phase: OnPhase) -> Ready:
        return self.labelled(await self._cloud.start(on_phase))

    def labelled(self, ready: Ready) -> Ready:
        hardware = f"{ready.conditions.hardware}, over {self._network.label}"
        return replace(ready, conditions=replace(ready.conditions, hardware=hardware))

    async def stream(
        self, messages: list[Message], sampling: Sampling
    ) -> AsyncGenerator[Delta | Finish, None]:
        """The cloud does not wait for an item to arrive before it makes the next, so a stream pays one trip."""
        on_the_way: asyncio.Queue[_Arrival] = asyncio.Queue()
        sending = asyncio.create_task(self._send_all(messages, sampling, on_the_way))
        try:
            while True:
                due, item = await on_the_way.get()
                await asyncio.sleep(max(due - time.monotonic(), 0))
                if isinstance(item, Exception):
                    raise item
                yield item
                if isinstance(item, Finish):
                    return
        finally:
            sending.cancel()
            await asyncio.wait((sending,))

    async def _send_all(
        self, messages: list[Message], sampling: Sampling, on_the_way: asyncio.Queue[_Arrival]
    ) -> None:
        network, sent_at = self._network, 0.0
        request_bytes = wire_bytes([messages, sampling.form.fields])
        await asyncio.sleep(self._one_way_s() + _transfer_s(request_bytes, network.uplink_mbps))
        next_draft = self._delayed(sampling.next_draft) if sampling.next_draft else None
        delayed = replace(sampling, next_draft=next_draft)
        try:
            async with aclosing(self._stream(messages, delayed)) as items:
                async for item in items:
                    # An item queues behind those before it, and then travels.
                    sent_at = max(sent_at, time.monotonic()) + self._sending_s(item)
                    on_the_way.put_nowait((sent_at + self._one_way_s(), item))
            raise TransientError("the reply broke off before its end.")
        except Exception as error:
            on_the_way.put_nowait((time.monotonic() + self._one_way_s(), error))

    def _sending_s(self, item: Delta | Finish) -> float:
        """Only the verifier knows how large a draft's request was, so that is charged with its verdict."""
        network = self._network
        if isinstance(item, Finish):
            return _transfer_s(CHUNK_BYTES, network.downlink_mbps)
        if (verdict := item.verdict) is None:
            return _transfer_s(CHUNK_BYTES + len(item.text.encode()), network.downlink_mbps)
        up_s = 0.0 if verdict.prompt else _transfer_s(verdict.bytes_up, network.uplink_mbps)
        return up_s + _transfer_s(verdict.bytes_down, network.downlink_mbps)

    def _delayed(self, next_draft: NextDraft) -> NextDraft:
        async def arrived() -> DraftTree:
            draft = await next_draft()
            await asyncio.sleep(self._one_way_s())
            return draft

        return arrived

    def _one_way_s(self) -> float:
        network = self._network
        return (network.rtt_ms + self._random.uniform(-network.jitter_ms, network.jitter_ms)) / 2000

    def peak_memory(self) -> PeakMemory | None:
        return self._cloud.peak_memory()

    async def close(self) -> None:
        await self._cloud.close()


def _transfer_s(size_bytes: int, mbps: float | None) -> float:
    return 8 * size_bytes / (mbps * 1e6) if mbps else 0.0
