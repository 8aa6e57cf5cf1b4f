"""Routes a request with a benchmark's own routers, and finds a stand-in when a side is down."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from console.backends.measure import logprobs_of
from console.config.job import Job, Logprobs
from console.gateway.chat import Chat, HttpError
from console.gateway.side import Begun, DownError, ServedSide, relayed
from console.records import Delta, EdgeReply, Finish, Side
from console.routers.create import logprobs_for, reads_of

Scorer = Callable[[str, EdgeReply | None], Awaitable[float]]
"""From the question, and the edge's reply for a router that reads it."""


@dataclass
class Passage:
    """How far one request has come. It is filled in as it goes, so that an error can say it too."""

    route: Side | None = None
    score: float | None = None
    fallback: str | None = None
    """Why the side that answers is not the router's choice."""


class Dispatcher:
    def __init__(self, job: Job, sides: dict[Side, ServedSide], score: Scorer, cloud_fallback: bool) -> None:
        self.sides = sides
        self._router, self._score = job.router, score
        self._edge_first = reads_of(job.router) == "answer"
        self._logprobs = logprobs_for(job, "edge") == Logprobs.REQUIRED
        self._stand_ins = {"cloud": sides.get("edge"), "edge": sides.get("cloud") if cloud_fallback else None}

    async def begin(self, chat: Chat, passage: Passage) -> Begun:
        drafted = None
        try:
            if self._edge_first:
                passage.route = "edge"
                drafted = await self.sides["edge"].begin(
                    chat, True, not self._stand_ins["edge"], self._logprobs
                )
            if drafted and _calls_a_tool(drafted):
                return drafted  # No router has measured those, and the edge keeps what is in doubt.
            passage.score = await self._score(chat.question, self._reply(drafted) if drafted else None)
            passage.route = self._router.route(passage.score)
            if drafted and passage.route == "edge":
                return drafted
            return await self.sides[passage.route].begin(
                chat, not chat.stream, not self._stand_ins[passage.route]
            )
        except DownError as outage:
            return await self._stand_in(chat, passage, outage, drafted)

    async def _stand_in(
        self, chat: Chat, passage: Passage, outage: DownError, drafted: Begun | None
    ) -> Begun:
        assert passage.route
        if (other := self._stand_ins[passage.route]) is None:
            raise outage
        try:
            begun = drafted or await other.begin(chat, not chat.stream, last_resort=True)
        except HttpError as error:
            raise DownError(
                passage.route, f"{outage.reason} The {other.name} cannot stand in. {error}"
            ) from None
        passage.route, passage.fallback = other.name, str(outage)
        return begun

    def _reply(self, drafted: Begun) -> EdgeReply:
        deltas, finish = [item for item in drafted.so_far if isinstance(item, Delta)], drafted.so_far[-1]
        assert isinstance(finish, Finish)
        logprobs = logprobs_of(deltas, finish)
        if self._logprobs and logprobs is None:
            message = f"The edge gives no log-probabilities, and the {self._router.name} router reads them."
            raise HttpError(502, message, "no_logprobs")
        return EdgeReply("".join(delta.text for delta in deltas), finish.reason != "stop", logprobs)


def _calls_a_tool(drafted: Begun) -> bool:
    return any(isinstance(item, Delta) and relayed(item).get("tool_calls") for item in drafted.so_far)
