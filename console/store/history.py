"""Reads stored runs back, for reports and tuning."""

import json
from dataclasses import dataclass
from typing import Any

from console.conversation import NO_CONVERSATION, Conversation, calls_from_json, with_calls
from console.errors import InputError
from console.pairs import Attempt, Pair
from console.records import SIDES, EdgeReply, Reason, Role, RunStatus, Side, Status
from console.store.answers import unpacked
from console.store.database import Store

_EDGE_COLUMNS = """edge.prompt_tokens, edge.completion_tokens, edge.estimated,
    prompt_bytes + length(CAST(edge.text AS BLOB)), edge.latency_s, edge.energy_j, edge.reused_tokens"""
# A log's reply may have stood in for the cloud's answer.
_CLOUD_COLUMNS = """coalesce(cloud.prompt_tokens, log.prompt_tokens),
    coalesce(cloud.completion_tokens, log.completion_tokens), coalesce(cloud.estimated, log.estimated),
    prompt_bytes + length(CAST(coalesce(cloud.text, log.text) AS BLOB)), coalesce(cloud.latency_s, log.latency_s),
    cloud.energy_j, coalesce(cloud.reused_tokens, log.reused_tokens)"""


@dataclass(frozen=True)
class StoredRun:
    id: int
    status: RunStatus
    started_at: float
    job: dict[str, Any]
    questions: int
    error: str | None
    summary: dict[str, Any] | None
    """None until it ends."""
    contents: str | None
    """A digest of its questions and their gold answers."""


@dataclass(frozen=True, slots=True)
class Routed:
    """One question of a stored run."""

    key: str
    status: Status
    route: Side | None
    score: float | None
    edge_first: bool
    router_s: float
    subject: str | None
    pair: Pair
    gold: str | None
    reason: Reason | None = None


@dataclass(frozen=True, slots=True)
class Miss:
    """A question that a run did not get right. Its texts are None where the answers have been deleted."""

    position: int
    id: str
    subject: str | None
    status: Status
    route: Side | None
    gold: str | None
    prediction: str | None
    error: str | None
    question: str | None
    reply: str | None
    """Its text, and then a line for each tool call."""
    conversation: Conversation = NO_CONVERSATION
    reference: str | None = None
    """What the reply was compared with, if that was no gold answer."""
    judged: bool = False


def stored_runs(store: Store, ids: list[int] | None = None) -> list[StoredRun]:
    """Those named, in that order, or else all."""
    rows = store.rows(
        """SELECT id, status, started_at, job, questions, error, summary, contents FROM runs
        WHERE ?1 = 'null' OR id IN (SELECT value FROM json_each(?1)) ORDER BY id""",
        [json.dumps(ids)],
    )
    runs = {}
    for id_, status, at, job, questions, error, summary, contents in rows:
        figures = json.loads(summary or "null")
        runs[id_] = StoredRun(id_, status, at, json.loads(job), questions, error, figures, contents)
    if absent := [str(id_) for id_ in ids or () if id_ not in runs]:
        raise InputError(
            f"{store.path} has no run {', '.join(absent)}. `cloudedge-console report` lists them."
        )
    return [runs[id_] for id_ in ids or runs]


def past_sides(store: Store) -> list[tuple[Role, dict[str, Any]]]:
    """The settings of each side of any stored run, once each."""
    rows = store.rows(
        "SELECT DISTINCT key, value FROM runs, json_each(job) WHERE key IN ('edge', 'cloud', 'judge')"
    )
    return [(side, json.loads(section)) for side, section in rows]


def cached_tokens(store: Store, run_id: int, side: Side) -> int:
    """Of the answers that a run served or discarded, for a run whose figures lack the count."""
    ((count,),) = store.rows(
        """SELECT total(reused_tokens) FROM outcomes JOIN answers ON answers.id = CASE
            WHEN route = ?2 THEN answer_id WHEN edge_first AND ?2 = 'edge' THEN other_answer_id END
        WHERE outcomes.run_id = ?1""",
        [run_id, side],
    )
    return int(count)


