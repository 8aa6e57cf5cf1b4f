"""Pages and searches through one config's answers, for the inspector."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from console.conversation import NO_CONVERSATION, Conversation
from console.records import Answer, Message
from console.store.answers import ANSWER_COLUMNS, NEWEST_FIRST, stored_answer
from console.store.database import Store


@dataclass(frozen=True, slots=True)
class Found:
    id: int
    question: str
    answer: Answer
    conversation: Conversation = NO_CONVERSATION


def page_of_answers(
    store: Store, config_id: int, search: str, after: Found | None, limit: int
) -> list[Found]:
    """Newest first, from the one that follows `after`. A search is of every turn, tool and reply, in any case."""
    operator, pattern = _matcher(search)
    # No index helps here, and one for words would tax every commit. The inner query reads only what it tests.
    matching = f"""AND (answers.text {operator} OR {_in_json("tool_calls", operator)}
        OR EXISTS (SELECT 1 FROM prompts JOIN questions ON questions.id = question_id
            WHERE prompts.id = prompt_id
            AND (questions.text {operator} OR {_in_json("conversation", operator)})))"""
    rows = store.rows(
        f"""SELECT questions.text, conversation, {ANSWER_COLUMNS} FROM answers
        JOIN conditions ON conditions.id = conditions_id
        JOIN prompts ON prompts.id = prompt_id JOIN questions ON questions.id = question_id
        WHERE answers.id IN (
            SELECT id FROM answers WHERE config_id = ?2 AND (created_at, id) < (?3, ?4)
            {matching if search else ""} ORDER BY {NEWEST_FIRST} LIMIT ?5
        ) ORDER BY {NEWEST_FIRST}""",
        (pattern, config_id, *((after.answer.created_at, after.id) if after else (math.inf, 0)), limit),
    )
    return [
        Found(row[2], row[0], stored_answer(row[2:]).answer, Conversation.from_json(row[1])) for row in rows
    ]


def _in_json(column: str, operator: str) -> str:
    """It searches the texts and not the syntax, in which quotes are escaped and "user" is everywhere."""
    return f"""({column} IS NOT NULL AND EXISTS (SELECT 1 FROM json_tree({column}) AS node
        WHERE node.type = 'text' AND node.key NOT IN ('role', 'type', 'id', 'tool_call_id')
        AND node.atom {operator}))"""


def _matcher(search: str) -> tuple[str, str]:
    """LIKE is the faster, but knows the cases of ASCII letters only."""
    if search.isascii():
        return r"LIKE ?1 ESCAPE '\'", "%" + re.sub(r"[\\%_]", r"\\\g<0>", search) + "%"

    def either_case(letter: str) -> str:
        forms = {form for form in (letter, letter.lower(), letter.upper()) if len(form) == 1}
        return f"[{''.join(forms)}]" if len(forms) > 1 or letter in "*?[" else letter

    return "GLOB ?1", f"*{''.join(map(either_case, search))}*"


def prompt_of(store: Store, answer_id: int) -> list[Message]:
    rows = store.rows(
        "SELECT messages FROM prompts WHERE id = (SELECT prompt_id FROM answers WHERE id = ?)", [answer_id]
    )
    return list(json.loads(rows[0][0])) if rows else []


def last_written_with(store: Store, config_id: int, model: str) -> dict[str, Any] | None:
    """The side's settings in the run that made a config's newest answer, if a run did."""
    rows = store.rows(
        f"""SELECT job FROM runs
        WHERE id = (SELECT run_id FROM answers WHERE config_id = ? ORDER BY {NEWEST_FIRST} LIMIT 1)""",
        [config_id],
    )
    job = json.loads(rows[0][0]) if rows else {}
    sides = [job[side] for side in ("edge", "cloud") if job.get(side, {}).get("model") == model]
    return sides[0] if len(sides) == 1 else None
