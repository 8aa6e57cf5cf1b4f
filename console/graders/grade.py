"""Finds a reply's final answer, and compares it with the gold answer or the reference's. It never guesses."""

import re
from collections.abc import Callable

from console.conversation import ToolCall
from console.graders.agreement import answer_part, bare_label, with_golds
from console.graders.as_ianvs import read_as_ianvs
from console.graders.as_json import grade_json
from console.graders.choice import find_choice
from console.graders.expected import UNSOUND_REFERENCE, Expected, Grade, plain_grade
from console.graders.final import FinalPart, final_part
from console.graders.formula import find_formula, words_in
from console.graders.label import find_label, label_of
from console.graders.mentions import APPROXIMATELY
from console.graders.number import find_number
from console.graders.sentences import SENTENCE_CHARS
from console.graders.text import answering_phrase, hedges, says
from console.graders.tool import grade_calls
from console.graders.values import equals_gold, number_in, parse_number
from console.graders.wording import SENTENCE_END
from console.records import Answer, FinishReason, Grader, Question, Reference
from console.text import one_line

SameFormula = Callable[[str, str], bool]
Reading = tuple[str | None, bool]
"""The answer that was found, if any, and whether it is right."""


def grade(question: Question, answer: Answer, grader: Grader, reference: Reference | None = None) -> Grade:
    """In this process, and with no time limit. A run grades through `GradingProcess`."""
    expected = Expected.of(question, grader, reference)
    return grade_reply(expected, answer.text, answer.finish_reason, tool_calls=answer.tool_calls)


def _by_algebra(gold: str, prediction: str) -> bool:
    from console.graders.algebra import same_formula

    return same_formula(gold, prediction)


def grade_reply(
    expected: Expected,
    reply: str,
    finish_reason: FinishReason,
    same_formula: SameFormula = _by_algebra,
    tool_calls: tuple[ToolCall, ...] = (),
) -> Grade:
    if plain := plain_grade(expected, reply, finish_reason, tool_calls):
        return plain
    if expected.grader in ("json", "tool"):
        return _grade_structure(expected, reply, finish_reason, tool_calls)
    if expected.reference:
        return _grade_agreement(expected, expected.reference, reply, finish_reason, same_formula)
    if expected.grader == "ianvs":
        return read_as_ianvs(expected.golds[0], reply, finish_reason)
    # A gold answer that is itself JSON or XML is compared with the reply's own.
    unwrap = not re.match(r'\s*(?:\[?\s*\{\s*"|<\w+>)', expected.golds[0])
    part = final_part(reply, finish_reason == "length", expected.question, unwrap)
    prediction, right = _read(expected, part, same_formula)
    if prediction is None:
        return Grade("truncated" if part.cut_off else "unparsed")
    return Grade("correct" if right else "wrong", one_line(prediction))


def _grade_structure(
    expected: Expected, reply: str, finish_reason: FinishReason, tool_calls: tuple[ToolCall, ...]
) -> Grade:
    cut_off = finish_reason == "length"
    try:
        if expected.grader == "json":
            found = grade_json(expected, reply, cut_off)
        else:
            found = grade_calls(expected, reply, tool_calls, cut_off)
    except RecursionError:
        return Grade("unparsed")
    # A question whose reference is unsound is left out for every reply alike, even a blocked one.
    return Grade("blocked") if finish_reason == "content_filter" and found.status != "ungraded" else found


def _grade_agreement(
    expected: Expected,
    reference: Reference,
    reply: str,
    finish_reason: FinishReason,
    same_formula: SameFormula,
) -> Grade:
    if (as_gold := with_golds(expected, reference)) is None:
        return UNSOUND_REFERENCE
    found = grade_reply(as_gold, reply, finish_reason, same_formula)
    if found.status in ("correct", "blocked"):
        return found
    part = final_part(reply, finish_reason == "length", expected.question)
    # A reference may hedge, which a gold answer never does. The same words still agree with it.
    if part.text == answer_part(reference, expected.question).text:
        return Grade("correct", one_line(as_gold.golds[0]))
    # Without a set of labels, another label cannot be told from no label, unless it stands alone.
    other = bare_label(part) if expected.grader == "label" and not expected.labels else None
    return Grade("wrong", one_line(other)) if other and found.status == "unparsed" else found


def _read(expected: Expected, part: FinalPart, same_formula: SameFormula) -> Reading:
    if expected.grader == "choice":
        letter = find_choice(part.text, expected.choices, part.cut_off)
        return letter, letter in expected.golds
    if expected.grader == "label":
        label = find_label(part.text, expected.labels, part.cut_off)
        return label, label in [label_of(gold, expected.labels) for gold in expected.golds]
    if expected.grader == "text":
        return _read_text(expected, part)
    if all(number_in(gold) is not None for gold in expected.golds):
        return _read_number(expected, part, same_formula)
    if name := words_in(expected.golds[0]):
        return _read(
            Expected("choice" if re.fullmatch("[A-J]", name) else "text", "", (name,)), part, same_formula
        )
    formula = find_formula(part.text, part.cut_off)
    return formula, formula is not None and any(same_formula(gold, formula) for gold in expected.golds)


def _read_number(expected: Expected, part: FinalPart, same_formula: SameFormula) -> Reading:
    number = find_number(part.text, expected.question, part.cut_off)
    if number is None:
        return None, False
    # In "1/3 ≈ 0.33", either may be the gold answer.
    forms = re.split(APPROXIMATELY, number)
    if any(equals_gold(form, gold, part.text) for form in forms for gold in expected.golds):
        return number, True
    if parse_number(forms[0]) is not None:
        return number, False
    # 2^{10} is a way to write 1024. But 17 + 25 is not yet an answer, and nor is the question's own formula.
    finished = expected.grader == "math" or re.search(r"\^|frac|sqrt|√|binom", number)
    if not finished or _squeezed(number) in _squeezed(expected.question):
        return number, False
    return number, any(same_formula(number_in(gold) or gold, forms[0]) for gold in expected.golds)


def _squeezed(formula: str) -> str:
    return re.sub(r"[\s{}]", "", formula)


def _read_text(expected: Expected, part: FinalPart) -> Reading:
    phrase = answering_phrase(part.text)
    rivals = tuple(
        label for label in expected.labels if label.casefold() not in map(str.casefold, expected.golds)
    )
    if phrase is None or (
        not expected.golds[1:] and hedges(phrase, expected.golds[0], expected.question, rivals)
    ):
        return None, False
    for gold in expected.golds:
        # A gold answer of several sentences, or with an abbreviation, cannot be within one sentence.
        spans_sentences = SENTENCE_END.search(gold.rstrip(".!?。"))
        within = part.text[: SENTENCE_CHARS + len(gold)] if spans_sentences else phrase
        if says(within, gold, expected.question, rivals):
            return phrase, True
    return None if part.cut_off and phrase == part.text else phrase, False
