"""What a log leaves out is counted, its settings take effect or are refused, and it is never held whole."""

import gzip
import json
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from console.config.dataset import DatasetSettings
from console.datasets.loading import load_dataset
from console.errors import InputError
from tests.support import logs
from tests.support.files import jsonl
from tests.support.logs import EVERY_FORMAT, MESSAGES, batch_input, batch_output, chat

IMAGE = {
    "role": "user",
    "content": [{"type": "text", "text": "This?"}, {"type": "image_url", "image_url": {}}],
}
UNUSABLE = {
    "failed call": [
        logs.litellm(status="failure"),
        logs.langfuse_api(level="ERROR"),
        logs.flat_span() | {"status": {"status_code": "ERROR"}},
        {"request": logs.REQUEST, "response": {"error": {"message": "Overloaded."}}},
    ],
    "redacted or shortened text": [
        logs.litellm(messages=[{"role": "user", "content": "redacted-by-litellm"}]),
        logs.litellm(response="It is... (litellm_truncated skipped 90 chars)"),
        logs.langfuse_api(input=logs.langfuse_api()["input"][:50]),
    ],
    "messages not logged": [
        logs.litellm(messages=None),
        logs.langfuse_api(input=None),
        logs.flat_span() | {"attributes": {"gen_ai.operation.name": "chat"}},
    ],
    "not a chat call": [
        logs.litellm(call_type="aembedding"),
        logs.langfuse_api(type="SPAN"),
        logs.flat_span() | {"attributes": {"http.method": "GET"}},
        batch_input(body={"model": "m", "input": "Hi"}, url="/v1/embeddings"),
        {"model": "text-embedding-3-small", "input": "Hi"},
    ],
    "image, audio or file": [{"messages": [IMAGE]}],
    "earlier turns not in the log": [{"model": "m", "input": "And?", "conversation": "conv_1"}],
    "provider's built-in tool": [
        chat("News?", tools=[{"type": "web_search"}]),
        chat("List them.", tools=[{"type": "bash_20250124", "name": "bash"}]),
    ],
    "no user message": [{"messages": MESSAGES[:1]}, chat(" ")],
    "reply begun by the client": [logs.litellm(messages=MESSAGES[:3])],
    "tool calls and results do not match": [
        {"messages": [*MESSAGES[:4], MESSAGES[5]]},
        {"messages": [*MESSAGES[:5], MESSAGES[1]]},
        {"messages": [*MESSAGES[:5], MESSAGES[5] | {"tool_call_id": "other"}]},
    ],
    "reply without its request": [batch_output("other")],
    "unknown format": [{"level": "info"}],
    "malformed row": [
        {"messages": [{"role": "narrator", "content": "Once"}]},
        chat("Hi", tools=[{"name": 1}]),
    ],
}


def numbered(count):
    return [chat(f"Question {number}?") for number in range(count)]


def in_folder(folder, files, path="", **settings):
    for name, rows in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(jsonl(*rows))
    return load_dataset(DatasetSettings(path=str(folder / path), **settings))


def replied(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}}]}


@pytest.mark.parametrize("reason", UNUSABLE)
def test_a_row_that_cannot_be_replayed_is_counted_under_its_reason(load, reason):
    dataset, count = load("\n" + jsonl(chat("Why?"), *UNUSABLE[reason])), len(UNUSABLE[reason])
    assert {name: (one.count, one.line) for name, one in dataset.skipped.items()} == {reason: (count, 3)}
    assert dataset.total == 1
    assert f"{reason} ({count}, " in dataset.warnings[0]


def test_a_log_with_nothing_left_says_why(load):
    with pytest.raises(
        InputError, match=r"no request that can be replayed: failed call \(4, first at data:1\)"
    ):
        load(jsonl(*UNUSABLE["failed call"]))


def test_a_broken_line_costs_only_itself_and_a_torn_end_is_a_warning(load):
    first, second, third = (
        line.encode() for line in jsonl(chat("Où?"), chat("Two?"), chat("Où?")).splitlines()
    )
    torn = third[: third.index("ù".encode()) + 1]
    dataset = load(b"\n".join([first[20:], first, second[:14], b"[INFO] restarted", second, torn]))
    assert [one.text for one in dataset.questions] == ["Où?", "Two?"]
    assert (dataset.skipped["malformed row"].count, dataset.skipped["malformed row"].line) == (3, 1)
    assert dataset.warnings[0].endswith("data:6: the last row is cut short, and is left out.")


@pytest.mark.parametrize("indent", [None, 2])
def test_wherever_a_file_is_cut_its_whole_rows_are_read(load, monkeypatch, indent):
    monkeypatch.setattr("console.datasets.logs.json_stream._CHUNK_CHARS", 7)
    rows = [chat(f"Où {number}?", done=True, score=-1.5e-7) for number in range(3)]
    for text in (json.dumps(rows, indent=indent), "\n".join(json.dumps(row, indent=indent) for row in rows)):
        last = text.rindex("{", 0, text.rindex('"messages"'))
        for end in range(last + 1, text.rindex("}"), 3):
            dataset = load(text[:end])
            assert (dataset.total, dataset.skipped) == (2, {})
            assert "the last row is cut short" in dataset.warnings[0]


