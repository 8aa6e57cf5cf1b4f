"""Puts a question into words. Any change here changes cache keys, and so misses every stored answer."""

import re
from functools import lru_cache

from console.datasets.item import Item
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
        text=item.text,
        gold=item.golds[0] if item.golds else None,
        also_right=item.golds[1:],
        solution=item.solution,
        choices=item.choices,
        subject=item.subject,
        before=_joined(prefix, lead),
        after=after,
    )


@lru_cache(maxsize=256)
def _joined(prefix: str, lead: str) -> str:
    """Cached, so that the questions of a subject all refer to one long string."""
    return prefix + lead


def _around(item: Item, template: str | None, few_shot: bool) -> tuple[str, str]:
    own = item.around[0].lstrip() if item.around else ""
    if template:
        # Not str.format, which would take the braces of \boxed{} for a field.
        before, _, after = template.partition("{question}")
        topic = _topic(item.subject or "")
        return before.replace("{subject}", topic) + own, after.replace("{subject}", topic)
    if few_shot:
        return ("" if item.choices else "Question: ") + own, "\nAnswer:"
    return item.around or ("", LETTER_ONLY if item.choices else "")


def _example(item: Item, template: str | None) -> str:
    before, after = _around(item, template, few_shot=True)
    # GSM8K's <<16-3-4=9>> are notes for a calculator, not part of the solution.
    answer = re.sub(r"<<[^<>]*>>", "", item.solution) if item.solution else item.golds[0]
    asked = before + item.text + after
    return asked + ("" if asked[-1].isspace() else " " if asked.endswith(":") else "\n") + answer


def _topic(subject: str) -> str:
    return subject.replace("_", " ")
