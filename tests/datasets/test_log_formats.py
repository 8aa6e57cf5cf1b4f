"""Every format of log gives the same question for the same conversation, and keeps what else it knows."""

import csv
import gzip
import io
import json

import pytest

from console.conversation import ReplyForm, ToolCall
from console.errors import InputError
from console.keys import messages_key
from console.records import Usage
from tests.support import logs
from tests.support.files import jsonl, parquet_bytes, xlsx_bytes
from tests.support.logs import ANSWERED, EVERY_FORMAT, MESSAGES, REPLY, START, TOOLS, chat

KEY = messages_key(MESSAGES, ReplyForm(tuple(TOOLS)))
WITHOUT_FACTS = ("fine-tuning", "legacy functions", "sharegpt")


def as_text(value):
    return json.dumps(value) if isinstance(value, dict | list) else value


def as_csv(rows):
    writer = csv.DictWriter(file := io.StringIO(), list({name: None for row in rows for name in row}))
    writer.writeheader()
    writer.writerows({name: as_text(value) for name, value in row.items()} for row in rows)
    return file.getvalue()


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_every_format_gives_the_same_request_and_a_reply_that_is_no_gold_answer(load, name):
    dataset = load(jsonl(*EVERY_FORMAT[name]))
    (question,) = dataset.questions
    assert (question.messages, question.conversation.form.fields) == (MESSAGES, {"tools": TOOLS})
    assert (question.prompt_key, question.text, question.gold) == (KEY, logs.ASKED, None)
    assert (question.recorded.text, dataset.skipped) == (REPLY, {})
    facts = question.recorded.model, question.recorded.usage, question.asked_at
    assert facts == ((None,) * 3 if name in WITHOUT_FACTS else ("big-1", Usage(90, 5, False, 60), START))


@pytest.mark.parametrize(
    ("name", "ttft_s", "side"),
    [("litellm", 0.5, None), ("langfuse api", 0.5, None), ("otlp", None, None), ("record", 0.5, "cloud")],
)
def test_timings_and_sessions_are_kept(load, name, ttft_s, side):
    (question,) = load(jsonl(*EVERY_FORMAT[name])).questions
    reply = question.recorded
    assert (question.session, reply.latency_s, reply.ttft_s, reply.side) == ("s1", 2, ttft_s, side)


def test_what_a_proxy_only_fills_in_is_not_taken_for_a_measurement(load):
    uncounted = {"response": logs.RESPONSE | {"usage": None}, "prompt_tokens": 0, "completion_tokens": 0}
    rows = (
        logs.litellm(completionStartTime=START + 2),
        logs.litellm(cache_hit=True),
        logs.litellm(**uncounted),
    )
    unstreamed, cached, without_usage = (one.recorded for one in load(jsonl(*rows)).questions)
    assert (unstreamed.latency_s, unstreamed.ttft_s) == (2, None)
    assert (cached.latency_s, without_usage.usage) == (None, None)


def test_one_file_may_mix_them_all_and_the_ids_stay_unique(load):
    dataset = load(jsonl(*(row for rows in EVERY_FORMAT.values() for row in rows)))
    assert [one.prompt_key for one in dataset.questions] == [KEY] * len(EVERY_FORMAT)
    assert len({one.id for one in dataset.questions}) == len(EVERY_FORMAT)


@pytest.mark.parametrize("row", [logs.langfuse_export(), logs.litellm(), logs.fine_tuning(), logs.record()])
@pytest.mark.parametrize(
    "saved",
    [
        as_csv,
        lambda rows: as_csv(rows).replace("\r\n", "\r"),
        parquet_bytes,
        json.dumps,
        lambda rows: json.dumps(rows, indent=2).encode("utf-16"),
        lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows),
        lambda rows: gzip.compress(jsonl(*rows).encode()),
        lambda rows: jsonl(*rows).encode("cp1252"),
    ],
)
def test_a_log_is_the_same_in_any_kind_of_file(load, row, saved):
    expected = load(jsonl(row, row)).questions
    assert load(saved([row, row])).questions == expected