def test_a_broken_row_in_an_array_is_passed_over_only_where_the_next_can_be_found(load):
    def broken(indent):
        return json.dumps(numbered(3), indent=indent).replace('"Question 1?"', "oops") + "\n"

    dataset = load(broken(2))
    assert (dataset.total, dataset.skipped["malformed row"].count, dataset.skipped["malformed row"].line) == (
        2,
        1,
        14,
    )
    with pytest.raises(InputError, match="data:1: not valid JSON"):
        load(broken(None))


def test_a_gzip_file_that_is_still_being_written_is_read_as_far_as_it_goes(load):
    dataset = load(gzip.compress(jsonl(*numbered(500)).encode())[:-200])
    assert 0 < dataset.total < 500
    assert "the gzip file is cut short" in dataset.warnings[0]


@pytest.mark.parametrize("path", ["", "input.jsonl"])
def test_a_batch_is_joined_by_its_ids_in_any_order(tmp_path, path):
    failed = {"custom_id": "c", "response": None, "error": {"code": "expired"}}
    files = {
        "input.jsonl": map(batch_input, "abcde"),
        "batch_1_output.jsonl": [batch_output(name, replied(name.upper())) for name in "eba"],
        "batch_1_error.jsonl": [failed, batch_output("e", {"error": {}}, status=429)],
    }
    dataset = in_folder(tmp_path, files, path)
    replies = {one.id: one.recorded and one.recorded.text for one in dataset.questions}
    assert replies == {"a": "A", "b": "B", "d": None, "e": "E"}
    assert Path(dataset.skipped["failed call"].file).name == "batch_1_error.jsonl"
    assert any("no reply was found for 1 request" in warning for warning in dataset.warnings)


def test_a_batch_never_gets_the_replies_of_another(tmp_path):
    files = {"may_input.jsonl": [batch_input()], "june_input.jsonl": [batch_input()]}
    files["june_output.jsonl"] = [batch_output()]
    may = in_folder(tmp_path, files, "may_input.jsonl")
    assert may.questions[0].recorded is None
    assert "not clear which output" in may.warnings[0]
    assert in_folder(tmp_path, {}, "june_input.jsonl").questions[0].recorded
    with pytest.raises(InputError, match="custom_id is used twice"):
        in_folder(tmp_path, {})
    with pytest.raises(InputError, match="holds replies and no questions"):
        in_folder(tmp_path, {}, "june_output.jsonl")


def test_a_folder_is_one_log_and_its_traces_name_the_sessions(tmp_path):
    trace = {"id": "t1", "timestamp": logs.moment(0), "bookmarked": False, "session_id": "s9", "input": "Hi"}
    files = {"observations/1.jsonl": [logs.langfuse_export(session_id=None)], "traces/1.jsonl": [trace]}
    dataset = in_folder(tmp_path, files | {"a/1.jsonl": numbered(1), "b/1.jsonl": numbered(1), "notes": []})
    found = [(one.id, one.session) for one in dataset.questions]
    assert found == [("a/1.jsonl/1", None), ("b/1.jsonl/1", None), ("o1", "s9")]
    assert "no log was found in 1 file, such as notes" in dataset.warnings[0]


def test_a_sample_is_seeded_grows_with_its_limit_and_gives_repeats_their_share(load):
    content = jsonl(*numbered(100), *[chat("Thanks")] * 100, logs.litellm(status="failure"))
    small, large, other = (
        load(content, limit=limit, seed=seed) for limit, seed in ((10, 0), (60, 0), (10, 1))
    )
    assert set(small.questions) < set(large.questions) < set(load(content).questions)
    assert (len(small.questions), small.total, small.skipped["failed call"].count) == (10, 200, 1)
    assert small.questions != other.questions
    assert 20 <= sum(one.text == "Thanks" for one in large.questions) <= 40
    table = jsonl(*({"question": f"Question {number}?"} for number in range(100)))
    assert [one.id for one in load(jsonl(*numbered(100)), limit=9).questions] == [
        one.id for one in load(table, limit=9).questions
    ]


def test_the_settings_of_a_dataset_take_effect_on_a_log(load):
    content = jsonl(*(logs.litellm(team=team, key=n, truth="Lyon") for n, team in enumerate("aabbbb")))
    columns = {"subject": "team", "id": "key", "answer": "truth"}
    assert sorted(one.subject for one in load(content, columns=columns, limit=3).questions) == ["a", "b", "b"]
    first, second = load(content, columns=columns, subjects="a", template="{subject}: {question}!").questions
    assert (first.id, second.id, first.gold, first.text) == ("0", "1", "Lyon", logs.ASKED)
    assert first.messages == [*MESSAGES[:3], {"role": "user", "content": f"a: {logs.ASKED}!"}, *MESSAGES[4:]]
    assert not load(jsonl(logs.fine_tuning()), columns={"ignore": "tools"}).questions[0].conversation.form
    assert load(jsonl(chat("Где?")).encode("cp1251"), encoding="cp1251").questions[0].text == "Где?"


