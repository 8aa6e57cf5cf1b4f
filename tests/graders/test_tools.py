import json
from dataclasses import replace
from itertools import permutations

import pytest

from console.conversation import Conversation, ReplyForm, ToolCall
from console.errors import SettingError
from console.graders.choosing import grader_for, grader_without_gold
from console.graders.expected import UNSOUND_REFERENCE, Expected, Grade
from console.graders.gradable import check_gradable
from console.graders.grade import grade
from console.graders.process import GradingProcess
from console.records import Question, Reference
from tests.support.records import answer

BOOK = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "nights": {"type": "integer", "default": 1},
        "budget": {"type": "number"},
        "note": {"type": "string"},
        "rooms": {"type": "array", "items": {"$ref": "#/$defs/room"}},
    },
    "required": ["city"],
    "$defs": {
        "room": {"properties": {"beds": {"type": "integer"}, "view": {"type": "boolean", "default": False}}}
    },
}
TOOLS = (
    {"type": "function", "function": {"name": "book", "parameters": BOOK}},
    {"type": "function", "function": {"name": "now"}},
)


def asked(gold=None, **fields):
    text = gold if gold is None or isinstance(gold, str) else json.dumps(gold)
    return Question("q", "Book it.", text, conversation=Conversation(form=ReplyForm(TOOLS)), **fields)


LOGGED = asked(compared_with="log", grader="tool")


def book(**arguments):
    return ToolCall("book", json.dumps(arguments))


def graded(gold, *calls, text="", finish="stop"):
    return grade(asked(gold), answer(text, finish, tool_calls=calls), "auto")


OSLO = {"name": "book", "arguments": {"city": "Oslo"}}
AS_OPENAI = {"id": "1", "type": "function", "function": {"name": "book", "arguments": '{"city": "Oslo"}'}}


@pytest.mark.parametrize(
    "gold",
    [
        OSLO,
        [OSLO],
        [AS_OPENAI],
        {"role": "assistant", "tool_calls": [AS_OPENAI]},
        [{"book": {"city": ["Oslo"]}}],
    ],
)
def test_each_form_of_gold_is_read(gold):
    assert graded(gold, book(city="Oslo")) == Grade("correct", 'book({"city": "Oslo"})')
    assert graded(gold, book(city="Rome")) == Grade("wrong", 'book.city is "Rome", not "Oslo"')
    assert graded(gold, text="Where to?") == Grade("wrong", "no call, and a call of book is missing")
    assert graded(gold, ToolCall("now", "")) == Grade("wrong", "calls now, not book")


@pytest.mark.parametrize(
    ("wanted", "said", "fault"),
    [
        ({}, {"nights": 1}, None),
        ({"nights": 1}, {}, None),
        ({"budget": 90.0}, {"budget": 90}, None),
        ({"budget": 90}, {"budget": 90.0}, None),
        ({"rooms": [{"beds": 2}]}, {"rooms": [{"view": False, "beds": 2}]}, None),
        ({}, {"nights": True}, "book.nights is not expected"),
        ({}, {"note": ""}, "book.note is not expected"),
        ({"nights": 2}, {}, "book.nights is missing"),
        ({"nights": 2}, {"nights": 1}, "book.nights is 1, not 2"),
        ({"nights": 2}, {"nights": 2.0}, "book.nights is 2.0, not the integer 2"),
        ({"note": "Late"}, {"note": "late"}, 'book.note is "late", not "Late"'),
    ],
)
def test_arguments_are_compared_with_a_references(wanted, said, fault):
    reference = Reference("", (book(city="Oslo", **wanted),))
    found = grade(LOGGED, answer("", tool_calls=(book(city="Oslo", **said),)), "auto", reference)
    assert (None if found.status == "correct" else found.prediction) == fault


@pytest.mark.parametrize(
    ("accepted", "said", "right"),
    [
        ({"city": ["New York, NY"]}, {"city": "new york NY."}, True),
        ({"city": ["x**2 + 1"]}, {"city": "x**2+1"}, True),
        ({"city": ["Saint-Malo"]}, {"city": "saint_malo"}, True),
        ({"city": ["-1.5"]}, {"city": "15"}, False),
        ({"city": ["-1.5"]}, {"city": "1.5"}, False),
        ({"city": ["1, 5"]}, {"city": "15"}, False),
        ({"city": ["Oslo", ""]}, {}, False),
        ({"city": ["Oslo"], "note": ["", "late"]}, {"city": "Oslo"}, True),
        ({"city": ["Oslo"], "note": ["", "late"]}, {"city": "Oslo", "note": ""}, True),
        ({"city": ["Oslo"], "budget": ["", 9]}, {"city": "Oslo", "budget": ""}, False),
        (
            {"city": ["O"], "rooms": [[{"beds": [1, 2], "cot": ["", True]}]]},
            {"city": "O", "rooms": [{"beds": 2}]},
            True,
        ),
        ({"city": ["O"], "rooms": [[{"beds": [1]}]]}, {"city": "O", "rooms": [{"beds": [1]}]}, False),
    ],
)
def test_bfcls_accepted_values(accepted, said, right):
    assert graded([{"book": accepted}], book(**said)).status == ("correct" if right else "wrong")


