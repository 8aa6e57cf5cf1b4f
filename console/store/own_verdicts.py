"""The verdicts that an operator has given, each under the key of its pair, and the runs that they can check."""

import time
from collections.abc import Mapping

from console.judgments import Preference
from console.store.database import Store


def own_verdicts(store: Store) -> dict[str, Preference]:
    return dict(store.rows("SELECT pair_key, better FROM own_verdicts"))


def add_own_verdicts(store: Store, verdicts: Mapping[str, Preference]) -> None:
    """It stores all of them or none. A new verdict on a pair replaces the old one."""
    with store.writing() as db:
        db.executemany(
            """INSERT INTO own_verdicts (pair_key, better, given_at) VALUES (?, ?, ?) ON CONFLICT (pair_key)
            DO UPDATE SET better = excluded.better, given_at = excluded.given_at""",
            [(key, better, time.time()) for key, better in verdicts.items()],
        )


def remove_own_verdict(store: Store, pair_key: str) -> None:
    with store.writing() as db:
        db.execute("DELETE FROM own_verdicts WHERE pair_key = ?", [pair_key])


def judged_runs(store: Store) -> list[int]:
    """Their ids, with the latest last."""
    rows = store.rows(
        "SELECT id FROM runs WHERE id IN (SELECT run_id FROM judgments) ORDER BY started_at, id"
    )
    return [id_ for (id_,) in rows]


def question_ids(store: Store, run_id: int) -> list[str]:
    return [id_ for (id_,) in store.rows("SELECT id FROM outcomes WHERE run_id = ?", [run_id])]
