"""The simulated link, on a clock that the test owns."""

import asyncio
import selectors
import time
from dataclasses import replace
from itertools import pairwise

import pytest

from console.backends.split.network import CHUNK_BYTES, SimulatedLink
from console.config.link import NetworkSettings
from console.drafting import NO_DRAFT, Verdict
from console.errors import TransientError
from console.records import Delta, Finish, Sampling, Usage
from tests.support.models import user

TOKENS, TOKEN_S = 20, 0.01


class Cloud:
    def __init__(self, breaks=False):
        self._breaks, self.closed = breaks, False

    async def stream(self, messages, sampling):
        try:
            for left in reversed(range(TOKENS)):
                await asyncio.sleep(TOKEN_S)
                verdict = sampling.next_draft and Verdict((1,), TOKEN_S, last=not left)
                yield Delta("a", 1, verdict=verdict)
                if verdict and left:
                    await sampling.next_draft()
            if not self._breaks:
                yield Finish("stop", Usage(1, TOKENS))
        finally:
            self.closed = True


@pytest.fixture
def arrivals(monkeypatch):
    """When each item of a reply arrives. No time passes but that which the event loop waits for."""
    now = [0.0]

    class Skipping(selectors.DefaultSelector):
        def select(self, timeout=None):
            now[0] += timeout or 0.0
            return super().select(0)

    async def ask(cloud, network, drafts):
        outbox, times = asyncio.Queue(), []
        sampling = replace(Sampling(TOKENS), next_draft=outbox.get if drafts else None)
        async for _ in SimulatedLink(cloud, NetworkSettings(**network)).stream(user("?"), sampling):
            times.append(now[0])
            outbox.put_nowait(NO_DRAFT)
        return times

    def run(cloud=None, drafts=False, **network):
        now[0] = 0.0
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: now[0])
            with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(Skipping())) as runner:
                return runner.run(ask(cloud or Cloud(), network, drafts))

    return run


def test_streaming_pays_the_round_trip_once_and_drafts_pay_it_each_round(arrivals):
    streamed, drafted = arrivals(rtt_ms=100), arrivals(drafts=True, rtt_ms=100)
    assert [streamed[0], drafted[0]] == pytest.approx([0.1 + TOKEN_S] * 2)
    assert streamed[-1] == pytest.approx(0.1 + TOKENS * TOKEN_S)
    assert drafted[-1] == pytest.approx(TOKENS * (0.1 + TOKEN_S))


def test_jitter_varies_each_trip_within_its_bound(arrivals):
    times = arrivals(drafts=True, rtt_ms=100, jitter_ms=40)[:TOKENS]
    trips = [later - earlier - TOKEN_S for earlier, later in pairwise(times)]
    assert 0.06 <= min(trips) < 0.09 and 0.11 < max(trips) <= 0.14


def test_a_narrow_link_is_slower_each_way(arrivals):
    chunk_s = 8 * (CHUNK_BYTES + 1) / 10_000
    assert arrivals(downlink_mbps=0.01)[TOKENS - 1] == pytest.approx(TOKEN_S + TOKENS * chunk_s)
    request_bytes = len('[[{"role":"user","content":"?"}],{}]')
    assert arrivals(uplink_mbps=0.001)[0] == pytest.approx(TOKEN_S + 8 * request_bytes / 1000)


def test_a_reply_that_breaks_off_is_an_error(arrivals):
    with pytest.raises(TransientError):
        arrivals(cloud := Cloud(breaks=True), rtt_ms=10)
    assert cloud.closed
