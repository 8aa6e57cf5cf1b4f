"""Every event reaches the client once and in order, however slowly it reads and however the reply ends."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import ClientDisconnect

from console.gateway import event_writer
from console.gateway.event_writer import EventWriter


class Client:
    """As in uvicorn, a write waits for room before any of it is sent."""

    def __init__(self, reading=True, turns_per_write=0):
        self.writes, self.reading, self._turns = [], asyncio.Event(), turns_per_write
        if reading:
            self.reading.set()

    async def send(self, message):
        await self.reading.wait()
        await turns(self._turns)
        self.writes.append((message["body"].decode(), message["more_body"]))

    @property
    def text(self):
        return "".join(text for text, _ in self.writes)

    @property
    def ended_once(self):
        return [more for _, more in self.writes] == [True] * (len(self.writes) - 1) + [False]


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def endless_reply(writer, added):
    while True:
        added.append(f"{len(added)} ")
        await writer.add(added[-1])


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(0, 3)), max_size=6), st.integers(0, 5))
def test_no_event_is_lost_or_reordered_at_any_pace(bursts, turns_per_write):
    async def stream():
        client, added = Client(turns_per_write=turns_per_write), []
        writer = EventWriter(client.send)
        for size, pause in bursts:
            for _ in range(size):
                added.append(f"{len(added)} ")
                await writer.add(added[-1])
            await turns(pause)
        await writer.end("end")
        assert client.text == "".join(added) + "end" and client.ended_once

    asyncio.run(stream())


async def test_events_that_are_ready_together_share_a_write_and_none_waits_for_the_next():
    writer = EventWriter((client := Client()).send)
    for burst in ("abc", "d"):
        for event in burst:
            await writer.add(event)
        await turns(1)
        assert client.writes[-1] == (burst, True)


async def test_a_reply_waits_for_a_slow_client_and_an_error_follows_all_of_it():
    client, added = Client(reading=False), []
    reply = asyncio.create_task(endless_reply(writer := EventWriter(client.send), added))
    await turns(10)
    assert 0 < len(added) < 1000
    reply.cancel()  # As when the gateway stops.
    await asyncio.wait((reply,))
    client.reading.set()
    await writer.end("error")
    assert client.text == "".join(added) + "error" and client.ended_once


async def test_a_client_that_has_stopped_reading_counts_as_gone(monkeypatch):
    monkeypatch.setattr(event_writer, "CLIENT_TIMEOUT_S", 0)
    with pytest.raises(ClientDisconnect):
        await endless_reply(EventWriter(Client(reading=False).send), [])


async def test_nothing_is_written_once_the_reply_is_abandoned():
    writer = EventWriter((client := Client(reading=False)).send)
    await writer.add("a")
    await turns(1)
    writer.abandon()
    client.reading.set()
    await turns(3)
    assert not client.writes
