"""Chooses each question's grader, and the labels that its reply must choose from."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from console.conversation import ReplyForm
from console.errors import SettingError
from console.graders.calls import gold_calls, offered
from console.graders.formula import is_formula, is_latex
from console.graders.json_text import parse_json
from console.graders.values import number_in
from console.records import Grader, Question

MOST_LABELS = 200
_LABEL_CHARS = 60
_MOST_RIVALS = 30
# In a closed set, few questions have a gold answer that no other question has.
_MOST_UNIQUE_SHARE = 1 / 3
USUAL_LABELS = (
    ("mixed", "negative", "neutral", "positive"),
    ("ham", "spam"),
    ("non-toxic", "toxic"),
    ("safe", "unsafe"),
    ("contradiction", "entailment", "neutral"),
    ("maybe", "no", "yes"),
)
"""A few rows are enough to show that these are labels."""
# The one-word golds that make a question one of yes or no, whatever else its dataset holds.
_PLAIN_TRUTH = frozenset({"yes", "no", "true", "false"})
# With this share of LaTeX among its golds, a dataset is mathematics, and 4t is a formula and not a weight.
_LEAST_LATEX_SHARE = 0.05


def grader_for(question: Question, grader: Grader) -> Grader:
    if question.compared_with != "gold":
        return question.grader
    if question.gold is None:
        has_a_schema = schema_of(question.conversation.form) is not None
        return "json" if grader == "json" and has_a_schema else "none"
    if grader != "auto" or question.grader != "auto":
        return question.grader if grader == "auto" else grader
    if question.conversation.form and (
        structured := _for_structure(question.conversation.form, question.gold)
    ):
        return structured
    if question.choices or (
        re.fullmatch(r"[A-J]|\([A-J]\)", question.gold) and _lists_options(question.text)
    ):
        return "choice"
    golds = (question.gold, *question.also_right)
    if all(number_in(gold) is not None for gold in golds):
        return "number"
    if all(map(_is_yes_or_no, golds)):
        return "label"
    return "math" if is_formula(question.gold, question.text) else "text"


def _for_structure(form: ReplyForm, gold: str) -> Grader | None:
    """A plain gold answer keeps its usual grader, which also finds it inside a JSON reply."""
    wants_json = schema_of(form) is not None
    with suppress(ValueError):
        # Where either kind of reply may be right, {"name": "Ada"} is a call only if Ada is a function.
        calls_its_tools = {call.name for call in gold_calls(gold)} <= offered(form).keys()
        if form.tools and (calls_its_tools or not wants_json):
            return "tool"
    with suppress(ValueError):
        if wants_json and isinstance(parse_json(gold), dict | list):
            return "json"
    return None


def grader_without_gold(question: Question) -> Grader:
    """What `auto` stands for when a reply is compared with a reference."""
    form = question.conversation.form
    if form.tools and form.tool_choice != "none":
        return "tool"
    return "json" if schema_of(form) is not None else "choice" if question.choices else "none"


def schema_of(form: ReplyForm) -> Any:
    """The JSON Schema that the reply's text must meet. None if it need not be JSON."""
    wanted = form.response_format or {}
    if wanted.get("type") == "json_schema":
        named = wanted.get("json_schema")
        return named["schema"] if isinstance(named, dict) and named.get("schema") is not None else {}
    return {"type": "object"} if wanted.get("type") == "json_object" else None


def _is_yes_or_no(gold: str) -> bool:
    return gold.casefold().rstrip(".") in _PLAIN_TRUTH


def _lists_options(text: str) -> bool:
    return all(re.search(rf"(?:^|[\s(]){letter}[.):]", text) for letter in "AB")


def in_their_dataset(questions: list[Question], grader: Grader) -> list[Question]:
    """Adds what only the whole dataset shows: that its golds are mathematics, or a small set of labels."""
    kinds = (
        ("label", "text", "math") if grader == "auto" else (grader,) if grader in ("label", "text") else ()
    )
    worded = {place: one for place, one in enumerate(questions) if grader_for(one, grader) in kinds}
    golds = list({(one.text, gold_text(one)): gold_text(one) for one in worded.values()}.values())
    if grader == "auto" and golds and sum(map(is_latex, golds)) > _LEAST_LATEX_SHARE * len(questions):
        changed = {place: replace(one, grader="math") for place, one in worded.items() if _in_symbols(one)}
    elif labels := _labels(golds, grader):
        closed = grader == "auto" and _is_closed(golds) and not any(one.also_right for one in worded.values())
        known = closed or grader == "label" or len(labels) <= _MOST_RIVALS
        chosen: Grader = "label" if closed else "auto"
        changed = {
            place: replace(one, labels=labels, grader=chosen) for place, one in worded.items() if known
        }
    else:
        changed = {}
    questions = [changed.get(place, question) for place, question in enumerate(questions)]
    return _with_recorded_labels(questions) if grader == "label" else questions


def _with_recorded_labels(questions: list[Question]) -> list[Question]:
    """A question with no gold answer takes the labels of those that have one, or else of the recorded replies."""
    if all(one.labels for one in questions):
        return questions
    from console.graders.agreement import answer_part, bare_label

    recorded = (bare_label(answer_part(one.recorded, one.text)) for one in questions if one.recorded)
    labels = next((one.labels for one in questions if one.labels), ()) or _labels(
        [label for label in recorded if label], "label"
    )
    return [one if one.labels or len(labels) < 2 else replace(one, labels=labels) for one in questions]


def _in_symbols(question: Question) -> bool:
    return not re.search(r"(?<![\\a-z])[^\W\d_]{3}|\Ano\Z", question.gold or "", re.IGNORECASE)


def _labels(golds: list[str], grader: Grader) -> tuple[str, ...]:
    """The first spelling of each gold answer, or none if they are too many or too long."""
    labels = {gold.casefold(): gold for gold in reversed(golds)}
    if grader == "label" and len(labels) > MOST_LABELS:
        raise SettingError(
            "dataset.grader",
            f"label needs at most {MOST_LABELS} different answers, and the dataset has {len(labels):,}. "
            "Use auto.",
        )
    few = len(labels) <= MOST_LABELS and all(len(label) <= _LABEL_CHARS for label in labels)
    return tuple(sorted(labels.values())) if few or grader == "label" else ()


def _is_closed(golds: list[str]) -> bool:
    counts = Counter(gold.casefold() for gold in golds)
    unique = sum(count == 1 for count in counts.values())
    # Letters stand for options that were not found, and "a" is also an article.
    plain_words = not all(len(gold) == 1 and gold.isascii() for gold in counts) and not any(
        map(is_formula, counts)
    )
    well_known = {gold.split()[-1] for gold in counts} <= set().union(*USUAL_LABELS)
    return len(counts) > 1 and plain_words and (well_known or unique <= _MOST_UNIQUE_SHARE * len(golds))


def labels_for(question: Question, grader: Grader) -> tuple[str, ...]:
    """The set that a reply chooses from. Yes and no are one, unless the dataset has a larger set."""
    if question.compared_with != "gold":
        return question.labels
    has_a_set = question.labels and "label" in (grader, question.grader)
    if _is_yes_or_no(gold_text(question)) and (not has_a_set or all(map(_is_yes_or_no, question.labels))):
        in_truth = has_a_set and all(label.casefold() in ("true", "false") for label in question.labels)
        return ("false", "true") if in_truth else ("no", "yes")
    return question.labels or (gold_text(question),)


def gold_text(question: Question) -> str:
    """For a multiple-choice question, the text of the right option."""
    gold = question.gold or ""
    return question.choices[ord(gold) - ord("A")] if question.choices and gold else gold
