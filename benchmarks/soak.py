"""Sends a gateway with every rule on a long mix of requests, while its sides fail and its clients leave.

python -m benchmarks.soak [REQUESTS]

It exits with 1 if a request was lost or answered twice, or if private text reached the cloud or the record.
"""

import asyncio
import json
import random
import re
import signal
import sys
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, suppress
from itertools import count
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from benchmarks.gateway import gateway, mmlu_questions, write_policy

CLIENTS = 32
FAULT_SHARE, LEAVING_SHARE, PRIVATE_SHARE = 0.1, 0.05, 0.08
EDGE_CONTEXT_BYTES = 20_000
SECRETS = ("4111 1111 1111 1111", "ada@example.org", "GB82 WEST 1234 5698 7654 32", "ACME-123456")
WITNESS = "okapi"
"""It is in every request of a conversation from its first private turn on, and in no other."""
TOOL = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}


def event(delta: dict, finish: str | None = None) -> bytes:
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


class Upstream:
    """It answers each request with that request's own tag, or fails in one of four ways."""

    def __init__(self, name: str) -> None:
        self.name, self.counts, self._draws = name, Counter(), random.Random(name)

    async def start(self, stack: AsyncExitStack) -> str:
        app = web.Application(client_max_size=10**7)
        app.router.add_post("/v1/chat/completions", self._answer)
        await (runner := web.AppRunner(app, access_log=None, handler_cancellation=True)).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}/v1"

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        body = await request.text()
        faults = ("503", "429", "breaks off", "garbage")
        fault = self._draws.choice(faults) if self._draws.random() < FAULT_SHARE else None
        self.counts.update(requests=1, faults=bool(fault), private=WITNESS in body)
        if fault in ("503", "429"):
            return web.json_response({"error": {"message": body[-200:]}}, status=int(fault))
        if self.name == "edge" and len(body) > EDGE_CONTEXT_BYTES:
            return web.json_response({"error": {"message": "context length exceeded"}}, status=400)
        if self.name == "edge" and "response_format" in body:
            return web.json_response({"error": {"message": "response_format is not supported"}}, status=400)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(event({"content": "reply "}))
            await asyncio.sleep(self._draws.uniform(0, 0.02))
            if fault != "breaks off":
                tag = re.findall(r"tag\d+x", body)[-1]
                await response.write(b"data: {{{\n\n" if fault else event({"content": tag}, "stop"))
        return response


class Clients:
    def __init__(self, url: str, questions: list[str], total: int) -> None:
        self.url, self._questions, self._total, self._tags = url, questions, total, count()
        self.endings: dict[str, str] = {}
        self.reasons = Counter()

    async def converse(self, http: aiohttp.ClientSession, draws: random.Random) -> None:
        """One conversation after another, of one to five requests each."""
        while True:
            messages, witness = [], ""
            headers = {"x-cloudedge-session": str(draws.random())} if draws.random() < 0.5 else {}
            for _ in range(draws.randint(1, 5)):
                if (number := next(self._tags)) >= self._total:
                    return
                tag, text = (
                    f"tag{number}x",
                    draws.choice(self._questions) * draws.choices((1, 100), (49, 1))[0],
                )
                if draws.random() < PRIVATE_SHARE:
                    witness, text = WITNESS, f"{text} {draws.choice(SECRETS)}"
                if witness and headers and draws.random() < 0.5:
                    messages = []  # Now only its session says that it is private.
                messages += self._next_turn(draws, bool(messages), f"{text} {witness} {tag}")
                self.endings[tag] = await self._send(http, draws, headers, messages, tag)

    def _next_turn(self, draws: random.Random, follows: bool, text: str) -> list[dict]:
        if follows and draws.random() < 0.3:
            result = {"role": "tool", "tool_call_id": CALL["id"], "content": text}
            return [{"role": "assistant", "content": None, "tool_calls": [CALL]}, result]
        return [{"role": "assistant", "content": "Go on."}] * follows + [{"role": "user", "content": text}]

    async def _send(
        self, http: aiohttp.ClientSession, draws: random.Random, headers: dict, messages: list[dict], tag: str
    ) -> str:
        route, body = "chat/completions", {"messages": messages}
        if any(one["role"] == "tool" for one in messages):
            body["tools"] = [TOOL]
        elif draws.random() < 0.05:
            body["response_format"] = {"type": "json_object"}
        elif draws.random() < 0.3:
            route, body = "responses", {"input": messages}
        body |= {"model": "any", "stream": draws.random() < 0.5}
        patience_s = draws.uniform(0, 0.1) if draws.random() < LEAVING_SHARE else None
        try:
            async with (
                asyncio.timeout(patience_s),
                http.post(f"{self.url}/{route}", json=body, headers=headers) as got,
            ):
                self.reasons[got.headers.get("x-cloudedge-reason")] += 1
                return ending_of(got.status, await got.text(), body["stream"], tag)
        except TimeoutError:
            return "left" if patience_s is not None else "BAD: no answer"
        except aiohttp.ClientError as error:
            return f"BAD: {type(error).__name__}"


