"""Copies one store's rows into another, in steps that each leave the receiving store sound.

A row is known by its contents, since its id differs from store to store. Columns are taken from the schema by
name, so a migration that appends one needs no change here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from console.store.database import Store
from console.store.pieces import AMONG_IDS, batches

# Both sides of these joins are the same row of content, whatever its id is in each store.
_SAME = """JOIN other.configs AS their_config ON their_config.id = theirs.config_id
    JOIN main.configs AS config ON config.key = their_config.key
    JOIN other.prompts AS their_prompt ON their_prompt.id = theirs.prompt_id
    JOIN main.prompts AS prompt ON prompt.key = their_prompt.key
    JOIN other.conditions AS their_conditions ON their_conditions.id = theirs.conditions_id
    JOIN main.conditions AS conditions ON conditions.description = their_conditions.description"""
_TWIN = """SELECT id FROM main.answers AS ours INDEXED BY answers_by_prompt
    WHERE ours.prompt_id = prompt.id AND ours.config_id = config.id AND ours.conditions_id = conditions.id
    AND ours.text = theirs.text AND ours.latency_s = theirs.latency_s AND ours.tool_calls IS theirs.tool_calls"""
_OUR_RUN = """SELECT ours.id FROM other.runs AS run JOIN main.runs AS ours USING (started_at, job)
    WHERE run.id = ?"""
_OUR_ANSWER = "SELECT our_id FROM temp.answer_ids WHERE their_id = {}"
_LINKS_TO_ANSWERS = {
    "outcomes": ("answer_id", "other_answer_id"),
    "judgments": ("reply_first_id", "reference_first_id"),
}


@contextmanager
def attached(store: Store, source: Path) -> Iterator[None]:
    """Makes `source` known to the store's connection as `other`, for one `StoreCopy`."""
    store.rows("ATTACH DATABASE ? AS other", [str(source)])
    try:
        yield
    finally:
        store.db.conn.rollback()  # Nothing can be detached while a transaction is open.
        for table in ("answer_ids", "run_ids", "their_scores"):
            store.rows(f"DROP TABLE IF EXISTS temp.{table}")
        store.rows("DETACH DATABASE other")


