"""What `tune` decided, kept so that a report can open with it."""

import json

from console.store.database import Store


def add_decision(store: Store, subject: str, from_table: bool, made_at: float, findings: str) -> None:
    with store.writing() as db:
        db.execute(
            "INSERT OR REPLACE INTO decisions (subject, from_table, made_at, findings) VALUES (?, ?, ?, ?)",
            [subject, from_table, made_at, findings],
        )


def latest_decisions(store: Store, subjects: list[str], with_tables: bool) -> list[str]:
    """The findings of the latest on each subject, with the newest first."""
    rows = store.rows(
        """SELECT findings, max(made_at) AS latest FROM decisions
        WHERE subject IN (SELECT value FROM json_each(?)) OR (? AND from_table)
        GROUP BY subject ORDER BY latest DESC""",
        [json.dumps(subjects), with_tables],
    )
    return [findings for findings, _ in rows]
