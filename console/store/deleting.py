"""Deletes the answers of some configs, and with them the text that was kept only for their sake."""

import json
from collections.abc import Iterator

from console.store.database import Store
from console.store.pieces import AMONG_IDS, batches, write_in_pieces
from console.store.stamps import forget_imports

# For an outcome: whether one of its answers has been deleted, or belongs to the configs in ?1.
_LOSES = " OR ".join(
    f"""{column} IS NOT NULL AND NOT EXISTS (SELECT 1 FROM answers WHERE answers.id = {column}
    AND config_id NOT IN (SELECT value FROM json_each(?1)))"""
    for column in ("answer_id", "other_answer_id")
)
_IN_A_QUIZ = "gold IS NOT NULL AND reference_key IS NULL"


def delete_configs(store: Store, config_ids: list[int]) -> None:
    """Runs keep their figures and outcomes, and the questions that were graded against a gold answer."""
    deletion = _Deletion(store, json.dumps(config_ids))
    # Otherwise the text could still be read in the file's free pages.
    store.rows("PRAGMA secure_delete = ON")
    write_in_pieces(store, deletion.steps())


def judges_that_quote(store: Store, config_ids: list[int]) -> list[int]:
    """The other configs whose prompts hold replies of these, because they judged them."""
    rows = store.rows(
        """SELECT DISTINCT verdict.config_id FROM judgments JOIN outcomes USING (run_id, position)
        JOIN answers AS verdict ON verdict.id IN (reply_first_id, reference_first_id)
        JOIN answers AS judged ON judged.id IN (answer_id, other_answer_id)
        WHERE judged.config_id IN (SELECT value FROM json_each(?))""",
        [json.dumps(config_ids)],
    )
    return [config_id for (config_id,) in rows if config_id not in config_ids]


class _Deletion:
    def __init__(self, store: Store, configs: str) -> None:
        """The long reads are made here, before any lock."""
        self._store, self._configs = store, configs
        # Oldest first, so that a delete that is cut short never brings an outdated answer back into use.
        oldest_first = f"SELECT id FROM answers WHERE config_id {AMONG_IDS} ORDER BY created_at, id"
        self._answers = [answer_id for (answer_id,) in store.rows(oldest_first, [configs])]
        quizzes = store.rows(f"SELECT DISTINCT question_key FROM outcomes WHERE {_IN_A_QUIZ}")
        self._kept_questions = {key for (key,) in quizzes}
        runs = store.rows(
            f"""SELECT run_id, max({_LOSES}), count(coalesce(answer_id, other_answer_id)) FROM outcomes
            WHERE NOT ({_IN_A_QUIZ}) GROUP BY run_id""",
            [configs],
        )
        self._losing = [run_id for run_id, loses, _ in runs if loses]
        whole = [run_id for run_id, loses, answers in runs if answers and not loses]
        self._references = sorted(self._cited_by(self._losing) - self._cited_by(whole))

    def _cited_by(self, run_ids: list[int]) -> set[int]:
        rows = self._store.rows(
            f"""SELECT id FROM reference_replies
            WHERE key IN (SELECT reference_key FROM outcomes WHERE run_id {AMONG_IDS})""",
            [json.dumps(run_ids)],
        )
        return {reference_id for (reference_id,) in rows}

    def steps(self) -> Iterator[None]:
        """The answers go last, since the same command can finish the work only while their config exists."""
        for ids in batches(self._references):
            self._store.rows(f"DELETE FROM reference_replies WHERE id {AMONG_IDS}", [ids])
            yield
        for run_id in self._losing:
            # What a grader read in a reply can be all of it, as with JSON.
            if self._store.rows(
                f"""UPDATE outcomes SET prediction = NULL WHERE run_id = ?2 AND prediction IS NOT NULL
                AND NOT ({_IN_A_QUIZ}) AND ({_LOSES}) RETURNING 1""",
                [self._configs, run_id],
            ):
                yield
        for ids in batches(self._answers):
            self._delete_answers(ids)
            yield

    def _delete_answers(self, ids: str) -> None:
        prompts = self._store.rows(f"DELETE FROM answers WHERE id {AMONG_IDS} RETURNING prompt_id", [ids])
        unused = "NOT EXISTS (SELECT 1 FROM answers WHERE {0}_id = {0}s.id)"
        questions = self._store.rows(
            f"""DELETE FROM prompts WHERE id {AMONG_IDS} AND {unused.format("prompt")}
            RETURNING question_id, (SELECT key FROM questions WHERE id = question_id)""",
            [json.dumps([prompt_id for (prompt_id,) in prompts])],
        )
        self._store.rows(
            f"""DELETE FROM questions WHERE id {AMONG_IDS}
            AND NOT EXISTS (SELECT 1 FROM prompts WHERE question_id = questions.id)""",
            [json.dumps([id_ for id_, key in questions if key not in self._kept_questions])],
        )
        self._store.rows(
            f"DELETE FROM configs WHERE id {AMONG_IDS} AND {unused.format('config')}", [self._configs]
        )
        forget_imports(self._store.db.conn)
