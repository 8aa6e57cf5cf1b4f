"""Reads the answer out of a reference, so that it can stand in for a gold answer."""

import re

from console.graders.as_ianvs import last_capital
from console.graders.choice import find_choice
from console.graders.choosing import USUAL_LABELS
from console.graders.expected import Expected
from console.graders.final import FinalPart, final_part
from console.graders.formula import find_formula, is_formula
from console.graders.label import find_label, label_of
from console.graders.mentions import APPROXIMATELY
from console.graders.notation import plain_numbers
from console.graders.number import find_number
from console.graders.terms import terms
from console.graders.text import answering_phrase
from console.graders.units import unit_after
from console.graders.values import number_in
from console.records import Reference

_IS = re.compile(r" (?:is|are|was|were) ")
_CALCULATOR_NOTE = re.compile(r"<<[^<>]*>>")
_LEAD_IN = re.compile(r".*(?:\bis\b|:) ")
_BARE_LABEL = re.compile(r"(?!I\b|Sorry\b)[^\s,.!?]{1,60}(?:[ .][^\s,.!?]{1,40}){0,3}")


def with_golds(expected: Expected, reference: Reference) -> Expected | None:
    """What is expected, with the reference's answer as the gold one. None if it gives no answer."""
    part = answer_part(reference, expected.question)
    golds: tuple[str | None, ...]
    if expected.grader == "label":
        return _with_label(expected, part)
    if expected.grader == "ianvs":
        golds = (last_capital(reference.text),)
    elif expected.grader == "choice":
        golds = (find_choice(part.text, expected.choices, part.cut_off),)
    elif expected.grader == "text":
        golds = (_words(part, expected.question),)
    else:
        golds = _numbers(part, expected.question)
        formula = find_formula(part.text, part.cut_off) if expected.grader == "math" else None
        golds = (formula,) if formula and (not golds or _is_more_than_a_number(formula)) else golds
    found = tuple(filter(None, golds))
    return expected._replace(golds=found, reference=None) if found else None


def answer_part(reference: Reference, question: str) -> FinalPart:
    return final_part(reference.text, reference.finish_reason == "length", question)


def _numbers(part: FinalPart, question: str) -> tuple[str, ...]:
    """With the unit, so that 3 days do not agree with 3 weeks. "1/3 ≈ 0.33" gives two forms of one answer."""
    forms = re.split(APPROXIMATELY, find_number(part.text, question, part.cut_off) or "")
    text, found = plain_numbers(part.text), []
    for form in filter(number_in, forms):
        unit = unit_after(form, text)
        in_percent = re.search(rf"(?<![\d.]){re.escape(form)} ?%", text)
        found.append(f"{form}%" if in_percent else f"{form} {unit.split()[-1]}" if unit else form)
    return tuple(found)


def _is_more_than_a_number(formula: str) -> bool:
    """As "x = 2, x = 3" and "x > 2" are, and "17 + 25 = 42" and "x = 5" are not."""
    working, _, result = _CALCULATOR_NOTE.sub("", formula).rpartition("=")
    has_several = re.search(r"[<>]|=.*(?:,|\bor\b|\band\b)", working) or re.search(
        r"\d (?:and|or) -?\d", result
    )
    return bool(has_several) or (number_in(result) is None and is_formula(result.strip()))


def _words(part: FinalPart, question: str) -> str | None:
    """Of "The capital of France is Paris", only "Paris", since the rest repeats the question."""
    phrase = answering_phrase(part.text)
    if not phrase or (part.cut_off and part.text.endswith(phrase)) or not any(map(str.isalnum, phrase)):
        return None
    asked = {"it", *terms(question)}
    halves = _IS.split(phrase, maxsplit=1)
    new = [half for half in halves if not asked.issuperset(terms(half))]
    # Where the question offers alternatives, the half that repeats it may be the answer.
    return new[0] if len(new) == 1 and "or" not in asked else phrase


def bare_label(part: FinalPart) -> str | None:
    """The few words that are all of a reply, apart from an opening such as "Category:"."""
    if part.cut_off or len(part.text) > 200 or "\n" in part.text:
        return None
    label = _LEAD_IN.sub("", part.text.replace("*", ""), count=1).strip(" .!\"'`。")
    return label if _BARE_LABEL.fullmatch(label) and " or " not in label else None


def _with_label(expected: Expected, part: FinalPart) -> Expected | None:
    """Where the dataset shows no set of labels, the reference has to."""
    own = (label,) if (label := bare_label(part)) else ()
    usual = [labels for labels in USUAL_LABELS if not own or label_of(own[0], labels) in labels]
    for labels in [expected.labels] if expected.labels else [*usual, own]:
        if labels and (gold := find_label(part.text, labels, part.cut_off)):
            return expected._replace(golds=(gold,), labels=labels, reference=None)
    return None