class StoreCopy:
    """Adds what the attached store has and this one lacks. Every step checks that afresh, under the lock."""

    def __init__(self, store: Store, config_ids: list[int] | None) -> None:
        """With None it copies everything, runs included. The long reads are made here, before any lock."""
        self._store, self._everything = store, config_ids is None
        chosen = "1" if config_ids is None else f"config_id IN ({', '.join(map(str, config_ids))})"
        self._answers = self._ids(f"SELECT id FROM other.answers WHERE {chosen} ORDER BY id")
        (self._last_own_answer,) = self._ids("SELECT coalesce(max(id), 0) FROM main.answers")
        self.offered, self.added, self.conflicts, self.runs = len(self._answers), 0, 0, 0
        for table in ("answer_ids", "run_ids"):
            store.rows(f"CREATE TEMP TABLE {table} (their_id INTEGER PRIMARY KEY, our_id INTEGER)")
        if self._everything:
            # The scores have no ids to take them in batches by, and this copy has.
            store.rows("CREATE TEMP TABLE their_scores AS SELECT * FROM other.scores")
            self._scores = self._ids("SELECT rowid FROM temp.their_scores")
            self._questions = self._ids("SELECT id FROM other.questions ORDER BY id")
            self._references = self._ids(
                """SELECT id FROM other.reference_replies WHERE key IN (SELECT reference_key FROM other.outcomes
                WHERE run_id IN (SELECT id FROM other.runs WHERE status != 'running')) ORDER BY id"""
            )
            self._verdicts = self._ids("SELECT id FROM other.own_verdicts ORDER BY id")
            self._decisions = self._ids("SELECT id FROM other.decisions ORDER BY id")

    def steps(self) -> Iterator[None]:
        """Each step needs a transaction. A run comes after all that its outcomes refer to."""
        for ids in batches(self._answers):
            self._copy_what_answers_need(ids)
            self._copy_answers(ids)
            yield
        if not self._everything:
            return
        for ids in batches(self._questions):
            self._copy_rows("questions", f"other.questions WHERE id {AMONG_IDS}", ids)
            yield
        for ids in batches(self._references):
            self._copy_rows("reference_replies", f"other.reference_replies WHERE id {AMONG_IDS}", ids)
            yield
        for ids in batches(self._verdicts):
            self._copy_verdicts(ids)
            yield
        for ids in batches(self._decisions):
            self._copy_rows("decisions", f"other.decisions WHERE id {AMONG_IDS}", ids)
            yield
        for ids in batches(self._scores):
            self._copy_rows("scores", f"temp.their_scores WHERE rowid {AMONG_IDS}", ids)
            yield
        for run_id in self._ids("SELECT id FROM other.runs ORDER BY id"):
            self._copy_run(run_id)
            yield
        for ids in batches(self._answers):
            self._link_to_runs(ids)
            yield

    def _copy_what_answers_need(self, ids: str) -> None:
        """In the answers' own step, since a delete between two steps would remove whatever is not in use."""

        def used(column: str) -> str:
            return f"IN (SELECT {column} FROM other.answers WHERE id {AMONG_IDS})"

        asked = f"SELECT question_id FROM other.prompts WHERE id {used('prompt_id')}"
        self._copy_rows("configs", f"other.configs WHERE id {used('config_id')}", ids)
        self._copy_rows("conditions", f"other.conditions WHERE id {used('conditions_id')}", ids)
        self._copy_rows("questions", f"other.questions WHERE id IN ({asked})", ids)
        names, values = self._columns("prompts", "id", "question_id")
        self._store.rows(
            f"""INSERT OR IGNORE INTO main.prompts (question_id, {names})
            SELECT question.id, {values} FROM other.prompts AS theirs
            JOIN other.questions AS their_question ON their_question.id = theirs.question_id
            JOIN main.questions AS question ON question.key = their_question.key
            WHERE theirs.id {used("prompt_id")}""",
            [ids],
        )

    def _copy_answers(self, ids: str) -> None:
        batch = f"FROM other.answers AS theirs {_SAME} WHERE theirs.id {AMONG_IDS}"
        new = f"{batch} AND NOT EXISTS ({_TWIN})"
        self.conflicts += self._store.rows(
            f"""SELECT count(*) {new} AND EXISTS (SELECT 1 FROM main.answers AS ours INDEXED BY answers_by_prompt
            WHERE ours.prompt_id = prompt.id AND ours.config_id = config.id
            AND (ours.text != theirs.text OR ours.tool_calls IS NOT theirs.tool_calls) AND ours.id <= ?)""",
            [ids, self._last_own_answer],
        )[0][0]
        names, values = self._columns("answers", "id", "config_id", "prompt_id", "conditions_id", "run_id")
        added = self._store.rows(
            f"""INSERT INTO main.answers (config_id, prompt_id, conditions_id, {names})
            SELECT config.id, prompt.id, conditions.id, {values} {new} ORDER BY theirs.id RETURNING id""",
            [ids],
        )
        self.added += len(added)
        self._store.rows(f"INSERT INTO temp.answer_ids SELECT theirs.id, ({_TWIN}) {batch}", [ids])

    def _copy_run(self, their_id: int) -> None:
        """Copies a run with its outcomes and judgments. One that is still running is left for a later merge."""
        names, values = self._columns("runs", "id")
        added = self._store.rows(
            f"""INSERT INTO main.runs ({names}) SELECT {values} FROM other.runs AS theirs
            WHERE theirs.id = ? AND status != 'running' AND NOT EXISTS ({_OUR_RUN}) RETURNING id""",
            [their_id, their_id],
        )
        self._store.rows(f"INSERT INTO temp.run_ids VALUES (?, ({_OUR_RUN}))", [their_id, their_id])
        if not added:
            return
        self.runs += 1
        for table, links in _LINKS_TO_ANSWERS.items():
            names, values = self._columns(table, "run_id", *links)
            ours = ", ".join(f"({_OUR_ANSWER.format(f'theirs.{name}')})" for name in links)
            self._store.rows(
                f"""INSERT INTO main.{table} (run_id, {", ".join(links)}, {names})
                SELECT ?, {ours}, {values} FROM other.{table} AS theirs WHERE theirs.run_id = ?""",
                [added[0][0], their_id],
            )

    def _copy_verdicts(self, ids: str) -> None:
        """Where both stores have an operator's verdict on a pair, the later one stands."""
        names, values = self._columns("own_verdicts", "id")
        self._store.rows(
            f"""INSERT OR REPLACE INTO main.own_verdicts ({names})
            SELECT {values} FROM other.own_verdicts AS theirs
            WHERE theirs.id {AMONG_IDS} AND NOT EXISTS (SELECT 1 FROM main.own_verdicts AS ours
                WHERE ours.pair_key = theirs.pair_key AND ours.given_at >= theirs.given_at)""",
            [ids],
        )

    def _link_to_runs(self, ids: str) -> None:
        """Notes which run made each answer, even if an earlier merge added the answer without its run."""
        self._store.rows(
            f"""UPDATE main.answers AS ours SET run_id = run_ids.our_id FROM other.answers AS theirs
            JOIN temp.answer_ids ON answer_ids.their_id = theirs.id
            JOIN temp.run_ids ON run_ids.their_id = theirs.run_id
            WHERE theirs.id {AMONG_IDS} AND ours.id = answer_ids.our_id AND ours.run_id IS NULL""",
            [ids],
        )

    def _copy_rows(self, table: str, rows: str, ids: str) -> None:
        """For a table that refers to no other. `rows` says where they come from."""
        names, _ = self._columns(table, "id")
        self._store.rows(f"INSERT OR IGNORE INTO main.{table} ({names}) SELECT {names} FROM {rows}", [ids])

    def _columns(self, table: str, *but: str) -> tuple[str, str]:
        """The table's columns, as a list of names and as the same columns of `theirs`."""
        found = self._store.rows("SELECT name FROM pragma_table_info(?, 'main')", [table])
        names = [name for (name,) in found if name not in but]
        return ", ".join(names), ", ".join(f"theirs.{name}" for name in names)

    def _ids(self, sql: str) -> list[int]:
        return [value for (value,) in self._store.rows(sql)]
