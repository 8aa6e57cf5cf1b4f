"""Compares a reply with the gold answer. A reply with no answer in it is never guessed at."""

import re
from dataclasses import dataclass

from console.config.dataset import Grader
from console.errors import SettingError
from console.graders.choice import find_choice
from console.graders.number import find_number, parse_number
from console.graders.text import find_phrase, says
from console.records import Answer, Question, Status
from console.text import one_line

# A few-shot prompt invites a model to go on and invent the next question.
_RUN_ON = re.compile(r"\n[ \t*#]*(?:Question|Q|Problem)(?: \d+)?\**:")


@dataclass(frozen=True, slots=True)
class Grade:
    status: Status
    prediction: str | None = None


def grader_for(question: Question, grader: Grader) -> Grader:
    if question.gold is None:
        return "none"
    if grader != "auto":
        return grader
    if question.choices or (re.fullmatch("[A-J]", question.gold) and _lists_options(question.text)):
        return "choice"
    numeric = all(parse_number(gold) is not None for gold in (question.gold, *question.also_right))
    return "number" if numeric else "text"


def _lists_options(text: str) -> bool:
    return all(re.search(rf"(?:^|[\s(]){letter}[.):]", text) for letter in "AB")


def check_gradable(questions: list[Question], grader: Grader) -> None:
    """Refuse a grader that would mark every reply to some question wrong."""
    for question in questions if grader in ("choice", "number") else ():
        if question.gold is None:
            continue
        gold = _gold_text(question)
        if grader == "choice" and not re.fullmatch("[A-Ja-j]", question.gold):
            wanted, gold = "a letter", question.gold
        elif grader == "number" and parse_number(gold) is None:
            wanted = "a number"
        else:
            continue
        raise SettingError(
            "dataset.grader",
            f"{grader} needs {wanted}, and the answer to question {one_line(question.id, 40)} is "
            f"{one_line(gold, 40)}. Use auto.",
        )


def _gold_text(question: Question) -> str:
    gold = question.gold or ""
    return question.choices[ord(gold) - ord("A")] if question.choices else gold


def grade(question: Question, answer: Answer, grader: Grader) -> Grade:
    if answer.finish_reason == "content_filter":
        return Grade("blocked")
    kind = grader_for(question, grader)
    if kind == "none":
        return Grade("ungraded")
    if kind == "ianvs":
        return grade_as_ianvs(question, answer)
    reply, cut_off = _final_part(answer.text, answer.finish_reason == "length", question.text)
    golds = (_gold_text(question), *question.also_right)
    if kind == "choice":
        prediction = find_choice(reply, question.choices, cut_off)
        right = prediction == str(question.gold).upper()
    elif kind == "number":
        prediction = find_number(reply, question.text, cut_off)
        right = prediction is not None and parse_number(prediction) in map(parse_number, golds)
    else:
        prediction = find_phrase(reply)
        right = prediction is not None and any(says(prediction, gold, question.text) for gold in golds)
        if cut_off and not right and prediction == reply.strip():
            prediction = None
    if prediction is None:
        return Grade("truncated" if cut_off else "unparsed")
    return Grade("correct" if right else "wrong", one_line(prediction))


def last_capital(text: str) -> str | None:
    return next((letter for letter in reversed(text) if letter in "ABCD"), None)


def grade_as_ianvs(question: Question, answer: Answer) -> Grade:
    """The last capital from A to D anywhere in the reply, against the same of the gold answer.

    It finds letters inside words, and with none in either it counts the reply as correct.
    """
    found, wanted = last_capital(answer.text), last_capital(question.solution or question.gold or "")
    if found == wanted or found:
        return Grade("correct" if found == wanted else "wrong", found)
    return Grade("truncated" if answer.finish_reason == "length" else "unparsed")


def _final_part(text: str, cut_off: bool, question: str) -> tuple[str, bool]:
    """The reply without its thinking or an invented next question, and whether that part was cut off."""
    reply = text.rpartition("</think>")[2].partition("<think>")[0].strip()
    # The question restated is not a next one.
    for found in _RUN_ON.finditer(reply):
        if not reply[found.end() :].lstrip("* \n").startswith(question):
            return reply[: found.start()], False
    return reply, cut_off
