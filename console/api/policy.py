"""Routes requests inside the caller's own program, with no gateway."""

import asyncio
import math
import os
import threading
import weakref
from array import array
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Self, TypeVar

from console.api.arguments import File, Overrides, input_errors, listed, log, one_of, path_of, read_job
from console.config.document import JobDocument, Override
from console.config.editing import written_values
from console.config.job import Logprobs
from console.config.resolve import RunSpec
from console.config.routers import SpeculativeSettings
from console.conversation import ReplyForm
from console.errors import BeyondModelError, CapabilityError, InputError, PromptTooLongError
from console.events import Event, Warned
from console.launch.probe import Prober
from console.planning.checks import router_obstacle
from console.planning.policies import policy_cautions, read_policy
from console.records import ROLES, SIDES, EdgeReply, Message, Side
from console.routers.create import logprobs_for
from console.routing.policy import ONLY_THE_EDGE, Decision, RoutingPolicy
from console.routing.scoring import start_scorer
from console.routing.sessions import Sessions

Value = TypeVar("Value")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_TOO_LONG = "the prompt is too long for the edge"
_LACKING = "the edge cannot serve this request"
_NO_CLOUD = "and this policy sends no text to the cloud. Describe a cloud, and set serve.cloud_fallback."


@dataclass(frozen=True)
class Route:
    side: Side
    score: float | None
    """None if a rule decided first, or if the router reads the edge's answer and had no text to read."""
    reason: str
    """Why the request goes to that side: `score`, `private`, `session`, `capability` or `too-long`."""
    messages: list[Message]
    """What to send that side so that it answers as was measured, with the policy's template and system prompt."""


@dataclass(frozen=True)
class _CallersSides:
    """The caller asks the models itself, so a reply is only the name of its side."""

    read_reply: Callable[[], EdgeReply | None]
    refusal: BeyondModelError | None
    """The edge's, if the caller has met one."""

    async def ask(self, side: Side, whole: bool, last_resort: bool) -> Side:
        if side == "edge" and self.refusal:
            raise self.refusal
        return side

    def edge_reply(self, reply: Side) -> EdgeReply | None:
        return self.read_reply()


class Policy:
    """Routes requests in this process, with the gateway's own routing code. Threads may share one."""

    def __init__(self, spec: RunSpec, described: Sequence[Side] = SIDES) -> None:
        """Use `Policy.load`."""
        self._sides = {side: one for side, one in spec.described_sides.items() if side in described}
        self._job = replace(spec.job, sides={s: one for s, one in spec.job.sides.items() if s in described})
        self.warnings = policy_cautions(replace(spec, job=self._job))
        if isinstance(spec.job.router, SpeculativeSettings):
            self.warnings.append(
                "a Policy only chooses a side, so under the speculative router it names the cloud and nothing is "
                "drafted. To draft, serve the job and ask the gateway."
            )
        # The routing code is asynchronous. A loop of its own lets `route` be called with or without one running.
        self._loop, stack, self._pid = asyncio.new_event_loop(), AsyncExitStack(), os.getpid()
        threading.Thread(target=_run_loop, args=(self._loop, stack), name="policy", daemon=True).start()
        self._finalizer = weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop)
        for warning in self.warnings:
            log.warning(warning)
        scorer = self._wait(start_scorer(spec.job, _log_warning, stack))
        may_fall_back = spec.serve.cloud_fallback and "cloud" in self._sides
        fallbacks: dict[Side, Side] = {"edge": "cloud"} if may_fall_back else {}
        sessions = Sessions(spec.serve.max_sessions, spec.serve.session_idle_s)
        self._routing = RoutingPolicy(spec.job, scorer, fallbacks, spec.serve.apply_template, sessions)

    @classmethod
    @input_errors()
    def load(cls, path: File, *, overrides: Overrides = None) -> Self:
        """It needs neither the policy's dataset nor its models or keys. A bert router loads its classifier."""
        document = read_job(path, overrides)
        # A policy that was tuned from a table has only a router.
        described = [side for side in SIDES if written_values(document, side) != [None]]
        unused = {"backend": "huggingface", "model": "unused"}
        absent = [Override(side, unused) for side in SIDES if side not in described]
        spec = read_policy(document.with_overrides(*absent, *_whole_model_paths(document)))
        if obstacle := router_obstacle(spec.job.router, True, document, Prober()):
            raise InputError(obstacle)
        return cls(spec, described)

    @property
    def reads_edge_reply(self) -> bool:
        """If so, ask the edge first, with `messages_for("edge", ...)`, and give its reply to `route`."""
        return self._routing.edge_first

    def messages_for(self, side: Side, messages: Sequence[Any]) -> list[Message]:
        worded = self._routing.request(_messages(messages)).messages
        return self._with_system_prompt(one_of("side", side, SIDES), worded)

    def _with_system_prompt(self, side: Side, messages: list[Message]) -> list[Message]:
        return self._sides[side].with_system_prompt(messages) if side in self._sides else messages

    def route(
        self,
        messages: Sequence[Any],
        edge_reply: str | EdgeReply | None = None,
        too_long: bool = False,
        *,
        tools: Sequence[dict[str, Any]] | None = None,
        response_format: dict[str, Any] | None = None,
        session: str | None = None,
        private: bool = False,
        unsupported: bool = False,
    ) -> Route:
        """`messages`, `tools` and `response_format` are those of a chat completion. No model is asked.

        `session` names the conversation for `rules.sticky`, and `private` keeps the request on the edge whatever
        it holds. If the edge refuses it, route it again with `too_long` set, or with `unsupported` if the edge
        lacks something that it needs, such as tools.
        """
        if not isinstance(session, str | None):
            raise InputError("session should be text that names the conversation.")
        request, decision = (
            self._routing.request(_messages(messages), _form(tools, response_format)),
            Decision(),
        )
        request = replace(request, session=session, private=True if private else None)
        refusal = (
            PromptTooLongError(_TOO_LONG) if too_long else CapabilityError(_LACKING) if unsupported else None
        )
        sides = _CallersSides(partial(self._readable, edge_reply), refusal)
        try:
            side = self._wait(self._routing.answer(request, sides, decision))
        except BeyondModelError as error:
            raise InputError(
                f"{error}. {ONLY_THE_EDGE}" if decision.private else f"{error}, {_NO_CLOUD}"
            ) from None
        return Route(side, decision.score, decision.reason, self._with_system_prompt(side, request.messages))

    def _readable(self, given: str | EdgeReply | None) -> EdgeReply | None:
        router, reply = self._job.router.name, EdgeReply(given) if isinstance(given, str) else given
        if not isinstance(reply, EdgeReply) or not isinstance(reply.text, str):
            raise InputError(
                f"this {router} router reads the edge's answer. Ask the edge, and pass edge_reply."
            )
        if reply.calls_tools:
            return reply
        if reply.logprobs is not None:
            return replace(reply, logprobs=_as_stored(reply.logprobs))
        if logprobs_for(self._job, "edge") == Logprobs.REQUIRED:
            raise InputError(
                f"this {router} router reads the log-probability of each of the edge's tokens. "
                "Pass edge_reply=api.EdgeReply(text, logprobs=[...])."
            )
        return reply

    def _wait(self, work: Coroutine[Any, Any, Value]) -> Value:
        if not self._finalizer.alive or os.getpid() != self._pid:
            work.close()
            raise InputError("this policy is closed, or was loaded before a fork. Load it in this process.")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def close(self) -> None:
        """Ends its thread. That also happens when nothing refers to the policy any more."""
        self._finalizer()


