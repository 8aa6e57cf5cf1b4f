"""One request at the ASGI app itself, where a second answer or a held event loop can be seen."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager

import pytest

from console.gateway import event_writer, exchange
from console.gateway.chat import Chat
from console.gateway.live import Gateway
from console.operations.serve import gateway_task
from console.planning.policies import read_policy
from tests.support.server import chunk, reply


@asynccontextmanager
async def gateway_of(workspace, edge):
    document = workspace.write(edge=edge.side(max_retries=0), serve={"record": "record.jsonl"}).document()
    task = gateway_task(document, read_policy(document), "127.0.0.1", 0, None, workspace.db)
    gateway = Gateway(task, lambda event: None, lambda jobs: None)
    await gateway.load(task)
    try:
        yield gateway
    finally:
        await gateway.close()


async def ask(gateway, text="Hi", stream=False, stops_reading=False):
    """The statuses that were sent, and the body."""
    sent, arriving = [], asyncio.Queue()
    body = json.dumps({"messages": [{"role": "user", "content": text}], "stream": stream})
    arriving.put_nowait({"type": "http.request", "body": body.encode()})

    async def send(message):
        if stops_reading and "body" in message:
            await asyncio.Future()
        sent.append(message)

    await gateway(
        {"type": "http", "method": "POST", "path": "/v1/chat/completions", "headers": []}, arriving.get, send
    )
    return [one["status"] for one in sent if "status" in one], b"".join(one.get("body", b"") for one in sent)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("fault", ["the gateway stops", "the record fails"])
async def test_nothing_follows_a_whole_reply(workspace, serve, monkeypatch, stream, fault):
    async def masking(line, detector):
        if fault == "the record fails":
            raise MemoryError
        asking.cancel()
        return line

    monkeypatch.setattr(exchange, "without_private_text", masking)
    async with gateway_of(workspace, serve(lambda body: reply("Yes."))) as gateway:
        statuses, body = await (asking := asyncio.create_task(ask(gateway, stream=stream)))
    assert statuses == [200] and b"Yes." in body and b"error" not in body
    assert (gateway.meter.status.sides["edge"].served, gateway.meter.status.failed) == (1, 0)


async def test_a_reply_that_breaks_off_for_a_client_that_no_longer_reads_ends_quietly(
    workspace, serve, monkeypatch
):
    monkeypatch.setattr(event_writer, "CLIENT_TIMEOUT_S", 0)
    async with gateway_of(workspace, serve(lambda body: [chunk("Half")])) as gateway:
        assert await ask(gateway, stream=True, stops_reading=True) == ([200], b"")
    assert gateway.meter.open_requests == gateway.meter.status.sides["edge"].in_flight == 0


async def test_only_a_large_body_is_read_on_another_thread(workspace, serve, monkeypatch):
    read, on_the_loop = Chat.read, []

    def noted(body):
        on_the_loop.append(threading.current_thread() is threading.main_thread())
        return read(body)

    monkeypatch.setattr(Chat, "read", noted)
    async with gateway_of(workspace, serve(lambda body: reply("Yes."))) as gateway:
        for size in (2000, 200_000):
            assert (await ask(gateway, "a" * size))[0] == [200]
    assert on_the_loop == [True, False]