def test_an_export_in_a_workbook_does_not_pass_for_a_quiz(load):
    row = logs.langfuse_export()
    with pytest.raises(InputError, match="this is a Langfuse export"):
        load(xlsx_bytes([list(row), list(map(as_text, row.values()))]))


def test_a_recorded_call_and_a_reply_that_was_cut_off(load):
    calling = {"messages": MESSAGES[:5], "tools": TOOLS}
    exported = logs.langfuse_export(
        output=None, tool_calls=[json.dumps({"arguments": '{"order": 7}'})], tool_call_names=["track"]
    )
    for question in load(jsonl(calling, exported)).questions:
        assert (question.recorded.text, question.recorded.tool_calls) == ("", (ToolCall(**logs.CALLED),))
    by_anthropic, by_openai = logs.anthropic(), logs.responses()
    by_anthropic["response"]["stop_reason"] = "max_tokens"
    by_openai["response"] |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    assert [one.recorded.finish_reason for one in load(jsonl(by_anthropic, by_openai)).questions] == [
        "length"
    ] * 2


def test_a_reply_in_json_stays_text(load):
    for reply in ('{"content": "x", "price": 1.10}', "[1, 2]", '{"error": "none"}'):
        rows = logs.langfuse_api(output=reply), {"messages": MESSAGES[:2], "response": reply}
        assert [(one.recorded.text, one.gold) for one in load(jsonl(*rows)).questions] == [(reply, None)] * 2


def test_a_bare_request_and_a_reply_of_no_weight_have_no_recorded_reply(load):
    unweighted = {"messages": [*MESSAGES, ANSWERED | {"weight": 0}], "tools": TOOLS}
    rows = unweighted, logs.REQUEST, logs.responses()["request"], logs.anthropic()["request"]
    assert [(one.prompt_key, one.recorded) for one in load(jsonl(*rows)).questions] == [(KEY, None)] * 4


def test_response_formats_and_tool_choices_take_one_shape(load):
    spec, schema = {"name": "response", "schema": logs.SCHEMA}, {"type": "json_schema", "schema": logs.SCHEMA}
    named = {"type": "function", "function": {"name": "track"}}
    by_chat = {"response_format": {"type": "json_schema", "json_schema": spec}, "tool_choice": named}
    by_chat |= {"parallel_tool_calls": False}
    by_responses = {"text": {"format": schema | spec}, "tool_choice": {"type": "function", "name": "track"}}
    choice = {"type": "tool", "name": "track", "disable_parallel_tool_use": True}
    rows = (
        logs.REQUEST | by_chat,
        logs.responses()["request"] | by_responses | {"parallel_tool_calls": False},
        logs.anthropic()["request"] | {"output_config": {"format": schema}, "tool_choice": choice},
    )
    assert [one.conversation.form.fields for one in load(jsonl(*rows)).questions] == [
        by_chat | {"tools": TOOLS}
    ] * 3


def test_calls_that_were_made_together_get_their_own_ids_and_results(load):
    calls = json.dumps([{"name": "track", "arguments": {"order": number}} for number in (1, 2)])
    turns = [("human", "Both?"), ("function_call", calls), ("observation", '["Lyon", {"city": "Nice"}]')]
    (question,) = load(jsonl({"conversations": [{"from": a, "value": b} for a, b in turns]})).questions
    calling, *results = question.conversation.later
    assert [(one["tool_call_id"], one["content"]) for one in results] == [
        (calling["tool_calls"][0]["id"], "Lyon"),
        (calling["tool_calls"][1]["id"], '{"city": "Nice"}'),
    ]
    assert results[0]["tool_call_id"] != results[1]["tool_call_id"]


def test_a_response_that_follows_another_gets_its_turns_but_not_its_instructions(load):
    def row(name, asked, **fields):
        return {
            "request": {"model": "m", "input": asked} | fields,
            "response": logs.responded(name, f"{name}."),
        }

    rows = (
        row("Third", "And then?", previous_response_id="Second"),
        row("First", "Begin.", instructions="Rhyme."),
        row("Second", "Go on.", previous_response_id="First"),
        row("Lost", "And?", previous_response_id="Unlogged"),
        row("Loop", "Again?", previous_response_id="Loop"),
    )
    dataset = load(jsonl(*rows))
    said = [turn["content"] for turn in dataset.questions[0].messages]
    assert said == ["Begin.", "First.", "Go on.", "Second.", "And then?"]
    assert (dataset.total, dataset.skipped["earlier turns not in the log"].count) == (3, 2)


