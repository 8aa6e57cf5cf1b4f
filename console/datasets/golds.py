"""Reads each question's gold answers, and notices where a file has none."""

import json
import re
from typing import Any

from console.datasets.cells import Rounded, as_data, cell_text, listed, nested
from console.datasets.columns import Roles
from console.datasets.item import Item
from console.datasets.rows import Row
from console.graders.boxes import boxed_text, last_boxes
from console.records import Grader
from console.text import encodable

_WORKED_ANSWER = re.compile(r"(?:^|\n)#{3,4} *(.+)(?:\nThe answer is.*)?\Z")
# A contest's solution boxes the option's letter too, as in \textbf{(B) }12.
_OPTION_LETTER = re.compile(r"\A\\(?:textbf|text|mathrm)\{ ?\([A-E]\)[\\ ]*\}[\\ ]*(?=[^\\ ]|\\[a-z])")
# Where an object keeps its answers: as in SQuAD, DROP and TriviaQA.
_INNER_NAMES = ("text", "spans", "value", "aliases", "answer", "ground_truth")
_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!)")


def json_gold(row: Row, item: Item, roles: Roles, grader: Grader) -> str | None:
    """An answer that is an object or a list of calls, as JSON text. None if it is text, or a list of texts."""
    if not isinstance(value := nested(row, roles.answer or "?"), dict | list):
        return None
    form = item.conversation.form
    holds_objects = all(isinstance(one, dict) for one in listed(value))
    is_wanted = grader in ("json", "tool") or form.response_format or (form.tools and holds_objects)
    answers = _accepted(_answers_in(row, roles.answer or "?"))
    if not is_wanted and not any(isinstance(one, dict | list) for one in answers):
        return None
    return encodable(json.dumps(as_data(row, roles.answer or "?"), ensure_ascii=False, default=str))


def read_golds(row: Row, roles: Roles) -> tuple[str, ...]:
    answers = _answers_in(row, roles.answer or "?")
    if isinstance(answers, str) and not roles.more_answers:
        return (gold,) if (gold := cell_text(row, "answer", answers)) else ()
    values = _accepted(answers)
    # TruthfulQA gives further right answers, which its CSV separates with semicolons.
    more = _answers_in(row, roles.more_answers or "?")
    values += more.split(";") if isinstance(more, str) else _accepted(more)
    return tuple(dict.fromkeys(filter(None, (cell_text(row, "answer", value) for value in values))))


def _answers_in(row: Row, column: str) -> Any:
    """An answer such as [1, 2] or {"a": 1} is itself the answer, and no list of them."""
    value = nested(row, column, always=column == "possibleanswers")
    if isinstance(value, str):
        return value
    lists_texts = isinstance(value, list) and all(isinstance(one, str | dict) for one in value)
    is_known = isinstance(value, dict) and value.keys() & {"answer_start", "aliases", "spans", "ground_truth"}
    return value if is_known or (lists_texts and value) else row.cells.get(column)


def _accepted(value: Any) -> list[Any]:
    if isinstance(value, dict) and value.keys() & _INNER_NAMES:
        return [one for name in _INNER_NAMES for one in listed(value.get(name))]
    if isinstance(value, list) and all(isinstance(one, dict) for one in value):
        return [one for entry in value for one in _accepted(entry)]
    return list(listed(value))


def take_final_answer(row: Row, item: Item, roles: Roles) -> None:
    """In a worked solution, it follows `####` or is boxed. A rounded number is right either way."""
    if len(item.golds) != 1:
        return
    (gold,) = item.golds
    if worked := _WORKED_ANSWER.search(gold):
        item.solution, item.golds = gold, (worked[1].strip(),)
    elif boxes := last_boxes(gold):
        item.solution, item.golds = gold, (_OPTION_LETTER.sub("", boxed_text(boxes)),)
    elif isinstance(cell := row.cells.get(roles.answer or "?"), Rounded) and not item.choices:
        item.golds = (cell.shown, gold)


def settle_golds(rows: list[Row], items: list[Item], roles: Roles, warnings: list[str]) -> None:
    """Reads the golds that only the whole file explains."""
    path, is_label = rows[0].path, roles.answer == "label"
    unlabelled = [item for item in items if item.golds == ("-1",)]
    if len(unlabelled) == len(items) and (len(items) > 1 or is_label or items[0].choices):
        warnings.append(
            f"{path}: every answer is -1, which is how a test split hides its labels, so nothing is graded. "
            "Use the validation split."
        )
    else:
        unlabelled = [item for item in unlabelled if "-1" not in item.choices and item.choices and is_label]
    for item in unlabelled:
        item.golds = ()
    # SuperGLUE's copy of BoolQ.
    is_boolq = is_label and {"passage", "question"} <= rows[0].cells.keys() and not roles.choices
    if is_boolq and {item.golds for item in items} <= {("0",), ("1",)}:
        for item in items:
            item.golds = ("yes",) if item.golds == ("1",) else ("no",)
    if rows[0].semicolons:
        _read_decimal_commas([item for item in items if len(item.golds) == 1 and not item.choices])
    # A CSV file cannot say whether this is an error, or the answer to a question about spreadsheets.
    for row, item in zip(rows, items, strict=True):
        if item.golds and _SPREADSHEET_ERROR.fullmatch(item.golds[0]):
            warnings.append(
                f"{path}:{row.line}: the answer {item.golds[0]} looks like a spreadsheet's error."
            )
            break


def _read_decimal_commas(items: list[Item]) -> None:
    """1,200 stays a thousand and more, unless another answer, such as 1,5, shows what the file's commas are."""
    found = [(item, match) for item in items if (match := re.fullmatch(r"(-?\d+),(\d+)", item.golds[0]))]
    if any(len(match[2]) != 3 or int(match[1]) == 0 for _, match in found):
        for item, match in found:
            item.golds = (f"{match[1]}.{match[2]}",)
