"""The cache of raw answers. Rows are only ever added, and the newest for a prompt is the one served."""

import json
import sqlite3
import struct
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

from console.config.identity import Identity, as_imported
from console.conversation import calls_from_json, calls_to_json
from console.keys import canonical_json, messages_key
from console.peak_memory import PeakMemory
from console.records import Answer, Conditions, Drafts, Question, Timing, Usage
from console.store.database import Store

ANSWER_COLUMNS = """answers.id, answers.text, finish_reason, created_at, conditions.description, logprobs,
    prompt_tokens, completion_tokens, estimated, reused_tokens, latency_s, ttft_s, decode_s, decode_tokens,
    energy_j, first_text_s, drafted, accepted, passes, window_passes, answers.tool_calls,
    peak_memory_bytes, peak_memory_kind, peak_memory_shared, bytes_up, bytes_down, made_ahead, spare_s"""
# Not by id alone, since a merge adds answers that are older than those held.
NEWEST_FIRST = "answers.created_at DESC, answers.id DESC"
# Servers give no log-probabilities for a tool call, and no router reads one.
ROUTABLE = "(logprobs IS NOT NULL OR tool_calls IS NOT NULL)"


@dataclass(frozen=True, slots=True)
class StoredAnswer:
    id: int
    answer: Answer


class AnswerCache:
    """The answers of one identity, and behind them those imported under the same settings.

    A model's folder counts by its contents, so answers from the same files under another path are its own too.
    """

    def __init__(
        self, store: Store, identity: Identity, with_logprobs: bool = False, prefer_logprobs: bool = False
    ) -> None:
        """`with_logprobs` hides the answers that lack them, and `prefer_logprobs` only puts those last."""
        self._store = store
        self._usable = ROUTABLE if with_logprobs else "1"
        self._order = f"NOT {ROUTABLE}, {NEWEST_FIRST}" if prefer_logprobs else NEWEST_FIRST
        self._identity = identity
        self._key = identity.key
        self._own_keys = list({self._key, *(one.key for one in same_contents(store, identity))})
        imported = store.rows("SELECT key FROM configs WHERE key = ?", [as_imported(identity).key])
        self._imported_keys = [key for (key,) in imported]

    def find(self, prompt_key: str) -> StoredAnswer | None:
        for keys in filter(None, (self._own_keys, self._imported_keys)):
            if rows := self._store.rows(
                f"""SELECT {ANSWER_COLUMNS} FROM answers INDEXED BY answers_by_prompt
                JOIN conditions ON conditions.id = conditions_id
                WHERE prompt_id = (SELECT id FROM prompts WHERE key = ?)
                  AND {_under(len(keys))} AND {self._usable} ORDER BY {self._order} LIMIT 1""",
                (prompt_key, *keys),
            ):
                return stored_answer(rows[0])
        return None

    def holds(self, prompt_keys: list[str], imported_too: bool = True) -> set[str]:
        """Those of the prompts that have an answer."""
        keys = self._own_keys + (self._imported_keys if imported_too else [])
        rows = self._store.rows(
            f"""SELECT wanted.value FROM json_each(?) AS wanted WHERE EXISTS (
                SELECT 1 FROM answers INDEXED BY answers_by_prompt
                WHERE prompt_id = (SELECT id FROM prompts WHERE key = wanted.value)
                  AND {_under(len(keys))} AND {self._usable})""",
            (json.dumps(prompt_keys), *keys),
        )
        return {key for (key,) in rows}

    @property
    def has_imports(self) -> bool:
        return bool(self._imported_keys)

    def add(
        self, question: Question, style: dict[str, Any], answer: Answer, run_id: int | None = None
    ) -> StoredAnswer:
        """Commit one answer. `style` is the dataset settings that shaped its prompt."""
        with self._store.writing() as db:
            row = self._row(db, question, style, answer) | {"run_id": run_id}
            return StoredAnswer(_insert(db, "answers", row), answer)

    def add_new(
        self,
        answered: list[tuple[Question, Answer]],
        style: dict[str, Any] | None = None,
        run_id: int | None = None,
    ) -> int:
        """Commit those that are not held already, and count them. An import knows no style and no run."""
        added = 0
        with self._store.writing() as db:
            for question, answer in answered:
                row = self._row(db, question, style or {}, answer) | {"run_id": run_id}
                if not _id_if_held(db, row):
                    _insert(db, "answers", row)
                    added += 1
        return added

    def add_once(
        self, question: Question, style: dict[str, Any], answer: Answer, run_id: int
    ) -> StoredAnswer:
        """As `add`, unless that very answer is held already."""
        with self._store.writing() as db:
            row = self._row(db, question, style, answer) | {"run_id": run_id}
            return StoredAnswer(_id_if_held(db, row) or _insert(db, "answers", row), answer)

    def _row(
        self, db: sqlite3.Connection, question: Question, style: dict[str, Any], answer: Answer
    ) -> dict[str, Any]:
        asked = {"key": question.key, "gold": question.solution or question.gold, "text": question.text}
        row = {
            "config_id": config_id(db, self._key, self._identity),
            "prompt_id": _row_id(
                db,
                "prompts",
                key=question.prompt_key,
                question_id=_row_id(db, "questions", **asked, conversation=question.conversation.to_json()),
                style=canonical_json(style),
                messages_key=messages_key(question.messages) if question.conversation.form else None,
                messages=json.dumps(question.messages, ensure_ascii=False),
            ),
            "conditions_id": _row_id(db, "conditions", description=_description(answer.conditions)),
            "created_at": answer.created_at,
            "finish_reason": answer.finish_reason,
            "text": answer.text,
            "tool_calls": calls_to_json(answer.tool_calls),
            "logprobs": _packed(answer.logprobs),
        }
        for record in (answer.usage, answer.timing, answer.drafts, answer.memory):
            row |= _columns(record) if record else {}
        return row


