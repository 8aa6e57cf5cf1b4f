"""Read-only views across every cached config, for the plan's near misses and for the inspector."""

import json
from dataclasses import dataclass
from typing import Any

from console.config.identity import Identity
from console.records import Answer, Question
from console.store.answers import ANSWER_COLUMNS, stored_answer
from console.store.database import Store


@dataclass(frozen=True)
class CachedConfig:
    id: int
    identity: Identity
    answers: int
    newest_at: float


@dataclass(frozen=True)
class OtherAnswers:
    """Answers to some questions, all under one identity and one way of prompting."""

    identity: Identity
    style: dict[str, Any]
    same_prompts: bool
    questions: int


def cached_configs(store: Store) -> list[CachedConfig]:
    rows = store.rows(
        """SELECT configs.id, identity, held.answers, answers.created_at
        FROM (SELECT config_id, count(*) AS answers, max(id) AS newest FROM answers GROUP BY config_id) AS held
        JOIN configs ON configs.id = held.config_id JOIN answers ON answers.id = held.newest"""
    )
    return [CachedConfig(id_, Identity(json.loads(fields)), count, at) for id_, fields, count, at in rows]


def answers_elsewhere(store: Store, questions: list[Question]) -> list[OtherAnswers]:
    """What the store holds for these questions, under any settings."""
    rows = store.rows(
        """SELECT identity, style, prompts.key = json_extract(wanted.value, '$[1]') AS same,
            count(DISTINCT wanted.key)
        FROM json_each(?) AS wanted
        CROSS JOIN questions ON questions.key = json_extract(wanted.value, '$[0]')
        CROSS JOIN prompts ON prompts.question_id = questions.id
        CROSS JOIN answers ON answers.prompt_id = prompts.id
        JOIN configs ON configs.id = answers.config_id
        GROUP BY config_id, style, same""",
        (json.dumps([(question.key, question.prompt_key) for question in questions]),),
    )
    return [
        OtherAnswers(Identity(json.loads(fields)), json.loads(style), bool(same), count)
        for fields, style, same, count in rows
    ]


def latest_answers(store: Store, config_id: int, limit: int) -> list[tuple[str, Answer]]:
    """A config's newest answers, each with its bare question."""
    rows = store.rows(
        f"""SELECT questions.text, {ANSWER_COLUMNS} FROM answers
        JOIN conditions ON conditions.id = conditions_id
        JOIN prompts ON prompts.id = prompt_id JOIN questions ON questions.id = question_id
        WHERE config_id = ? ORDER BY answers.id DESC LIMIT ?""",
        (config_id, limit),
    )
    return [(row[0], stored_answer(row[1:]).answer) for row in rows]