def test_calls_are_paired_even_where_the_first_fit_is_the_wrong_one():
    gold = [{"book": {"city": cities}} for cities in (["A", "B", "C"], ["A", "B"], ["A"])]
    for order in permutations("ABC"):
        assert graded(gold, *(book(city=city) for city in order)).status == "correct"
    assert graded(gold, *(book(city=city) for city in "ACC")).status == "wrong"


def test_no_call_is_right_only_where_none_is_wanted():
    assert graded([], text="<think>A <tool_call> is no use.</think>I cannot.") == Grade("correct", "no call")
    assert graded([], book(city="Oslo")) == Grade("wrong", "a call of book is not expected")
    assert graded([], text='<tool_call>{"name": "bo') == Grade("unparsed")
    assert grade(LOGGED, answer("Anything."), "auto", Reference("Something else.")).status == "correct"


def test_broken_and_unfinished_calls():
    assert (
        graded([OSLO], ToolCall("book", "city=Oslo"))
        == graded([OSLO], ToolCall("book", "[]"))
        == Grade("unparsed")
    )
    assert graded([OSLO], ToolCall("book", '{"ci'), finish="length") == Grade("truncated")
    assert graded([OSLO, OSLO], book(city="Oslo"), finish="length") == Grade("truncated")
    assert graded([], text="Let me", finish="length") == Grade("truncated")
    assert graded([OSLO, OSLO], book(city="Rome"), finish="length").status == "wrong"
    assert graded([OSLO], finish="content_filter") == Grade("blocked")


@pytest.mark.parametrize(
    "reference",
    [
        Reference("", (ToolCall("book", "{"),)),
        Reference("", (book(city="Oslo"),), "length"),
        Reference("", (book(),)),
        Reference("", (ToolCall("fly", "{}"),)),
        Reference("", (), "content_filter"),
    ],
)
def test_an_unsound_reference_grades_nothing(reference):
    assert grade(LOGGED, answer("", tool_calls=(book(city="Oslo"),)), "auto", reference) == UNSOUND_REFERENCE


def test_a_question_whose_reference_never_came_is_ungraded():
    assert grade(LOGGED, answer(""), "auto") == Grade("ungraded")


def test_auto_chooses_by_the_request_and_the_gold_answer():
    assert [grader_for(asked(gold), "auto") for gold in ([], "Oslo", "7", None)] == [
        "tool",
        "text",
        "number",
        "none",
    ]
    assert grader_for(Question("q", "Which call?", json.dumps([OSLO])), "auto") != "tool"
    as_json = {"type": "json_object"}
    forms = (
        ReplyForm(TOOLS, response_format=as_json),
        ReplyForm(TOOLS, "none", response_format=as_json),
        ReplyForm(),
    )
    questions = [Question("q", "?", conversation=Conversation(form=form)) for form in forms]
    assert [
        grader_for(replace(questions[0], gold=f'{{"name": "{name}"}}'), "auto") for name in ("now", "Ada")
    ] == ["tool", "json"]
    questions.append(Question("q", "?", choices=("a", "b")))
    assert list(map(grader_without_gold, questions)) == ["tool", "json", "none", "choice"]


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ("Oslo", "tool needs calls such as"),
        ([{"name": "fly", "arguments": {}}], "calls fly, which is not among its tools"),
        ([{"name": "book"}], "calls book, without the required city"),
    ],
)
def test_a_gold_answer_that_no_reply_could_meet_is_refused(gold, message):
    with pytest.raises(SettingError, match=message):
        check_gradable([asked(gold)], "tool")
    check_gradable([asked(gold)], "tool", uses_golds=False)


async def test_calls_and_references_reach_the_grading_process():
    process, calls = GradingProcess(pytest.fail), (book(city="Oslo"),)
    try:
        found = await process.grade(
            Expected.of(LOGGED, "auto", Reference("", calls)), answer("", tool_calls=calls)
        )
    finally:
        await process.close()
    assert found.status == "correct"