def _id_if_held(db: sqlite3.Connection, row: dict[str, Any]) -> int | None:
    same = ("prompt_id", "config_id", "conditions_id", "text", "tool_calls", "latency_s")
    matches = " AND ".join(f"{name} IS ?" for name in same)
    sql = f"SELECT id FROM answers INDEXED BY answers_by_prompt WHERE {matches}"
    found = db.execute(sql, [row[name] for name in same]).fetchone()
    return int(found[0]) if found else None


def same_contents(store: Store, identity: Identity) -> list[Identity]:
    """For an identity with a local folder, the stored ones that differ from it at most in a folder's path."""
    if not identity.folders:
        return []
    rows = store.rows("""SELECT identity FROM configs WHERE identity LIKE '%weights":%'""")
    stored, wanted = (Identity(json.loads(fields)) for (fields,) in rows), identity.contents_key
    return [one for one in stored if one.contents_key == wanted]


def _under(keys: int) -> str:
    """The condition that an answer's config has one of that many keys."""
    # For the usual single key, SQLite then builds no temporary table on each lookup.
    test = "=" if keys == 1 else "IN"
    return f"config_id {test} (SELECT id FROM configs WHERE key IN ({', '.join('?' * keys)}))"


def config_id(db: sqlite3.Connection, key: str, identity: Identity) -> int:
    return _row_id(db, "configs", key=key, identity=canonical_json(identity.fields))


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


def unpacked(packed: bytes | None) -> tuple[float, ...] | None:
    return None if packed is None else struct.unpack(f"<{len(packed) // 4}f", packed)


def _columns(record: Usage | Timing | Drafts | PeakMemory) -> dict[str, Any]:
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
    logprobs = unpacked(packed)
    usage, timing = Usage(prompt, completion, bool(estimated), row[9]), Timing(*row[10:16])
    drafts = None if row[16] is None else Drafts(*row[16:20], *(count or 0 for count in row[24:28]))
    memory = None if row[21] is None else PeakMemory(row[21], row[22], bool(row[23]))
    made = (_conditions(conditions), created_at, logprobs, drafts, calls_from_json(row[20]), memory)
    answer = Answer(text, finish_reason, usage, timing, *made)
    return StoredAnswer(answer_id, answer)
