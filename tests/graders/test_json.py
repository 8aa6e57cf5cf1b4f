import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.conversation import Conversation, ReplyForm
from console.errors import SettingError
from console.graders.choosing import grader_for
from console.graders.expected import UNSOUND_REFERENCE, Grade
from console.graders.gradable import check_gradable
from console.graders.grade import grade
from console.planning.references import validity_cautions
from console.records import Question, Reference
from tests.support.records import answer

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "pattern": r"^\p{L}"}, "age": {"$ref": "#/$defs/age"}},
    "required": ["name", "age"],
    "$defs": {"age": {"type": "integer", "minimum": 0}},
}
ADA = '{"name": "Ada", "age": 36}'


def asked(gold=None, schema=PERSON, **fields):
    wanted = schema is not None and {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
    form = ReplyForm.of({"response_format": wanted})
    return Question("q", "Who?", gold, conversation=Conversation(form=form), **fields)


def against(reference, reply, schema=PERSON):
    return grade(asked(None, schema, compared_with="log", grader="json"), reply, "auto", reference)


@pytest.mark.parametrize(
    "reply",
    [
        '{"age": 36.0,\n "name": "Ada "}',
        f"```json\n{ADA}\n```",
        f"Sure [1], here it is: {ADA}. See {{the notes}} and [2].",
        f'<think>Perhaps {{"name": "Bob", "age": 1}}, or {{ something</think>\n{ADA}',
        f'The form is {{"name": "", "age": 0}}:\n```\n{ADA}\n```\nNot {{"name": "Bob", "age": 1}}.',
    ],
)
def test_json_is_found_however_it_is_presented(reply):
    assert grade(asked(ADA), answer(reply), "auto").status == "correct"
    assert against(Reference(reply), answer(ADA)).status == "correct"


@pytest.mark.parametrize(
    ("reply", "finish", "status"),
    [
        ("Ada, who is 36.", "stop", "unparsed"),
        ("{'name': 'Ada', 'age': 36}", "stop", "unparsed"),
        ('{"name": "Ada", "age": NaN}', "stop", "unparsed"),
        (f'{{"person": {ADA},}}', "stop", "unparsed"),
        (f'{{"person": {ADA}, "and', "length", "truncated"),
        (f"<think>{ADA}", "length", "truncated"),
        ("36", "length", "truncated"),
        pytest.param("[" * 20_000 + "]" * 20_000, "stop", "unparsed", id="deep"),
        (ADA, "content_filter", "blocked"),
    ],
)
def test_what_is_not_whole_json_is_no_answer_and_no_reference(reply, finish, status):
    assert grade(asked(ADA), answer(reply, finish), "auto") == Grade(status)
    assert against(Reference(ADA), answer(reply, finish)) == Grade(status)
    assert against(Reference(reply, finish_reason=finish), answer(reply, finish)) == UNSOUND_REFERENCE


@pytest.mark.parametrize(
    ("gold", "reply", "fault"),
    [
        ('{"a": 1}', '{"a": true}', "$.a is true, not 1"),
        ('{"a": 1}', '{"a": "1"}', '$.a is "1", not 1'),
        ('{"a": "Oslo"}', '{"a": "oslo"}', '$.a is "oslo", not "Oslo"'),
        ('{"a": "x y"}', '{"a": "x  y"}', '$.a is "x y", not "x y"'),
        ('{"a": null}', "{}", "$.a is missing"),
        ("{}", '{"a": null}', "$.a is not expected"),
        ('{"a": [1, 2]}', '{"a": [2, 1]}', "$.a[0] is 2, not 1"),
        ('{"a": [1, 2]}', '{"a": [1]}', "$.a has a length of 1, not 2"),
        ('[{"a": {"b": 1}}]', '[{"a": {"b": 2}}]', "$[0].a.b is 2, not 1"),
        ('{"a": {}}', '{"a": []}', "$.a is [], not an object"),
    ],
)
def test_the_first_field_that_differs_is_named(gold, reply, fault):
    assert grade(asked(gold, None), answer(reply), "json") == Grade("wrong", fault)


def test_a_prediction_is_plain_text_that_the_store_can_hold():
    found = grade(asked("{}", None), answer(r'{"\ud800\u001b[31m": 1}'), "json")
    assert found.status == "wrong" and found.prediction.isprintable()


def test_a_broken_rule_is_named_and_spoils_a_reference():
    negative = '{"name": "Ada", "age": -1}'
    found = grade(asked(ADA), answer(negative), "auto")
    assert found == Grade("wrong", "$.age breaks the rule minimum: -1 is less than the minimum of 0")
    assert against(Reference(negative), answer(negative)) == UNSOUND_REFERENCE


def test_with_nothing_to_compare_only_validity_is_graded_and_only_when_asked_for():
    assert grade(asked(), answer(ADA), "json") == Grade("correct", "valid, and compared with nothing")
    assert grade(asked(), answer('{"name": "1", "age": 1}'), "json").status == "wrong"
    assert (
        grade(asked(), answer(ADA), "auto")
        == grade(asked(None, None), answer(ADA), "json")
        == Grade("ungraded")
    )


def test_the_plan_warns_when_only_validity_is_graded(workspace, server):
    spec = workspace.write(edge=server.side()).specs("dataset.grader=json")[0]
    (warning,) = validity_cautions(spec, [asked(), asked(ADA), asked(compared_with="log", grader="json")])
    assert "for 1 question, so any reply that is valid against the schema counts as correct" in warning


def test_auto_needs_both_a_format_and_a_structured_gold_answer():
    assert [grader_for(one, "auto") for one in (asked(ADA), asked("36"), asked(ADA, None))] == [
        "json",
        "number",
        "text",
    ]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (asked(None, {"type": "dict"}), r"question q cannot be used: at \$.type"),
        (asked(None, {"pattern": "("}), r"at \$.pattern"),
        (asked(None, "object"), "not a JSON Schema"),
        (asked(None, {"items": {"$ref": "#/$defs/gone"}}), "/.defs/gone is not inside it"),
        (asked(None, {"$ref": "#"}), "refers to itself"),
        (asked('{"name": "Ada"}'), "does not meet its own schema.*'age' is a required"),
        (asked("Ada"), "json needs JSON, and the answer to question q is Ada"),
    ],
)
def test_what_no_reply_could_meet_is_refused(question, message):
    with pytest.raises(SettingError, match=message):
        check_gradable([question], "json")


def test_a_remote_schema_is_never_fetched():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            schema = {"properties": {"a": {"$ref": f"http://127.0.0.1:{server.server_port}/a.json"}}}
            with pytest.raises(SettingError, match="nothing is ever fetched"):
                check_gradable([asked(None, schema)], "auto")
            assert against(Reference('{"a": 1}'), answer('{"a": 1}'), schema) == UNSOUND_REFERENCE
        finally:
            server.shutdown()
    assert requests == []


TEXTS = st.text() | st.sampled_from(["<think>", "</think>", "```", "}", '"'])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(VALUES)
def test_any_value_equals_itself_however_it_is_written(value):
    rewritten = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    assert against(Reference(json.dumps(value)), answer(rewritten), None).status == "correct"
    assert against(Reference(json.dumps([value, 0])), answer(f"[{rewritten}, false]"), None).status == "wrong"
