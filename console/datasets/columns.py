"""Which column holds what: as the job says, or else by the names that datasets commonly use."""

import re
from dataclasses import dataclass

from console.config.dataset import Columns
from console.datasets.rows import Row, column_key
from console.errors import InputError
from console.text import nearest

# In order of preference.
COMMON_NAMES = {
    "question": ("question", "query", "prompt", "problem", "instruction", "input", "turns", "questions", "text"),
    "answer": (
        "answer", "correctanswer", "gold", "goldanswer", "answerkey", "finalanswer", "groundtruth", "answers",
        "target", "label", "correct", "expected", "expectedanswer", "response", "solution", "output",
    ),
    "choices": ("choices", "options"),
    "subject": ("subject", "level4dim", "subdomain", "category", "topic", "domain"),
    "id": ("id", "recordid", "questionid", "requestid"),
}  # fmt: skip
_OPTION_COLUMN = re.compile(r"(?:choice|option|answer|ending)(\d\d?)|(?:choice|option|answer|op)?([a-j])")
_WRONG_OPTION = re.compile(r"(?:incorrectanswer|distractor)\d")


@dataclass(frozen=True)
class Roles:
    question: str
    answer: str | None
    choices: tuple[str, ...]
    """One column that lists the options, or a column for each."""
    subject: str | None
    id: str | None
    wrong_options: tuple[str, ...]
    """As in GPQA, where the right option is the answer column, and none has a letter."""
    ianvs: bool
    """Ianvs' rows, whose prompt is `prompt` and then `query`, exactly as written."""


def question_names(columns: Columns) -> list[str]:
    return [column_key(columns.question)] if columns.question else list(COMMON_NAMES["question"])


def find_roles(rows: list[Row], columns: Columns, warnings: list[str]) -> Roles:
    present = list({name: None for row in rows for name in row.cells})
    path = rows[0].path
    lettered = _option_columns(present)
    # Ianvs reads no other column, but a file of someone else's with these two names may have options.
    has_more = lettered or {"question", *COMMON_NAMES["choices"]} & set(present)
    ianvs = (
        not columns.question
        and {"query", "response"} <= set(present)
        and ("level4dim" in present or not has_more)
    )

    def named(role: str, name: str) -> str:
        if column_key(name) not in present:
            raise InputError(
                f"{path} has no column {name}, which dataset.columns.{role} names. It has {_all(present)}."
            )
        return column_key(name)

    def find(role: str) -> str | None:
        if role != "choices" and (given := getattr(columns, role)):
            return named(role, given)
        found = [name for name in COMMON_NAMES[role] if name in present]
        if role in ("question", "answer") and len(found) > 1 and found[0] != role:
            warnings.append(
                f"{path}: {found[0]} is read as the {role}, and {found[1]} is not. Choose in dataset.columns."
            )
        known = {name for names in COMMON_NAMES.values() for name in names} | set(lettered)
        if not found and (
            guess := nearest(role, [name for name in present if name not in known], cutoff=0.8)
        ):
            warnings.append(f"{path}: the column {guess} is not read. Did you mean {role}?")
        return found[0] if found else None

    if (question := "query" if ianvs else find("question")) is None:
        raise rows[0].error(
            f"there is no question, only {_all(present)}. Name it in dataset.columns.question."
        )
    choices = tuple(named("choices", name) for name in columns.choices)
    if not choices and not ianvs:
        choices = (listed,) if (listed := find("choices")) else lettered
    answer = "response" if ianvs and not columns.answer else find("answer")
    wrong = () if choices else tuple(sorted(filter(_WRONG_OPTION.fullmatch, present)))
    return Roles(question, answer, choices, find("subject"), find("id"), wrong, ianvs)


def _option_columns(present: list[str]) -> tuple[str, ...]:
    """Such as choice0, option_1 or A, in the order of their names."""
    names = {
        int(match[1]) if match[1] else ord(match[2]): name
        for name in present
        if (match := _OPTION_COLUMN.fullmatch(name))
    }
    return tuple(names[place] for place in sorted(names)) if len(names) > 1 else ()


def _all(present: list[str]) -> str:
    return ", ".join([name for name in present if name][:20])
