"""Lets the routing policy ask the gateway's sides, which stream their replies and may be down."""

from dataclasses import dataclass, replace

from console.backends.measure import logprobs_of
from console.config.job import Job, Logprobs
from console.config.serve import ServeSettings
from console.conversation import ReplyForm
from console.gateway.chat import Chat, HttpError
from console.gateway.side import DownError, ServedSide, StartedReply, relayed
from console.records import Delta, EdgeReply, Side
from console.routers.create import logprobs_for
from console.routing.policy import Decision, Request, RoutingPolicy, Scorer
from console.routing.sessions import Sessions


class ServedPolicy:
    def __init__(
        self,
        job: Job,
        sides: dict[Side, ServedSide],
        score: Scorer,
        settings: ServeSettings,
        sessions: Sessions | None = None,
    ) -> None:
        fallbacks: dict[Side, Side] = {"cloud": "edge"} if "edge" in sides else {}
        if settings.cloud_fallback and "cloud" in sides:
            fallbacks["edge"] = "cloud"
        self.job, self.sides = job, sides
        self.routing = RoutingPolicy(job, score, fallbacks, settings.apply_template, sessions)
        self.needs_logprobs = logprobs_for(job, "edge") == Logprobs.REQUIRED
        # A cloud that is here only for shadow calls has no place for a client.
        served = (one for side, one in sides.items() if side == "edge" or self.routing.sends_long_prompts_on)
        self.places = sum(one.settings.most_in_flight for one in served)

    async def begin(
        self, chat: Chat, decision: Decision, session: str | None = None, private: bool = False
    ) -> StartedReply:
        """`private` is the client's own word for it. Without that, the rules decide."""
        fields = chat.other_fields
        form = ReplyForm.of(fields if isinstance(fields.get("tools"), list) else fields | {"tools": None})
        unread = {name: value for name, value in fields.items() if name not in form.fields} | {
            "stop": chat.stop
        }
        request = replace(
            self.routing.request(chat.as_sent, form),
            other_fields=unread,
            session=session,
            private=private or None,
        )
        sides = _ChatSides(self, chat, request)
        reply = await self.routing.answer(request, sides, decision)
        return replace(reply, discarded=sides.read) if sides.read and decision.route == "cloud" else reply


@dataclass
class _ChatSides:
    policy: ServedPolicy
    chat: Chat
    request: Request
    outage: DownError | None = None
    read: StartedReply | None = None
    """The edge's answer, once the router has been given it."""

    async def ask(self, side: Side, whole: bool, last_resort: bool) -> StartedReply:
        if side not in self.policy.sides:
            raise HttpError(400, f"This policy has no {side}.", f"no_{side}")
        if self.chat.has_drafts and side not in self.policy.job.router.sides:
            # An outage keeps its own status, by which the client knows to try again.
            raise self.outage or HttpError(
                400, f"Drafts are for one model, so the {side} cannot take them.", "cannot_verify"
            )
        logprobs, whole = whole and self.policy.needs_logprobs, whole or not self.chat.stream
        try:
            return await self.policy.sides[side].begin(
                self.chat, whole, last_resort, logprobs, self.request.messages
            )
        except HttpError as error:
            if first := self.outage:
                raise DownError(first.side, f"{first.reason} The {side} cannot stand in. {error}") from None
            self.outage = error if isinstance(error, DownError) else None
            raise

    def edge_reply(self, reply: StartedReply) -> EdgeReply | None:
        self.read = reply
        deltas, finish = [item for item in reply.so_far if isinstance(item, Delta)], reply.finish
        if finish.tool_calls or any(relayed(delta).get("tool_calls") for delta in deltas):
            return None
        logprobs = logprobs_of(deltas, finish)
        if self.policy.needs_logprobs and logprobs is None:
            router = self.policy.job.router.name
            message = f"The edge gives no log-probabilities, and the {router} router reads them."
            raise HttpError(502, message, "no_logprobs")
        return EdgeReply("".join(delta.text for delta in deltas), finish.reason != "stop", logprobs)
