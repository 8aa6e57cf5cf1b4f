"""The reference with which a question's replies are compared."""

from console.graders.choosing import gold_text
from console.records import Answer, Question, Reference


def known_reference(question: Question) -> Reference | None:
    """None where it takes the cloud's answer, or where there is none."""
    if question.compared_with != "gold":
        return question.recorded if question.compared_with == "log" else None
    if question.gold is None:
        return None
    option = f"{question.gold}. " if question.choices else ""
    return Reference(question.solution or option + gold_text(question))


def cloud_reference(answer: Answer, model: str) -> Reference:
    return Reference(answer.text, answer.tool_calls, answer.finish_reason, model)


def equals_reference(reply: str, reference: str) -> bool:
    """Such a reply needs no judge."""
    return reply.strip() == reference.strip()
