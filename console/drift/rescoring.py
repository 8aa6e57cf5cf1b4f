"""Routes recorded requests again, since the scores that another policy gave them say nothing of this one."""

from console.config.job import Job
from console.config.routers import BertSettings
from console.conversation import Conversation
from console.drift.observation import Observation, observe
from console.privacy.create import detector_for
from console.routers.base import RouterInput
from console.routers.create import create_router, reads_of


class Rescorer:
    def __init__(self, job: Job) -> None:
        self._job, self._detector = job, detector_for(job.rules)
        needs_no_model = reads_of(job.router) == "question" and not isinstance(job.router, BertSettings)
        self._router = create_router(job.router) if needs_no_model else None

    @property
    def described(self) -> str:
        if self._router is None:
            return "Its router needs a model, so only their wording and lengths are compared."
        if self._job.rules.sticky:
            return "They were scored again by its router. Under rules.sticky, that gives no cloud share."
        return "They were scored again by its router, so the cloud share is what it would have sent."

    def observe(
        self, question: str, conversation: Conversation, session: str | None, private: bool
    ) -> Observation:
        """`private` is what the gateway found at the time."""
        private = private or bool(self._detector and self._detector.kinds_in(conversation.messages(question)))
        score = chosen = None
        if self._router and not private:
            score = self._router.score(RouterInput(question, conversation=conversation))
        if self._router and not self._job.rules.sticky:
            chosen = "edge" if score is None else self._job.router.route(score)
        return observe(question, conversation, session, private, score, chosen)