def test_one_turn_has_the_key_that_it_has_in_a_table_and_its_text_can_be_stored(load):
    (plain,) = load(jsonl({"question": " Why? "})).questions
    (logged,) = load(jsonl(chat(" Why? "))).questions
    assert (logged.prompt_key, logged.key, logged.text) == (plain.prompt_key, plain.key, "Why?")
    (torn,) = load(json.dumps(chat("Why \ud83d?", "So \ud83d.", id="\ud83d"))).questions
    assert (torn.text, torn.recorded.text, torn.id) == ("Why \ufffd?", "So \ufffd.", "\ufffd")


def test_alpaca_is_a_log_to_a_judge_and_otherwise_a_quiz(load):
    plain = {"instruction": "Name the capital.", "input": "Peru", "output": "Lima"}
    (quiz,) = load(jsonl(plain)).questions
    assert (quiz.gold, quiz.recorded.text) == ("Lima", "Lima")
    content = jsonl(plain | {"system": "Be brief.", "history": [["Hello", "Hi"]]}, plain)
    longer, same = load(content, grader="judge").questions
    assert (longer.messages, longer.gold, longer.recorded.text) == (
        MESSAGES[:3] + quiz.messages,
        None,
        "Lima",
    )
    assert same.prompt_key == quiz.prompt_key
    graded = load(content).questions[0]
    assert (graded.prompt_key, graded.gold) == (longer.prompt_key, "Lima")
    assert not load(content, columns={"context": []}).questions[0].conversation


@pytest.mark.parametrize("template", [None, "Q: {question}\nA:"])
@pytest.mark.parametrize("sent", ["Why?", " Why?\n", "Q: Why?\nA:"])
def test_an_old_record_of_one_turn_keeps_the_key_of_its_question_column(load, template, sent):
    row = {"at": START, "question": "Why?", "sent": [{"role": "user", "content": sent}], "route": "edge"}
    (old,) = load(jsonl({"question": "Why?"}), template=template).questions
    (read,) = load(jsonl(row | {"score": 0.1, "reply": "So."}), template=template).questions
    assert (read.id, read.prompt_key, read.key) == (old.id, old.prompt_key, old.key)
    assert (read.recorded.text, read.recorded.side, read.recorded.usage) == ("So.", "edge", None)
    (new,) = load(jsonl(row | {"arrived_at": START}), template=template).questions
    assert (new.text, new.messages[0]["content"]) == ("Why?", "Q: Why?\nA:" if template else sent)


@pytest.mark.parametrize("saved", [lambda rows: jsonl(*rows), as_csv, parquet_bytes])
def test_a_quiz_may_hold_tools_and_its_answer_may_be_calls(load, saved):
    calls = [{"name": "track", "arguments": {"order": 7.5}}]
    rows = [{"question": "Where?", "tools": TOOLS, "answer": calls}, {"messages": MESSAGES, "tools": TOOLS}]
    dataset = load(saved([rows[0] | {"messages": None}, rows[1] | {"question": None, "answer": []}]))
    asked, chatted = dataset.questions
    assert (asked.conversation.form.fields, json.loads(asked.gold)) == ({"tools": TOOLS}, calls)
    assert (chatted.prompt_key, chatted.gold, dataset.warnings) == (KEY, "[]", [])


