"""The load test's client: it sends one streamed request to the gateway and times the reply."""

import asyncio
import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Self, cast

import aiohttp
from pydantic import TypeAdapter

from console.analysis.load_steps import SentRequest
from console.config.rules import NO_RULES, RuleSettings
from console.errors import OperatorError
from console.keys import digest
from console.privacy.create import detector_for
from console.records import Question, Reason, Side
from console.telemetry.traffic import GatewayStatus
from console.text import one_line

_STATUS = TypeAdapter(GatewayStatus)
_STATUS_TIMEOUT_S = 30.0
# The gateway closes a connection after five idle seconds. A request sent on it just then would be lost.
_KEEP_ALIVE_S = 2.0
_OPEN_FILES = 10_240
_EVENT_END = b"\n\n"


def request_body(question: Question) -> bytes:
    """The prompt of a run, with its template, worked examples, earlier turns, tools and response format."""
    fields = {"messages": question.messages, **question.conversation.form.fields}
    return json.dumps(fields | {"stream": True, "stream_options": {"include_usage": True}}).encode()


@dataclass(frozen=True)
class Outgoing:
    body: bytes
    headers: dict[str, str]
    after: asyncio.Event | None = None
    """The `routed` of the turn that it has to follow."""
    routed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the gateway knows where its conversation stands, or once it has failed or been given up."""


def in_laps(questions: list[Question], in_turns: bool) -> Iterator[Outgoing]:
    """Without end. In each lap, a session is a new conversation."""
    for lap in count():
        latest: dict[str, asyncio.Event] = {}
        for question in questions:
            headers = {"x-cloudedge-private": "true"} if question.private else {}
            if session := question.session:
                # A digest, since any text can be a name, and a header cannot carry any text.
                headers["x-cloudedge-session"] = digest([lap, session])
            outgoing = Outgoing(request_body(question), headers, latest.get(session or ""))
            if session and in_turns:
                latest[session] = outgoing.routed
            yield outgoing


class GatewayClient:
    def __init__(self, url: str, token: str, rules: RuleSettings = NO_RULES) -> None:
        self._url, self._detector = url, detector_for(rules)
        self.requests = self.cut_off = 0
        self.tokens_estimated = False
        _allow_many_connections()
        self._session = aiohttp.ClientSession(
            # With a limit, requests would wait here, and the gateway would never see the rate.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
            headers={"authorization": f"Bearer {token}", "content-type": "application/json"},
            timeout=aiohttp.ClientTimeout(),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def status(self) -> GatewayStatus:
        url = f"{self._url.removesuffix('/v1')}/status"
        try:
            async with asyncio.timeout(_STATUS_TIMEOUT_S), self._session.get(url) as response:
                return _STATUS.validate_json(await response.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            raise OperatorError("the gateway stopped answering.") from error

    async def send(self, outgoing: Outgoing, request: SentRequest, due: float) -> None:
        """Fills in the request, which stays unfinished if this is cancelled. `due` is its planned start."""
        request.late_s = max(time.perf_counter() - due, 0.0)
        self.requests += 1
        try:
            if outgoing.after and not outgoing.after.is_set():
                request.waited_its_turn = True
                await outgoing.after.wait()
            url = f"{self._url}/chat/completions"
            async with self._session.post(url, data=outgoing.body, headers=outgoing.headers) as response:
                outgoing.routed.set()
                request.reason = cast(Reason | None, response.headers.get("x-cloudedge-reason"))
                request.side = cast(Side | None, response.headers.get("x-cloudedge-route"))
                if response.status == 200:
                    await self._read_stream(response, request, due)
                else:
                    request.error = self._error_in(await response.read())
                    request.fault = "429" if response.status == 429 else "error"
        except aiohttp.ClientError as error:
            request.fault, request.error = "error", f"The connection to the gateway failed: {error}"
        finally:
            outgoing.routed.set()
            request.latency_s = time.perf_counter() - due
            broke_off = request.fault == "error" and request.ttft_s is not None
            self.cut_off += broke_off or request.fault == "unfinished"

    async def _read_stream(self, response: aiohttp.ClientResponse, request: SentRequest, due: float) -> None:
        """Only the first events and the last are parsed, so that the sender stays light."""
        pending, last = b"", [b"", b""]
        async for data in response.content.iter_any():
            *events, pending = (pending + data).split(_EVENT_END)
            events = [event.removeprefix(b"data: ") for event in events]
            if request.ttft_s is None and any(map(_has_output, events)):
                request.ttft_s = time.perf_counter() - due
            last = [*last, *events][-2:]
        if last[-1] != b"[DONE]":
            request.fault, request.error = "error", self._error_in(last[-1])
            return
        self.tokens_estimated |= bool(json.loads(last[0])["usage"].get("estimated"))
        request.fault = "fallback" if "x-cloudedge-fallback" in response.headers else None

    def _error_in(self, body: bytes) -> str:
        """A server's words may quote the request, and a step's first error is shown in the report."""
        try:
            message = json.loads(body)["error"]["message"]
        except (ValueError, LookupError):
            return "The reply broke off."
        return one_line(self._detector.masked(message) if self._detector else message, 400)


def _has_output(event: bytes) -> bool:
    """Text, reasoning or a tool call. The gateway's first chunk names only the role."""
    choices = json.loads(event).get("choices", ()) if event != b"[DONE]" else ()
    return any(value for choice in choices for name, value in choice["delta"].items() if name != "role")


def _allow_many_connections() -> None:
    """Some systems start a process with room for only 256 open files."""
    if sys.platform != "win32":
        import resource

        now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else most
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(now, wanted), most))
