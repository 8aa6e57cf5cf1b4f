"""Puts a question into words. Any change here changes cache keys, and so misses every stored answer."""

import re
from functools import lru_cache

from console.config.template import Wording, filled, wording_of
from console.datasets.item import Item
from console.datasets.rows import column_key
from console.records import Question

LETTER_ONLY = "\nAnswer with the letter of the correct option."


def few_shot_prefix(examples: list[Item], subject: str | None, template: str | None) -> str:
    """The worked examples that lead every question of a subject. MMLU's is the wording of its paper."""
    shown = "".join(f"{_example(item, template)}\n\n" for item in examples)
    if examples and subject and not template and all(item.choices for item in examples):
        return (
            f"The following are multiple choice questions (with answers) about {_topic(subject)}.\n\n{shown}"
        )
    return shown


def render(item: Item, prefix: str, template: str | None) -> Question:
    lead, after = _around(item, template, few_shot=bool(prefix))
    return Question(
        id=item.id,
        text=_text(item, template),
        gold=item.golds[0] if item.golds else None,
        also_right=item.golds[1:],
        solution=item.solution,
        choices=item.choices,
        subject=item.subject,
        before=_joined(prefix, lead),
        after=after,
        conversation=item.conversation,
        recorded=item.recorded,
        session=item.session,
        asked_at=item.asked_at,
        private=item.private,
        pair=item.pair,
    )


@lru_cache(maxsize=256)
def _joined(prefix: str, lead: str) -> str:
    """Cached, so that the questions of a subject all refer to one long string."""
    return prefix + lead


@lru_cache(maxsize=8)
def _wording(template: str, fields: tuple[str, ...]) -> Wording:
    return wording_of(template, fields or ("question",))


def _text(item: Item, template: str | None) -> str:
    """The options follow the question, unless the template places them itself."""
    if not template or (asked := _wording(template, tuple(item.fields)).asked) == "{question}":
        return item.text
    values = {"subject": _topic(item.subject or ""), **item.fields}
    questions = [name for name in item.fields if column_key(name) == "question"]
    listings = [name for name, text in item.fields.items() if text is None and name not in questions]
    placed = listings or (item.choices and set(item.choices) <= set(item.fields.values()))
    values |= dict.fromkeys(listings, "\n".join(item.options))
    values |= dict.fromkeys(questions, item.asked if placed else item.text)
    text = filled(asked, values.get)
    if questions:
        return text
    return "\n".join([*filter(None, [item.context]), text, *(() if placed else item.options)])


def _around(item: Item, template: str | None, few_shot: bool) -> tuple[str, str]:
    own = item.around[0].lstrip() if item.around else ""
    if template:
        before, _, after = _wording(template, tuple(item.fields))
        topic = _topic(item.subject or "")
        return before.replace("{subject}", topic) + own, after.replace("{subject}", topic)
    if few_shot:
        return ("" if item.choices else "Question: ") + own, "\nAnswer:"
    return item.around or ("", LETTER_ONLY if item.choices else "")


def _example(item: Item, template: str | None) -> str:
    before, after = _around(item, template, few_shot=True)
    # GSM8K's <<16-3-4=9>> are notes for a calculator, not part of the solution.
    answer = re.sub(r"<<[^<>]*>>", "", item.solution) if item.solution else item.golds[0]
    asked = before + _text(item, template) + after
    return asked + ("" if asked[-1].isspace() else " " if asked.endswith(":") else "\n") + answer


def _topic(subject: str) -> str:
    return subject.replace("_", " ")