def ending_of(status: int, text: str, streamed: bool, tag: str) -> str:
    if status != 200:
        return f"error {status}" if status != 500 and json.loads(text)["error"]["message"] else "BAD: 500"
    wholes = text.count("data: [DONE]") + text.count("event: response.completed") if streamed else 1
    if not wholes:
        return "error in the stream" if '"error"' in text.rstrip().rpartition("\n\n")[2] else "BAD: no ending"
    return "answered" if wholes == 1 and set(re.findall(r"tag\d+x", text)) == {tag} else "BAD: wrong reply"


async def watch(command: psutil.Process, clients: Clients, total: int) -> None:
    """Prints the gateway's memory at each tenth of the way, and has it reload its policy."""
    for tenth in range(1, 11):
        while len(clients.endings) < total * tenth // 10:
            await asyncio.sleep(0.1)
        held = sum(one.memory_info().rss for one in (command, *command.children(recursive=True)))
        print(f"after {len(clients.endings):>7,} requests: {held / 1e6:.1f} MB", flush=True)
        if tenth < 10:
            command.send_signal(signal.SIGHUP)


async def soak(folder: Path, questions: list[str], total: int) -> tuple[Clients, Upstream, Upstream]:
    edge, cloud = Upstream("edge"), Upstream("cloud")
    async with AsyncExitStack() as stack:
        serving = gateway(folder, await edge.start(stack), await cloud.start(stack), every_rule=True)
        url, pid = stack.enter_context(serving)
        clients, http = (
            Clients(url, questions, total),
            await stack.enter_async_context(aiohttp.ClientSession()),
        )
        talking = [clients.converse(http, random.Random(seed)) for seed in range(CLIENTS)]
        await asyncio.gather(watch(psutil.Process(pid), clients, total), *talking)
        await asyncio.sleep(1)
        async with http.get(f"{url.removesuffix('/v1')}/status") as got:
            status = await got.json()
        if status["waiting"] or any(side["in_flight"] for side in status["sides"].values()):
            clients.endings["the gateway"] = "BAD: a request is still open"
    return clients, edge, cloud


def main(total: int) -> bool:
    with tempfile.TemporaryDirectory() as name:
        write_policy(folder := Path(name))
        clients, edge, cloud = asyncio.run(soak(folder, mmlu_questions(), total))
        record = (folder / "record.jsonl").read_text()
        logs = "".join(file.read_text() for file in folder.glob("*-logs/*.log"))
    lines = [json.loads(line) for line in record.splitlines()]
    recorded = Counter(line["reply"].removeprefix("reply ") for line in lines)
    answered = [tag for tag, ending in clients.endings.items() if ending == "answered"]
    print("endings:", dict(Counter(clients.endings.values())), "\nreasons:", dict(clients.reasons))
    print("edge:", dict(edge.counts), "\ncloud:", dict(cloud.counts))
    print(f"record: {len(lines):,} lines, {sum('shadow' in line for line in lines):,} with a shadow reply")
    checks = {
        "each request had one ending": not any(one.startswith("BAD") for one in clients.endings.values()),
        "each answer is in the record once": all(recorded[tag] == 1 for tag in answered),
        "no private request reached the cloud": edge.counts["private"] > 0 == cloud.counts["private"],
        "no private text was kept": not any(secret in record or secret in logs for secret in SECRETS),
        "the log has no traceback": "Traceback" not in logs,
    }
    for check, holds in checks.items():
        print(f"{'yes' if holds else 'NO ':<4}{check}")
    return all(checks.values())


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 20_000))
