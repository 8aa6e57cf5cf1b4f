"""Read-only views across every cached config, for the plan's near misses and for the inspector."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from console.config.identity import Identity
from console.conversation import ReplyForm
from console.errors import InputError
from console.keys import messages_key
from console.records import Answer, Question
from console.store.answers import ANSWER_COLUMNS, NEWEST_FIRST, ROUTABLE, stored_answer
from console.store.database import Store

_PAGE = 500
# Release 0.1.0 kept a chat's earlier turns only among its prompt's messages.
_IS_ONE_TURN = "(conversation IS NULL AND tool_calls IS NULL AND json_array_length(messages) = 1)"
_WITH_QUESTION = "JOIN prompts ON prompts.id = prompt_id JOIN questions ON questions.id = question_id"


@dataclass(frozen=True)
class CachedConfig:
    id: int
    identity: Identity
    answers: int
    newest_at: float

    def to_dict(self) -> dict[str, Any]:
        own = {"answers": self.answers, "newest_at": self.newest_at, "imported": self.identity.imported}
        return {"id": self.identity.short_key, **own, "identity": self.identity.fields}


@dataclass(frozen=True)
class OtherAnswers:
    """Answers to some questions, all under one identity and one way of prompting."""

    identity: Identity
    style: dict[str, Any]
    same_prompts: bool
    questions: int


def cached_configs(store: Store) -> list[CachedConfig]:
    rows = store.rows(
        """SELECT id, identity, (SELECT count(*) FROM answers WHERE config_id = configs.id),
            (SELECT max(created_at) FROM answers WHERE config_id = configs.id) FROM configs"""
    )
    return [CachedConfig(id_, Identity(json.loads(fields)), n, at) for id_, fields, n, at in rows if n]


def looks_like_config(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{4,32}", name))


def find_config(configs: list[CachedConfig], name: str) -> CachedConfig:
    """By the start of its key."""
    found = [one for one in configs if looks_like_config(name) and one.identity.key.startswith(name.lower())]
    if len(found) != 1:
        problem = "more than one cached config's id starts with" if found else "no cached config has the id"
        raise InputError(f"{problem} {name}. See `cloudedge-console cache list`.")
    return found[0]


def answers_elsewhere(
    store: Store, questions: list[Question], with_logprobs: bool = False
) -> list[OtherAnswers]:
    """What the store holds for these questions, under any settings.

    An import knows only the whole prompt, so that is looked for as well as the bare question.
    """
    rows = store.rows(
        f"""WITH wanted AS MATERIALIZED (
            SELECT key AS place, json_extract(value, '$[0]') AS question, json_extract(value, '$[1]') AS prompt
            FROM json_each(?)
        ), found AS (
            SELECT place, prompts.id, prompts.key = prompt AS same FROM wanted
            CROSS JOIN questions ON questions.key = question CROSS JOIN prompts ON question_id = questions.id
            UNION SELECT place, prompts.id, 1 FROM wanted CROSS JOIN prompts ON prompts.key = prompt
        )
        SELECT identity, iif(same, '{{}}', style) AS how, same, count(DISTINCT place)
        FROM found CROSS JOIN prompts ON prompts.id = found.id CROSS JOIN answers ON prompt_id = found.id
        JOIN configs ON configs.id = config_id
        WHERE NOT ? OR {ROUTABLE} GROUP BY config_id, how, same""",
        (json.dumps([(question.key, question.prompt_key) for question in questions]), with_logprobs),
    )
    return [
        OtherAnswers(Identity(json.loads(fields)), json.loads(style), bool(same), count)
        for fields, style, same, count in rows
    ]


def other_forms(
    store: Store, identity: Identity, questions: list[Question]
) -> list[tuple[Question, ReplyForm]]:
    """Those whose very messages it has answered with other tools or another format, each with one such form."""
    keys = [messages_key(one.messages) if one.conversation.form else one.prompt_key for one in questions]
    rows = store.rows(
        """SELECT wanted.key, prompts.key, json_remove(conversation, '$.earlier', '$.later')
        FROM json_each(?) AS wanted CROSS JOIN prompts ON prompts.key = value OR messages_key = value
        CROSS JOIN questions ON questions.id = question_id
        WHERE EXISTS (SELECT 1 FROM answers INDEXED BY answers_by_prompt
            WHERE prompt_id = prompts.id AND config_id = (SELECT id FROM configs WHERE key = ?))""",
        [json.dumps(keys), identity.key],
    )
    found = {place: form for place, key, form in rows if key != questions[place].prompt_key}
    return [(questions[place], ReplyForm.of(json.loads(form or "{}"))) for place, form in found.items()]


def conversations_answered(store: Store, config_id: int) -> int:
    """The prompts that `served_blocks` leaves out."""
    sql = f"""SELECT count(DISTINCT prompt_id) FROM answers {_WITH_QUESTION}
        WHERE config_id = ? AND NOT {_IS_ONE_TURN}"""
    return int(store.rows(sql, [config_id])[0][0])


def served_blocks(
    store: Store, config_id: int
) -> Iterator[tuple[str | None, Iterator[tuple[str, str | None, Answer]]]]:
    """A config's newest answer to each one-turn prompt, with that prompt and its gold answer, a page at a time.

    Imported answers are grouped by the config that Ianvs had for them. Our own are one group.
    """
    newest = store.rows(
        f"""SELECT id, imported FROM (
            SELECT answers.id, json_extract(description, '$.imported') AS imported,
                row_number() OVER (
                    PARTITION BY prompt_id, json_extract(description, '$.imported') ORDER BY {NEWEST_FIRST}
                ) AS place
            FROM answers JOIN conditions ON conditions.id = conditions_id {_WITH_QUESTION}
            WHERE config_id = ? AND {_IS_ONE_TURN}
        ) WHERE place = 1 ORDER BY imported, id""",
        [config_id],
    )
    for imported, rows in groupby(newest, key=lambda row: row[1]):
        yield imported, _with_prompts(store, [row[0] for row in rows])


def _with_prompts(store: Store, answer_ids: list[int]) -> Iterator[tuple[str, str | None, Answer]]:
    for first in range(0, len(answer_ids), _PAGE):
        for messages, gold, *answer in store.rows(
            f"""SELECT messages, gold, {ANSWER_COLUMNS} FROM answers
            JOIN conditions ON conditions.id = conditions_id {_WITH_QUESTION}
            WHERE answers.id IN (SELECT value FROM json_each(?)) ORDER BY answers.id""",
            [json.dumps(answer_ids[first : first + _PAGE])],
        ):
            yield json.loads(messages)[-1]["content"], gold, stored_answer(tuple(answer)).answer
