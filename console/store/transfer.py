"""Moves answers between stores, and deletes them."""

import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from console.errors import StoreError
from console.files import replacing
from console.store.database import Store
from console.store.stamps import forget_imports

# Both sides of these joins are the same row of content, whatever its id is in each store.
_SAME = """JOIN other.configs AS their_config ON their_config.id = theirs.config_id
    JOIN main.configs AS config ON config.key = their_config.key
    JOIN other.prompts AS their_prompt ON their_prompt.id = theirs.prompt_id
    JOIN main.prompts AS prompt ON prompt.key = their_prompt.key
    JOIN other.conditions AS their_conditions ON their_conditions.id = theirs.conditions_id
    JOIN main.conditions AS conditions ON conditions.description = their_conditions.description"""
_TWIN = """SELECT id FROM main.answers AS ours INDEXED BY answers_by_prompt
    WHERE ours.prompt_id = prompt.id AND ours.config_id = config.id AND ours.conditions_id = conditions.id
    AND ours.text = theirs.text AND ours.latency_s = theirs.latency_s"""
_OUR_RUN = """SELECT ours.id FROM other.runs AS run JOIN main.runs AS ours USING (started_at, job)
    WHERE run.id = {}"""


@dataclass(frozen=True)
class Merged:
    added: int
    already_held: int
    conflicts: int
    """Of those added, the ones to a prompt that had another text under the same settings. Both are kept."""
    runs: int


def merge(store: Store, source: Path) -> Merged:
    with _snapshot(source) as copy:
        return _copy_from(store, copy, None)


def export_store(store: Store, config_ids: list[int] | None, file: Path) -> int:
    """With None, everything, runs included. The number of answers."""
    with replacing(file) as draft, Store(draft) as new:
        return _copy_from(new, store.path, config_ids).added


def delete_configs(store: Store, config_ids: list[int]) -> None:
    """Runs keep their figures and outcomes, less the text of each reply."""
    with store.writing() as db:
        for table, column in (("answers", "config_id"), ("configs", "id")):
            db.execute(
                f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))",
                [json.dumps(config_ids)],
            )
        db.execute(
            "DELETE FROM prompts WHERE NOT EXISTS (SELECT 1 FROM answers WHERE prompt_id = prompts.id)"
        )
        forget_imports(db)


@contextmanager
def _snapshot(source: Path) -> Iterator[Path]:
    """A copy, so that the source is never written to, even to migrate it, and may be in use."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "store.db"
        try:
            address = f"{source.absolute().as_uri()}?mode=ro"
            with (
                closing(sqlite3.connect(address, uri=True)) as theirs,
                closing(sqlite3.connect(copy)) as ours,
            ):
                theirs.backup(ours)
        except sqlite3.DatabaseError as error:
            hint = "For an Ianvs cache.json, use `cache import`." if source.is_file() else "Check the path."
            raise StoreError(f"{source} cannot be read as a store: {error}. {hint}") from error
        try:
            with Store(copy):
                pass
        except StoreError as error:
            raise StoreError(f"{source} {error.reason}") from error
        yield copy


def _copy_from(store: Store, source: Path, config_ids: list[int] | None) -> Merged:
    store.rows("ATTACH DATABASE ? AS other", [str(source)])
    try:
        with store.writing() as db:
            chosen = "1" if config_ids is None else f"config_id IN ({', '.join(map(str, config_ids))})"
            db.execute(f"CREATE TEMP VIEW wanted AS SELECT * FROM other.answers WHERE {chosen}")
            _copy_contents(db, everything=config_ids is None)
            last_run = db.execute("SELECT coalesce(max(id), 0) FROM main.runs").fetchone()[0]
            runs = _copy_runs(db) if config_ids is None else 0
            merged = _copy_answers(db, runs)
            _copy_outcomes(db, last_run)
            db.execute("DROP VIEW wanted")
            return merged
    finally:
        store.rows("DETACH DATABASE other")


def _columns(db: sqlite3.Connection, table: str, *but: str) -> list[str]:
    return [
        name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table]) if name not in but
    ]


def _copy_contents(db: sqlite3.Connection, everything: bool) -> None:
    used = "id IN (SELECT question_id FROM other.prompts WHERE id IN (SELECT prompt_id FROM wanted))"
    for table, where in (
        ("configs", "id IN (SELECT config_id FROM wanted)"),
        ("conditions", "id IN (SELECT conditions_id FROM wanted)"),
        ("questions", "1" if everything else used),
    ):
        names = ", ".join(_columns(db, table, "id"))
        db.execute(
            f"INSERT OR IGNORE INTO main.{table} ({names}) SELECT {names} FROM other.{table} WHERE {where}"
        )
    if everything:
        db.execute("INSERT OR IGNORE INTO main.scores SELECT * FROM other.scores")
    db.execute(
        """INSERT OR IGNORE INTO main.prompts (key, question_id, style, messages)
        SELECT theirs.key, question.id, style, messages FROM other.prompts AS theirs
        JOIN other.questions AS their_question ON their_question.id = theirs.question_id
        JOIN main.questions AS question ON question.key = their_question.key
        WHERE theirs.id IN (SELECT prompt_id FROM wanted)"""
    )


def _copy_runs(db: sqlite3.Connection) -> int:
    """One that is still running is left for a later merge, when it will be whole."""
    names = ", ".join(_columns(db, "runs", "id"))
    return db.execute(
        f"""INSERT INTO main.runs ({names}) SELECT {names} FROM other.runs AS theirs
        WHERE status != 'running' AND NOT EXISTS ({_OUR_RUN.format("theirs.id")}) ORDER BY id"""
    ).rowcount


def _copy_answers(db: sqlite3.Connection, runs: int) -> Merged:
    new = f"FROM wanted AS theirs {_SAME} WHERE NOT EXISTS ({_TWIN})"
    (offered,) = db.execute("SELECT count(*) FROM wanted").fetchone()
    (conflicts,) = db.execute(
        f"""SELECT count(*) {new} AND EXISTS (SELECT 1 FROM main.answers AS ours INDEXED BY answers_by_prompt
        WHERE ours.prompt_id = prompt.id AND ours.config_id = config.id AND ours.text != theirs.text)"""
    ).fetchone()
    own = _columns(db, "answers", "id", "config_id", "prompt_id", "conditions_id", "run_id")
    added = db.execute(
        f"""INSERT INTO main.answers (config_id, prompt_id, conditions_id, run_id, {", ".join(own)})
        SELECT config.id, prompt.id, conditions.id, ({_OUR_RUN.format("theirs.run_id")}),
            {", ".join(f"theirs.{name}" for name in own)} {new} ORDER BY theirs.id"""
    ).rowcount
    return Merged(added, offered - added, conflicts, runs)


def _copy_outcomes(db: sqlite3.Connection, last_run: int) -> None:
    """Of the runs that were added, which are those after `last_run`."""
    own = _columns(db, "outcomes", "run_id", "answer_id", "other_answer_id")
    ours = f"SELECT ({_TWIN}) FROM other.answers AS theirs {_SAME} WHERE theirs.id"
    db.execute(
        f"""INSERT INTO main.outcomes (run_id, answer_id, other_answer_id, {", ".join(own)})
        SELECT our_run.id, ({ours} = outcome.answer_id), ({ours} = outcome.other_answer_id),
            {", ".join(f"outcome.{name}" for name in own)}
        FROM main.runs AS our_run JOIN other.runs AS run USING (started_at, job)
        JOIN other.outcomes AS outcome ON outcome.run_id = run.id WHERE our_run.id > ?""",
        [last_run],
    )
