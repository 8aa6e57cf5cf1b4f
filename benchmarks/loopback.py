"""A minimal OpenAI-compatible server that answers after a fixed delay, cheap enough not to be the bottleneck."""

import asyncio
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

_WORDS = ["The", " answer", " is", " B", "."]
REPLY = "".join(_WORDS)
_CHUNKS = [
    *({"choices": [{"index": 0, "delta": {"content": word}}]} for word in _WORDS),
    {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": len(_WORDS)}},
]
_EVENTS = [f"data: {data}\n\n".encode() for data in (*map(json.dumps, _CHUNKS), "[DONE]")]
_RESPONSE = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    + b"".join(b"%x\r\n%s\r\n" % (len(event), event) for event in (*_EVENTS, b""))
)


async def _converse(delay_s: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            await asyncio.sleep(delay_s)
            writer.write(_RESPONSE)
    writer.close()


async def _serve(delay_s: float) -> None:
    server = await asyncio.start_server(partial(_converse, delay_s), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


@contextmanager
def loopback_server(delay_s: float) -> Iterator[str]:
    """Its base URL. It runs in a process of its own, which ends when its stdin closes."""
    command = [sys.executable, "-m", "benchmarks.loopback", str(delay_s)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1])))