def _whole_model_paths(document: JobDocument) -> Iterator[Override]:
    """A model's folder need not be on this machine, and only a relative path is required to exist."""
    for key in (f"{side}.{field}" for side in ROLES for field in ("model", "speculation.draft_model")):
        name, *others = written_values(document, key)
        if isinstance(name, str) and name.startswith((".", "~")) and not others:
            yield Override(key, str((document.path.parent / path_of(name)).resolve()))


def _as_stored(logprobs: Sequence[float]) -> tuple[float, ...]:
    """Rounded as the store rounds them, so that the route is the one that was measured."""
    if not all(isinstance(one, Real) and not math.isnan(one) for one in listed(logprobs)):
        raise InputError("logprobs should be a list of numbers, one for each token of the edge's answer.")
    return tuple(array("f", listed(logprobs)))


def _run_loop(loop: asyncio.AbstractEventLoop, stack: AsyncExitStack) -> None:
    with closing(loop):
        loop.run_forever()
        loop.run_until_complete(stack.aclose())


def _log_warning(event: Event) -> None:
    if isinstance(event, Warned):
        log.warning(event.message)


def _messages(given: Sequence[Any]) -> list[Message]:
    """A chat's history often holds the openai client's own message objects."""
    turns = given if isinstance(given, list | tuple) else []
    messages = [one.model_dump(exclude_unset=True) if hasattr(one, "model_dump") else one for one in turns]
    if not messages or not all(map(_is_message, messages)):
        raise InputError('messages should be a list such as [{"role": "user", "content": "Hello"}].')
    return messages


def _form(tools: Any, response_format: Any) -> ReplyForm:
    if not isinstance(tools or [], list | tuple) or not all(isinstance(one, dict) for one in tools or ()):
        raise InputError(
            'tools should be a list such as [{"type": "function", "function": {"name": "add"}}].'
        )
    if not isinstance(response_format or {}, dict):
        raise InputError('response_format should be a mapping such as {"type": "json_object"}.')
    return ReplyForm.of({"tools": tools, "response_format": response_format})


def _is_message(given: Any) -> bool:
    if not isinstance(given, dict) or given.get("role") not in _ROLES:
        return False
    if isinstance(content := given.get("content"), list):
        return all(isinstance(part, dict) for part in content)
    # Only an assistant's message, which may be a tool call, can do without content.
    return isinstance(content, str) or (content is None and given["role"] in ("assistant", "function"))
