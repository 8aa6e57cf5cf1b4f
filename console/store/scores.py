"""A classifier's scores, kept so that each question is scored once."""

import json
from typing import NamedTuple

from console.store.database import Store


class Scored(NamedTuple):
    score: float
    seconds: float
    """For a question that was scored in a batch, its part of the batch's time."""


def stored_scores(store: Store, scorer: str, question_keys: list[str]) -> dict[str, Scored]:
    rows = store.rows(
        """SELECT question_key, score, seconds FROM scores
        WHERE scorer = ? AND question_key IN (SELECT value FROM json_each(?))""",
        (scorer, json.dumps(question_keys)),
    )
    return {key: Scored(score, seconds) for key, score, seconds in rows}


def add_scores(store: Store, scorer: str, scores: dict[str, Scored]) -> None:
    with store.writing() as db:
        db.executemany(
            "INSERT OR REPLACE INTO scores VALUES (?, ?, ?, ?)",
            [(scorer, key, *scored) for key, scored in scores.items()],
        )
