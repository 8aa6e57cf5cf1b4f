"""The cache of raw answers. Rows are only ever added, and the newest for a prompt is the one served."""

import json
import sqlite3
import struct
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

from console.config.identity import Identity
from console.records import Answer, Conditions, Drafts, Question, Timing, Usage, canonical_json
from console.store.database import Store

ANSWER_COLUMNS = """answers.id, answers.text, finish_reason, created_at, conditions.description, logprobs,
    prompt_tokens, completion_tokens, estimated, reused_tokens, latency_s, ttft_s, decode_s, decode_tokens,
    drafted, accepted, passes, window_passes"""


@dataclass(frozen=True, slots=True)
class StoredAnswer:
    id: int
    answer: Answer


class AnswerCache:
    """The answers of one identity."""

    def __init__(self, store: Store, identity: Identity) -> None:
        self._store = store
        self._identity = identity
        self._key = identity.key

    def find(self, prompt_key: str) -> StoredAnswer | None:
        rows = self._store.rows(
            f"""SELECT {ANSWER_COLUMNS} FROM answers INDEXED BY answers_by_prompt
            JOIN conditions ON conditions.id = conditions_id
            WHERE prompt_id = (SELECT id FROM prompts WHERE key = ?)
              AND config_id = (SELECT id FROM configs WHERE key = ?)
            ORDER BY answers.id DESC LIMIT 1""",
            (prompt_key, self._key),
        )
        return stored_answer(rows[0]) if rows else None

    def holds(self, prompt_keys: list[str]) -> set[str]:
        """Those of the prompts that have an answer."""
        rows = self._store.rows(
            """SELECT wanted.value FROM json_each(?) AS wanted WHERE EXISTS (
                SELECT 1 FROM answers INDEXED BY answers_by_prompt
                WHERE prompt_id = (SELECT id FROM prompts WHERE key = wanted.value)
                  AND config_id = (SELECT id FROM configs WHERE key = ?))""",
            (json.dumps(prompt_keys), self._key),
        )
        return {key for (key,) in rows}

    def add(
        self, question: Question, style: dict[str, Any], answer: Answer, run_id: int | None = None
    ) -> StoredAnswer:
        """Commit one answer. `style` is the dataset settings that shaped its prompt."""
        with self._store.writing() as db:
            question_id = _row_id(db, "questions", key=question.key, text=question.text)
            row = {
                "config_id": _row_id(
                    db, "configs", key=self._key, identity=canonical_json(self._identity.fields)
                ),
                "prompt_id": _row_id(
                    db,
                    "prompts",
                    key=question.prompt_key,
                    question_id=question_id,
                    style=canonical_json(style),
                    messages=json.dumps(question.messages, ensure_ascii=False),
                ),
                "conditions_id": _row_id(db, "conditions", description=_description(answer.conditions)),
                "run_id": run_id,
                "created_at": answer.created_at,
                "finish_reason": answer.finish_reason,
                "text": answer.text,
                "logprobs": _packed(answer.logprobs),
            }
            for record in (answer.usage, answer.timing, answer.drafts):
                row |= _columns(record) if record else {}
            return StoredAnswer(_insert(db, "answers", row), answer)


def _row_id(db: sqlite3.Connection, table: str, **row: Any) -> int:
    """The id of the row with this first column, which is added if there is none."""
    column, value = next(iter(row.items()))
    found = db.execute(f"SELECT id FROM {table} WHERE {column} = ?", (value,)).fetchone()
    return int(found[0]) if found else _insert(db, table, row)


def _insert(db: sqlite3.Connection, table: str, row: dict[str, Any]) -> int:
    sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return db.execute(sql, tuple(row.values())).lastrowid or 0


def _packed(logprobs: tuple[float, ...] | None) -> bytes | None:
    return None if logprobs is None else struct.pack(f"<{len(logprobs)}f", *logprobs)


def _columns(record: Usage | Timing | Drafts) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


@lru_cache(maxsize=256)
def _description(conditions: Conditions) -> str:
    return canonical_json(asdict(conditions))


@lru_cache(maxsize=256)
def _conditions(description: str) -> Conditions:
    return Conditions(**json.loads(description))


def stored_answer(row: tuple[Any, ...]) -> StoredAnswer:
    """From a row of `ANSWER_COLUMNS`."""
    answer_id, text, finish_reason, created_at, conditions, packed, prompt, completion, estimated = row[:9]
    logprobs = None if packed is None else struct.unpack(f"<{len(packed) // 4}f", packed)
    usage, timing = Usage(prompt, completion, bool(estimated), row[9]), Timing(*row[10:14])
    drafts = None if row[14] is None else Drafts(*row[14:])
    answer = Answer(text, finish_reason, usage, timing, _conditions(conditions), created_at, logprobs, drafts)
    return StoredAnswer(answer_id, answer)