def routed_questions(store: Store, run_id: int, with_text: bool = False) -> list[Routed]:
    """In dataset order. Without `with_text`, each pair's question is only its key, and it has no reply."""
    texts = "questions.text, edge.text, edge.finish_reason, edge.logprobs, conversation"
    rows = store.rows(
        f"""WITH own AS MATERIALIZED (
            SELECT outcomes.*, length(CAST(messages AS BLOB)) AS prompt_bytes FROM outcomes
            LEFT JOIN answers ON answers.id = coalesce(answer_id, other_answer_id)
            LEFT JOIN prompts ON prompts.id = prompt_id
            WHERE outcomes.run_id = ?
        )
        SELECT question_key, status, route, score, edge_first, router_s, subject,
            edge_right, {_EDGE_COLUMNS}, cloud_right, {_CLOUD_COLUMNS},
            {texts if with_text else "NULL, NULL, NULL, NULL, NULL"}, session, own.gold,
            edge.tool_calls IS NOT NULL, reason
        FROM own LEFT JOIN questions ON questions.key = question_key
        LEFT JOIN answers AS edge ON edge.id = iif(route = 'edge', answer_id, other_answer_id)
        LEFT JOIN answers AS cloud ON cloud.id = iif(route = 'cloud', answer_id, other_answer_id)
        LEFT JOIN reference_replies AS log ON from_log AND log.key = reference_key
        ORDER BY position""",
        [run_id],
    )
    return [
        Routed(row[0], row[1], row[2], row[3], bool(row[4]), row[5], row[6], _pair(row), row[29], row[31])
        for row in rows
    ]


def _pair(row: tuple[Any, ...]) -> Pair:
    attempts = {
        side: Attempt(right, prompt, completion, bool(estimated), *rest)
        for side, (right, prompt, completion, estimated, *rest) in zip(
            SIDES, (row[7:15], row[15:23]), strict=True
        )
        if right is not None or prompt is not None
    }
    question, reply, finish_reason, logprobs, conversation, session = row[23:29]
    cut_off, calls_tools = finish_reason != "stop", bool(row[30])
    edge_reply = None if reply is None else EdgeReply(reply, cut_off, unpacked(logprobs), calls_tools)
    return Pair(question or row[0], attempts, edge_reply, Conversation.from_json(conversation), session)


def results(store: Store, run_id: int) -> list[tuple[str, bool]]:
    """Each graded question's key, and whether the run got it right."""
    rows = store.rows(
        """SELECT question_key, status = 'correct' FROM outcomes WHERE run_id = ? AND status != 'ungraded'
        ORDER BY position""",
        [run_id],
    )
    return [(key, bool(right)) for key, right in rows]


def misses(
    store: Store, run_id: int, limit: int = -1, after: int = -1, subject: str | None = None
) -> list[Miss]:
    """In dataset order, from the position that follows `after`."""
    rows = store.rows(
        """SELECT position, outcomes.id, subject, status, route, iif(reference_key IS NULL, outcomes.gold, NULL),
            prediction, error, questions.text, answers.text, answers.tool_calls, conversation,
            reference.text, reference.tool_calls,
            (outcomes.run_id, position, route) IN (SELECT run_id, position, side FROM judgments WHERE run_id = ?1)
        FROM outcomes LEFT JOIN answers ON answers.id = answer_id
        LEFT JOIN questions ON questions.key = question_key
        LEFT JOIN reference_replies AS reference ON reference.key = reference_key
        WHERE outcomes.run_id = ?1 AND status NOT IN ('correct', 'ungraded') AND position > ?2
            AND (?3 IS NULL OR subject = ?3)
        ORDER BY position LIMIT ?4""",
        [run_id, after, subject, limit],
    )
    return list(map(_miss, rows))


def _miss(row: tuple[Any, ...]) -> Miss:
    def shown(text: str | None, calls: str | None) -> str | None:
        return None if text is None else with_calls(text, calls_from_json(calls))

    fields: tuple[Any, ...] = (
        *row[:9],
        shown(*row[9:11]),
        Conversation.from_json(row[11]),
        shown(*row[12:14]),
        bool(row[14]),
    )
    return Miss(*fields)