@pytest.mark.parametrize(
    ("field", "given"),
    [
        ("shots", {"shots": 1}),
        ("subjects", {"subjects": "law"}),
        ("first_option", {"first_option": 0}),
        ("template", {"template": "{subject}: {question}"}),
        ("template", {"template": "{passage} {question}"}),
        ("columns.context", {"columns": {"context": "model"}}),
        ("columns.choices", {"columns": {"choices": "model"}}),
        ("columns.id", {"columns": {"id": "absent"}}),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(load, field, given):
    with pytest.raises(InputError, match=f"^dataset.{field}: "):
        load(jsonl(logs.litellm()), **given)


def test_a_record_with_answers_added_is_a_quiz_that_keeps_its_conversations(load):
    dataset = load(jsonl(logs.record() | {"answer": ["Lyon", "Lyons"]}))
    (question,) = dataset.questions
    assert (question.messages, question.gold, question.also_right) == (MESSAGES, "Lyon", ("Lyons",))
    assert (question.recorded.text, dataset.warnings) == (logs.REPLY, [])


@pytest.mark.parametrize("saved", [lambda rows: jsonl(*rows), json.dumps])
def test_a_log_is_sampled_without_being_held_in_memory(tmp_path, monkeypatch, saved):
    monkeypatch.setattr("console.datasets.logs.json_stream._CHUNK_CHARS", 50_000)
    (file := tmp_path / "log").write_text(saved([chat(f"{number}?", "x" * 20_000) for number in range(200)]))
    tracemalloc.start()
    try:
        dataset = load_dataset(DatasetSettings(path=str(file), limit=5))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert dataset.total == 200
    assert peak < file.stat().st_size / 3


def test_a_large_log_is_read_again_only_once_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("console.datasets.logs.reading._SLOW_BYTES", 0)
    first = in_folder(tmp_path, {"log": numbered(3)}, "log", limit=1)
    assert in_folder(tmp_path, {}, "log", limit=1).questions[0] is first.questions[0]
    assert in_folder(tmp_path, {"log": numbered(4)}, "log", limit=1).total == 4


def test_a_time_that_could_be_read_in_two_ways_is_unknown_and_a_warning_says_so(load):
    dataset = load(jsonl(logs.langfuse_export(start_time="01/02/2024 10:00")))
    assert (dataset.questions[0].asked_at, dataset.questions[0].recorded.latency_s) == (None, None)
    assert "data:1: the time 01/02/2024 10:00 cannot be read" in dataset.warnings[0]


def test_the_example_log_reads_and_claims_no_measurements():
    dataset = load_dataset(
        DatasetSettings(path=str(Path(__file__).parents[2] / "configs" / "requests.jsonl"))
    )
    assert list(dataset.skipped) == ["failed call"]
    facts = {(one.recorded.model, one.recorded.usage, one.recorded.latency_s) for one in dataset.questions}
    assert facts == {("model-written", None, None)}


ODD = st.sampled_from(
    [None, True, 0, -1, 1e308, 10**30, "", "x", "\ud83d", "[", "[1]", [], [[]], ["x"], {}, [{}]]
)


@st.composite
def damaged(draw, value):
    """One value somewhere inside it is of another kind."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 5)) == 5:
        return draw(ODD)
    changed = value.copy()
    place = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed[place] = draw(damaged(value[place]))
    return changed


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(EVERY_FORMAT.values())).flatmap(damaged))
def test_a_damaged_row_is_counted_or_gives_a_valid_request(load, rows):
    lines = [chat("Why?"), *(rows if isinstance(rows, list) else [rows])]
    questions = []
    with suppress(InputError):
        questions = load("\n".join(map(json.dumps, lines))).questions
    for one in questions:
        reply = one.recorded.shown if one.recorded else ""
        assert f"{one.id}{one.session}{one.prompt_key}{one.conversation.to_json()}{reply}".encode()
        assert all(isinstance(turn["content"], str) or turn["tool_calls"] for turn in one.messages)


def test_graded_rows_whose_history_was_once_dropped_are_looked_for_in_the_cache_without_it(load):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    served = {"at": 1.0, "question": "Why?", "sent": turns, "route": "edge", "reply": "So.", "answer": "So."}
    alone = served | {"question": "How?", "sent": [{"role": "user", "content": "How?"}]}
    assert load(jsonl(served, alone)).without_context == ("Why?",)
    taught = {"instruction": "Why?", "system": "Be brief.", "output": "So."}
    assert load(jsonl(taught)).without_context == ("Why?",)