def test_an_answer_may_be_an_object_and_a_column_of_words_is_not_a_request(load):
    gold, wanted = {"text": "\\boxed{1}", "price": 1.5}, {"type": "json_object"}
    (question,) = load(
        jsonl({"question": "Fill it in.", "response_format": wanted, "answer": gold})
    ).questions
    assert (question.conversation.form.response_format, json.loads(question.gold)) == (wanted, gold)
    assert load(jsonl({"question": "Age?", "answer": {"age": 3}})).questions[0].gold == '{"age": 3}'
    dataset = load(jsonl({"question": "Which?", "tools": ["saw"], "answer": "saw"}))
    assert not dataset.questions[0].conversation
    assert "column tools" in dataset.warnings[0]


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Why?", "call_type": "billing", "model": "X200", "output": "So."},
        {"input": "Why?", "model": "X200", "output": "So."},
        {"input": "Why?", "span_id": 4, "name": "Ada", "output": "So."},
        {"prompt": "Why?", "messages": MESSAGES[:3], "output": "So."},
    ],
)
def test_a_table_whose_columns_resemble_a_logs_is_still_a_table(load, row):
    question, ungraded = load(jsonl(row, row | {"output": ""})).questions
    assert (question.messages, question.gold) == ([{"role": "user", "content": "Why?"}], "So.")
    assert ungraded.gold is None


@pytest.mark.parametrize(
    "said",
    [
        '{"role": "admin", "name": "Ada"}',
        '[{"role": "ceo"}, {"role": "cto"}]',
        '{"id": 3, "summary": "Short."}',
        '{"id": 3, "content": "A post.", "tags": ["new"]}',
        '{"model": "T-100", "output": "5 kW"}',
        '{"id": 3, "choices": ["red", "green"]}',
        '{"call_id": 7, "status_code": 404}',
    ],
)
def test_a_json_reply_whose_fields_are_named_like_an_apis_stays_the_reply(load, said):
    rows = {"messages": MESSAGES[:2], "response": said}, logs.langfuse_api(output=said)
    assert [one.recorded and one.recorded.text for one in load(jsonl(*rows)).questions] == [said, said]


def test_an_object_is_the_reply_where_json_was_asked_for(load):
    asked = {"messages": MESSAGES[:2], "response_format": {"type": "json_object"}}
    said = ({"city": "Lyon"}, {"role": "admin", "content": "A post."}, [1, 2])
    wrapped = (logs.RESPONSE, [{"type": "text", "text": REPLY}], {"message": ANSWERED})
    questions = load(jsonl(*(asked | {"response": one} for one in said + wrapped))).questions
    assert [one.recorded.text for one in questions] == [*map(json.dumps, said), REPLY, REPLY, REPLY]


def test_the_start_of_a_reply_in_a_request_does_not_pass_for_the_recorded_reply(load):
    begun = chat("List them.", "[") | {"model": "big"}
    rows = [logs.batch_input(body=begun), logs.batch_output(), {"request": begun}]
    dataset = load(jsonl(*rows, logs.litellm(messages=begun["messages"], response=None), chat("Sure?")))
    assert [one.recorded.text for one in dataset.questions] == ["Yes."]
    assert dataset.skipped["reply begun by the client"].count == 3


@pytest.mark.parametrize("speaker", ["chatgpt", "bing", "bard"])
def test_sharegpts_other_names_for_the_assistant_are_read(load, speaker):
    row = {"conversations": [{"from": "human", "value": "Hello"}, {"from": speaker, "value": "Hi"}]}
    assert load(jsonl(row)).questions[0].recorded.text == "Hi"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"error": {"message": "Slow down.", "type": "rate_limit_error"}}', "failed call"),
        ('{"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}', "failed call"),
        ('data: {"choices": [{"delta": {"content": "Ye"}}]}\n\ndata: [DONE]\n\n', "reply logged as a stream"),
        ('event: message_start\ndata: {"type": "message_start"}\n\n', "reply logged as a stream"),
    ],
)
def test_a_proxys_raw_error_or_stream_does_not_pass_for_the_reply(load, body, reason):
    said = '{"error": "No such order."}'
    dataset = load(jsonl(*({"request": logs.REQUEST, "response": one} for one in (body, said))))
    assert ([one.recorded.text for one in dataset.questions], list(dataset.skipped)) == ([said], [reason])


def test_an_exports_own_target_or_label_is_no_gold_answer(load):
    row = {"request": logs.REQUEST, "response": logs.RESPONSE, "target": "eu-west", "label": "prod"}
    assert [one.gold for one in load(jsonl(row, row | {"ideal": "Lyon"})).questions] == [None, "Lyon"]
