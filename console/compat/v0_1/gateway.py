"""The gateway's own routing, which is now the routing policy's."""

from collections.abc import Awaitable, Callable

from console.compat.v0_1.operations import as_released
from console.config.job import Job
from console.config.serve import ServeSettings
from console.config.sides import SideSettings
from console.events import Emit
from console.gateway.chat import Chat
from console.gateway.completion import ChatCompletion
from console.gateway.dispatch import ServedPolicy
from console.gateway.server import run_gateway
from console.gateway.side import ServedSide, StartedReply
from console.records import EdgeReply, Side, text_of
from console.routers.base import RouterInput
from console.routing.policy import Decision
from console.store.scores import Scored
from console.tasks import ServeTask

Scorer = Callable[[str, EdgeReply | None], Awaitable[float]]


class Dispatcher(ServedPolicy):
    def __init__(self, job: Job, sides: dict[Side, ServedSide], score: Scorer, cloud_fallback: bool) -> None:
        async def scored(given: RouterInput) -> Scored:
            return Scored(await score(given.question, given.reply), 0.0)

        super().__init__(job, sides, scored, ServeSettings(cloud_fallback=cloud_fallback))

    async def begin(
        self, chat: Chat, passage: Decision, session: str | None = None, private: bool = False
    ) -> StartedReply:
        return await super().begin(chat, passage, session, private)


class Completion(ChatCompletion):
    def __init__(self, chat: Chat, passage: Decision, settings: SideSettings) -> None:
        super().__init__(chat, passage, settings)


async def serve(task: ServeTask, emit: Emit) -> None:
    await run_gateway(task, lambda event: emit(as_released(event)))


def _last_user_text(chat: Chat) -> str:
    return next((text_of(one) for one in reversed(chat.as_sent) if one["role"] == "user"), "").strip()


question = property(_last_user_text)
