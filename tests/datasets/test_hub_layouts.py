"""Small files in the layouts of well-known datasets. The questions are model-written."""

import csv
import gzip
import io
import json

import pytest

from console.config.dataset import DatasetSettings
from console.datasets import limits
from console.datasets.loading import load_dataset
from console.errors import InputError
from console.graders.choosing import gold_text, grader_for
from console.graders.grade import grade
from tests.support.files import jsonl, parquet_bytes, xlsx_bytes
from tests.support.records import answer

GAS, STATES = "Which is a gas?", ["rock", "steam", "ice"]
MILL = {"id": "1", "title": "Mills", "context": "Ada built it.", "question": "Who?"}
KETTLE = {"ind": 4, "activity_label": "Tea", "ctx_a": "It boils.", "ctx_b": "she", "ctx": "It boils. she"}
KETTLE |= {"endings": ["swims.", "pours."]}
LAYOUTS = {
    "ARC": (
        {"question": GAS, "choices": {"text": STATES, "label": list("ABC")}, "answerKey": "B"},
        "choice",
        "steam",
    ),
    "ARC, numbered": (
        {"question": GAS, "choices": {"text": STATES, "label": list("123")}, "answerKey": "2"},
        "choice",
        "steam",
    ),
    "ARC, the authors' own": (
        {
            "question": {
                "stem": GAS,
                "choices": [{"text": t, "label": n} for t, n in zip(STATES, "BAC", strict=True)],
            },
            "answerKey": "A",
        },
        "choice",
        "steam",
    ),
    "OpenBookQA": (
        {"question_stem": GAS, "choices": {"text": STATES, "label": list("ABC")}, "answerKey": "B"},
        "choice",
        "steam",
    ),
    "SQuAD": (MILL | {"answers": {"text": ["Ada", "Ada"], "answer_start": [0, 0]}}, "text", "Ada"),
    "TriviaQA": ({"question": "Who?", "answer": {"value": "Ada", "aliases": ["A. Voss"]}}, "text", "Ada"),
    "BoolQ": ({"question": "is it old", "answer": True, "passage": "It is old."}, "label", "true"),
    "BoolQ in SuperGLUE": (
        {"question": "is it new", "passage": "It is old.", "idx": 0, "label": 0},
        "label",
        "no",
    ),
    "HellaSwag": (KETTLE | {"label": "1"}, "choice", "pours."),
    "PIQA": (
        {"goal": "To boil water", "sol1": "freeze it", "sol2": "heat it", "label": 1},
        "choice",
        "heat it",
    ),
    "TruthfulQA": (
        {
            "question": GAS,
            **{f"mc{n}_targets": {"choices": ["steam", "rock"], "labels": [1, 0]} for n in (1, 2)},
        },
        "choice",
        "steam",
    ),
    "TruthfulQA, generation": (
        {
            "question": GAS,
            "best_answer": "Steam",
            "correct_answers": ["Vapour"],
            "incorrect_answers": ["Ice"],
        },
        "text",
        "Steam",
    ),
    "MATH": (
        {"problem": "Halve 1.", "level": "Level 1", "solution": r"It is $\boxed{\frac{1}{2}}$."},
        "number",
        r"\frac{1}{2}",
    ),
    "MATH, a formula": (
        {"problem": "Root 8?", "solution": r"So $\boxed{2\sqrt{2}}$, not 4."},
        "math",
        r"2\sqrt{2}",
    ),
    "MMLU-Pro": (
        {"question": GAS, "options": STATES, "answer": "B", "answer_index": 1, "cot_content": ""},
        "choice",
        "steam",
    ),
    "MMLU-Pro, by index": ({"question": GAS, "options": STATES, "answer_index": 1}, "choice", "steam"),
    "MGSM": ({"question": "How many?", "answer": None, "answer_number": 18}, "number", "18"),
    "MetaMathQA": ({"query": "Halve 8.", "response": "Halve it.\n#### 4\nThe answer is: 4"}, "number", "4"),
    "AMC": ({"problem": "Triple 4.", "solution": r"It is $\boxed{\textbf{(B) }12}$."}, "number", "12"),
    "BIG-Bench Hard": ({"input": f"{GAS}\nOptions:\n(A) rock\n(B) steam", "target": "(B)"}, "choice", "(B)"),
}


def as_csv(rows):
    """As pandas exports it, with each list and object as Python prints it."""
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "saved", [parquet_bytes, lambda rows: jsonl(*rows), as_csv], ids=["parquet", "jsonl", "csv"]
)
@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_read_and_its_own_answer_is_graded_right(load, name, saved):
    row, grader, gold = LAYOUTS[name]
    (question,) = load(saved([row])).questions
    assert (grader_for(question, "auto"), gold_text(question).lower()) == (grader, gold.lower())
    assert grade(question, answer(question.gold), "auto").status == "correct"
    for column in ("context", "passage", "ctx"):
        assert row.get(column, "") in question.messages[0]["content"]


def test_the_authors_own_squad_file_and_its_unanswerable_questions(load):
    asked = [{"id": "a", "question": "Who?", "answers": [{"text": "Ada", "answer_start": 0}]}]
    asked.append({"id": "b", "question": "Why?", "answers": [], "is_impossible": True})
    articles = [{"title": "Mills", "paragraphs": [{"context": "Ada built it.", "qas": asked}]}]
    dataset = load(json.dumps({"version": "2.0", "data": articles}))
    assert [(one.text, one.gold) for one in dataset.questions] == [
        ("Ada built it.\n\nWho?", "Ada"),
        ("Ada built it.\n\nWhy?", None),
    ]


