"""The references that a run compared its replies with, and what a judge said of each pair."""

import sqlite3
from collections.abc import Mapping
from dataclasses import astuple, dataclass

from console.conversation import Conversation, calls_from_json, calls_to_json, with_calls
from console.judgments import Judgment
from console.keys import digest
from console.records import Outcome, Reference, Side
from console.store.database import Store


@dataclass(frozen=True)
class JudgedPair:
    """A reply and its reference, as the judge of a stored run saw them."""

    position: int
    id: str
    side: Side
    """Whose reply it is."""
    question_key: str
    question: str
    conversation: Conversation
    reply: str
    reference: str
    judgment: Judgment
    reasons: tuple[str | None, str | None]
    """What the judge wrote with the reply as A, and with it as B. None if that answer has been deleted."""

    @property
    def key(self) -> str:
        """The same in any run and store, and under any judge."""
        return digest([self.question_key, self.reply, self.reference])


def add_reference(db: sqlite3.Connection, reference: Reference) -> str:
    """Returns its key."""
    usage = astuple(reference.usage) if reference.usage else (None,) * 4
    row = (reference.model, *usage, reference.latency_s, reference.text, calls_to_json(reference.tool_calls))
    key = digest(row)
    db.execute(
        "INSERT OR IGNORE INTO reference_replies VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (key, *row)
    )
    return key


def add_judgments(
    db: sqlite3.Connection, run_id: int, outcome: Outcome, verdict_ids: Mapping[Side, tuple[int, int]]
) -> None:
    rows = [
        (run_id, outcome.position, side, *astuple(judgment), *verdict_ids.get(side, (None, None)))
        for side, judgment in outcome.judgments.items()
    ]
    db.executemany("INSERT INTO judgments VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)


def judged_pairs(store: Store, run_id: int, position: int | None = None) -> list[JudgedPair]:
    """In dataset order, or those of one question. A pair whose reply has been deleted is left out."""
    rows = store.rows(
        """SELECT position, outcomes.id, side, question_key, questions.text, conversation,
            reply.text, reply.tool_calls, reference.text, reference.tool_calls,
            reply_first, reference_first, longer,
            (SELECT text FROM answers WHERE id = reply_first_id),
            (SELECT text FROM answers WHERE id = reference_first_id)
        FROM judgments JOIN outcomes USING (run_id, position)
        JOIN questions ON questions.key = question_key
        JOIN answers AS reply ON reply.id = iif(route = side, answer_id, other_answer_id)
        JOIN reference_replies AS reference ON reference.key = reference_key
        WHERE judgments.run_id = ?1 AND (?2 IS NULL OR position = ?2) ORDER BY position, side DESC""",
        [run_id, position],
    )
    return [
        JudgedPair(
            row[0],
            row[1],
            row[2],
            question_key=row[3],
            question=row[4],
            conversation=Conversation.from_json(row[5]),
            reply=with_calls(row[6], calls_from_json(row[7])),
            reference=with_calls(row[8], calls_from_json(row[9])),
            judgment=Judgment(*row[10:13]),
            reasons=(row[13], row[14]),
        )
        for row in rows
    ]


def references_of(store: Store, run_id: int) -> dict[int, str]:
    """By position in the dataset, for the questions that have one."""
    rows = store.rows(
        """SELECT position, text, tool_calls FROM outcomes JOIN reference_replies ON key = reference_key
        WHERE run_id = ?""",
        [run_id],
    )
    return {position: with_calls(text, calls_from_json(calls)) for position, text, calls in rows}
