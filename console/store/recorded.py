"""Stores the replies of a record's pairs, so that a run's outcomes can refer to them as to any answer.

A client's settings made them, and so no job may find them in the cache. Their identity therefore names a
backend that no job can have.
"""

from collections.abc import Sequence
from typing import Any

from console.config.identity import RECORD_BACKEND, Identity
from console.records import RECORDED, SIDES, Answer, Question, Reference, Role, Timing
from console.store.answers import AnswerCache, StoredAnswer
from console.store.database import Store

StandIns = dict[tuple[Role, str], StoredAnswer]
"""By side and question id, and not by prompt: a request that came twice has a reply for each time."""


def store_stand_ins(
    store: Store, questions: Sequence[Question], style: dict[str, Any], run_id: int
) -> StandIns:
    """Any that an earlier run has stored is not added again."""
    replies = [(side, one, reply) for one in questions for side in SIDES if (reply := one.stand_in(side))]
    if not replies:
        return {}
    models = {(reply.model, reply.quantization) for _, _, reply in replies}
    caches = {model: AnswerCache(store, _identity(*model)) for model in models}
    with store.writing():
        return {
            (side, question.id): caches[reply.model, reply.quantization].add_once(
                question, style, _answer(question, reply), run_id
            )
            for side, question, reply in replies
        }


def _identity(model: str | None, quantization: str | None) -> Identity:
    quantised = {"quantization": quantization} if quantization else {}
    return Identity({"backend": RECORD_BACKEND, "model": model, **quantised})


def _answer(question: Question, reply: Reference) -> Answer:
    assert reply.usage and reply.latency_s is not None
    return Answer(
        reply.text,
        reply.finish_reason or "stop",
        reply.usage,
        Timing(reply.latency_s, reply.ttft_s),
        RECORDED,
        created_at=(question.asked_at or 0.0) + reply.latency_s,
        logprobs=reply.logprobs,
        tool_calls=reply.tool_calls,
    )
