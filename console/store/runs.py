"""Runs and their outcomes."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from console.config.identity import RECORD_BACKEND
from console.config.job import Job
from console.conversation import ToolCall, calls_from_json
from console.keys import digest
from console.records import Answer, Outcome, Question, Reason, Reference, RunStatus, Side, Status, Usage
from console.store.answers import ANSWER_COLUMNS, stored_answer
from console.store.claims import claim
from console.store.database import Store
from console.store.judged import add_judgments, add_reference

_SERVED = "answers.id = answer_id"
_DISCARDED = "answers.id = other_answer_id AND edge_first AND route = 'cloud'"


@dataclass(frozen=True, slots=True)
class StoredOutcome:
    route: Side | None = None
    score: float | None = None
    response: str | None = None
    prediction: str | None = None
    status: Status = "pending"
    cached: bool | None = None
    error: str | None = None
    drafted: int | None = None
    accepted: int | None = None
    reason: Reason | None = None
    tool_calls: tuple[ToolCall, ...] | None = None
    """None where there is no response."""
    from_log: bool = False
    """The response is a log's recorded reply, which stood in for that side's."""


class NewOutcome(NamedTuple):
    outcome: Outcome
    answer_id: int | None = None
    other_answer_id: int | None = None
    """The answer of the side that was not served, if it is known."""
    verdict_ids: Mapping[Side, tuple[int, int]] = {}
    """For each of the outcome's judgments, the judge's answers: with the reply first, and with it second."""


@contextmanager
def started_run(store: Store, job: Job, questions: list[Question]) -> Iterator[int]:
    """The new run's id. Others take it for alive from the moment that they can see it, until the block ends."""
    contents = digest(sorted(f"{question.key} {question.gold}" for question in questions))[:8]
    with ExitStack() as held:
        with store.writing() as db:
            cursor = db.execute(
                "INSERT INTO runs (status, started_at, job, questions, contents) VALUES ('running', ?, ?, ?, ?)",
                (time.time(), json.dumps(job.to_dict()), len(questions), contents),
            )
            with suppress(OSError):  # The worker's log is in the same folder, and that failure is explained.
                held.enter_context(claim(store.path, cursor.lastrowid or 0))
        yield cursor.lastrowid or 0


def finish_run(
    store: Store, run_id: int, status: RunStatus, error: str | None, summary: dict[str, Any]
) -> None:
    with store.writing() as db:
        db.execute(
            "UPDATE runs SET status = ?, error = ?, summary = ?, finished_at = ? WHERE id = ?",
            (status, error, json.dumps(summary), time.time(), run_id),
        )


def add_outcomes(store: Store, run_id: int, reached: list[NewOutcome]) -> None:
    with store.writing() as db:
        rows = [
            (
                *(run_id, outcome.position, outcome.id, outcome.key, outcome.subject),
                *(outcome.gold, outcome.status, outcome.route, outcome.score, answer_id),
                outcome.cached.get(outcome.route) if outcome.route else None,
                *(outcome.prediction, outcome.error, outcome.right.get("edge"), outcome.right.get("cloud")),
                *(other_id, outcome.edge_first, outcome.router_s, outcome.reason, outcome.session),
                *(outcome.reference and add_reference(db, outcome.reference), outcome.from_log),
            )
            for outcome, answer_id, other_id, _ in reached
        ]
        db.executemany(f"INSERT INTO outcomes VALUES ({', '.join('?' * 22)})", rows)
        for one in reached:
            if one.outcome.judgments:
                add_judgments(db, run_id, one.outcome, one.verdict_ids)


def past_failures(store: Store, before_run: int) -> set[tuple[str, str]]:
    """Each question's key with its error."""
    query = "SELECT question_key, error FROM outcomes WHERE run_id < ? AND status = 'error'"
    return set(store.rows(query, [before_run]))


def outcomes_of(store: Store, run_id: int) -> dict[int, StoredOutcome]:
    """By position in the dataset. A question that the run never reached has none."""
    rows = store.rows(
        """SELECT position, route, score, coalesce(answers.text, log.text),
            coalesce(answers.tool_calls, log.tool_calls), prediction, status, cached, error, drafted, accepted,
            coalesce(reason, iif(route IS NULL, NULL, 'score')),
            log.key IS NOT NULL OR json_extract(identity, '$.backend') = ?
        FROM outcomes LEFT JOIN answers ON answers.id = answer_id LEFT JOIN configs ON configs.id = config_id
        LEFT JOIN reference_replies AS log ON from_log AND route = 'cloud' AND log.key = reference_key
        WHERE outcomes.run_id = ?""",
        (RECORD_BACKEND, run_id),
    )
    return {position: _stored_outcome(row) for position, *row in rows}


def _stored_outcome(row: list[Any]) -> StoredOutcome:
    route, score, text, calls, prediction, status, hit, error, drafted, accepted, reason, from_log = row
    cached, made = None if hit is None else bool(hit), None if text is None else calls_from_json(calls)
    return StoredOutcome(
        route, score, text, prediction, status, cached, error, drafted, accepted, reason, made, bool(from_log)
    )


def _answers(store: Store, run_id: int, joined: str) -> dict[int, tuple[Side, Answer]]:
    rows = store.rows(
        f"""SELECT position, route, {ANSWER_COLUMNS} FROM outcomes JOIN answers ON {joined}
        JOIN conditions ON conditions.id = conditions_id WHERE outcomes.run_id = ?""",
        (run_id,),
    )
    return {row[0]: (row[1], stored_answer(row[2:]).answer) for row in rows}


def served_answers(store: Store, run_id: int) -> dict[int, tuple[Side, Answer, Answer | None]]:
    """By position in the dataset: the route, the served answer, and the edge's if that was discarded."""
    discarded = _answers(store, run_id, _DISCARDED)
    return {
        position: (route, answer, discarded[position][1] if position in discarded else None)
        for position, (route, answer) in _answers(store, run_id, _SERVED).items()
    }


def served_outcomes(store: Store, run_id: int) -> dict[int, Outcome]:
    """By position, those that have a reply. They hold only what their times and costs are worked out from."""
    rows = store.rows(
        """SELECT position, status, route, router_s, edge_first, log.key IS NOT NULL, log.latency_s,
            log.prompt_tokens, log.completion_tokens, log.estimated, log.reused_tokens
        FROM outcomes
        LEFT JOIN reference_replies AS log ON from_log AND route = 'cloud' AND log.key = reference_key
        WHERE run_id = ?""",
        (run_id,),
    )
    answers, discards, found = _answers(store, run_id, _SERVED), _answers(store, run_id, _DISCARDED), {}
    for position, status, route, router_s, edge_first, from_log, latency_s, *counts in rows:
        fields: dict[str, Any] = {"route": route, "router_s": router_s, "edge_first": bool(edge_first)}
        if from_log:
            usage = None if counts[0] is None else Usage(*counts)
            fields |= {"from_log": True, "reference": Reference("", usage=usage, latency_s=latency_s)}
        elif position in answers:
            fields["answer"] = answers[position][1]
        else:
            continue
        discarded = discards[position][1] if position in discards else None
        found[position] = Outcome(position, "", "", None, None, status, discarded=discarded, **fields)
    return found
