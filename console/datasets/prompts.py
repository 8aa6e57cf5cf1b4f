"""Puts a question into words. Any change here changes cache keys, and so misses every stored answer."""

from console.datasets.simple import Item
from console.records import Question

_LETTER_ONLY = "\nAnswer with the letter of the correct option."


def few_shot_prefix(examples: list[Item], subject: str | None) -> str:
    """The worked examples that lead every question of a subject. MMLU's is the wording of its paper."""
    if not examples:
        return ""
    shown = "".join(
        f"{_lead(item)}{item.text}\nAnswer: {item.solution or item.golds[0]}\n\n" for item in examples
    )
    if subject and all(item.choices for item in examples):
        topic = subject.replace("_", " ")
        return f"The following are multiple choice questions (with answers) about {topic}.\n\n{shown}"
    return shown


def _lead(item: Item) -> str:
    return "" if item.choices else "Question: "


def render(items: list[Item], prefix: str) -> list[Question]:
    # Built once, so that every question refers to the same long string.
    before = {lead: prefix + lead if prefix else "" for lead in {_lead(item) for item in items}}
    return [
        Question(
            id=item.id,
            text=item.text,
            gold=item.golds[0] if item.golds else None,
            also_right=item.golds[1:],
            choices=item.choices,
            subject=item.subject,
            before=before[_lead(item)],
            after="\nAnswer:" if prefix else _LETTER_ONLY if item.choices else "",
        )
        for item in items
    ]