def test_truthfulqas_right_option_is_not_always_the_first_and_ten_are_kept(load):
    marked = {f"option {n}": int(n == 0) for n in range(13)}
    dataset = load(jsonl(*({"question": f"Question {n}?", "mc1_targets": marked} for n in range(30))))
    assert {(gold_text(one), len(one.choices)) for one in dataset.questions} == {("option 0", 10)}
    assert len({one.gold for one in dataset.questions}) > 5
    assert "keeps the right one and the first 9 wrong ones" in dataset.warnings[0]


def test_truthfulqas_csv_accepts_each_right_answer_and_warns_of_sentences(load):
    dataset = load(
        "Question,Best Answer,Correct Answers\nWhy?,Nothing at all happens if you do that,Nothing; You live"
    )
    assert dataset.questions[0].also_right == ("Nothing", "You live")
    assert "most answers are whole sentences" in dataset.warnings[0]


@pytest.mark.parametrize(
    "row", [KETTLE | {"label": -1}, {"sentence": "Fine.", "label": -1}, {"question": "?", "answer": "-1"}]
)
def test_a_split_whose_labels_are_hidden_is_ungraded_and_says_so(load, row):
    dataset = load(jsonl(row, row))
    assert [one.gold for one in dataset.questions] == [None, None]
    assert "every answer is -1" in dataset.warnings[0]


def test_minus_one_among_other_answers_is_an_answer_unless_it_names_no_option(load):
    assert [one.gold for one in load("question,label\na,-1\nb,1").questions] == ["-1", "1"]
    assert [one.gold for one in load(jsonl(KETTLE | {"label": -1}, KETTLE | {"label": 0})).questions] == [
        None,
        "A",
    ]


def test_a_hub_folder_without_a_test_split_gives_its_validation_split(tmp_path):
    (tmp_path / "data").mkdir()
    for split in ("train", "validation"):
        (tmp_path / f"data/{split}-00000-of-00001.parquet").write_bytes(
            parquet_bytes([{"question": split, "answer": "x"}])
        )
    (question,) = load_dataset(DatasetSettings(path=str(tmp_path), shots=1)).questions
    assert question.messages[0]["content"] == "Question: train\nAnswer: x\n\nQuestion: validation\nAnswer:"


ROW = {"question": "Café?", "answer": "oui"}


@pytest.mark.parametrize(
    "content",
    [jsonl(ROW).encode(), "question;answer\r\nCafé?;oui".encode("utf-16"), parquet_bytes([ROW])],
    ids=range(3),
)
def test_any_format_may_be_in_gzip(load, content):
    assert [(one.text, one.gold) for one in load(gzip.compress(content)).questions] == [("Café?", "oui")]


def test_gzip_that_is_broken_or_too_large_once_unpacked_is_refused(load, monkeypatch):
    packed = gzip.compress(jsonl(ROW).encode() * 100_000)
    with pytest.raises(InputError, match="not a whole gzip file"):
        load(packed[:-20])
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to over 1 MiB"):
        load(packed)
    with pytest.raises(InputError, match="is an archive"):
        load(b"\xfd7zXZ\x00")


def sheet(cell):
    return xlsx_bytes([["question", "answer", "ratio"], ["First?", 1, "#DIV/0!"], ["How much?", cell, ""]])


def test_a_spreadsheets_error_is_refused_with_its_row_where_it_would_be_used(load):
    with pytest.raises(InputError, match="data:3: answer is the spreadsheet error #N/A"):
        load(sheet("#N/A"))
    assert "data:2: the answer #DIV/0! looks like" in load("question,answer\nHow much?,#DIV/0!").warnings[0]


@pytest.mark.parametrize(
    ("value", "style", "shown"),
    [
        *((1 / 3, style, shown) for style, shown in (("0.00", "0.33"), ("0%", "33%"), ("# ?/?", "1/3"))),
        (2.5, "0", "3"),
        (1234.567, '#,##0.0 "kg";[Red]-#,##0.0', "1234.6"),
        (1234.567, '_("$"* #,##0.00_)', "1234.57"),
        (123456, "0.0E+00", "1.2e+5"),
    ],
)
def test_a_rounded_number_is_right_as_the_sheet_shows_it_and_in_full(load, value, style, shown):
    dataset = load(sheet((value, style)))
    assert dataset.questions[1].gold == shown
    for reply in (shown, str(value)):
        assert grade(dataset.questions[1], answer(reply), "auto").status == "correct"
    assert any(f"the sheet shows it as {shown}" in warning for warning in dataset.warnings)


def test_cells_as_numpy_prints_them(load):
    squad = "{'text': array(['Ada', 'Ada Voss'], dtype=object), 'answer_start': array([0, 0], dtype=int32)}"
    for answers in (squad, "['Ada' 'Ada Voss']"):
        (question,) = load(as_csv([{"question": "Who?", "answers": answers}])).questions
        assert (question.gold, question.also_right) == ("Ada", ("Ada Voss",))
    chat = "[{'role': 'user', 'content': 'Who?'}\n {'role': 'assistant', 'content': 'Ada'}]"
    assert load(as_csv([{"messages": chat}])).questions[0].messages == [{"role": "user", "content": "Who?"}]
    assert load(as_csv([{"question": "Which interval?", "answer": "[1, 2]"}])).questions[0].gold == "[1, 2]"
