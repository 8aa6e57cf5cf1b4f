"""Requests as a whole: their structure, their files and ids, and those that are made to be slow."""

import base64
import json
import random
import threading

import pytest

from console.config.rules import PrivateSettings
from console.privacy.detector import Detector
from console.privacy.search import Search

DETECTOR = Detector(PrivateSettings())
CARD = "4111111111111111"


def test_integers_and_names_are_masked_and_no_field_is_lost():
    data = {"card": int(CARD), "a@example.com": 1, "b@example.com": (True, None, 2.5, 10**5000)}
    assert DETECTOR.masked(data) == {
        "card": "[private card]",
        "[private email]": 1,
        "[private email] #2": [True, None, 2.5, 10**5000],
    }
    assert data["card"] == int(CARD)


def test_arguments_stay_json_and_keep_their_spelling():
    arguments = f'{{"card":{CARD}, "n": -{CARD}.0,\n "to": "caf\\u00e9\\nbob\\u0040example.com"}}'
    expected = '{"card":"[private card]", "n": "[private card]",\n "to": "caf\\u00e9\\n[private email]"}'
    assert DETECTOR.masked(arguments) == expected


def test_a_pattern_that_runs_over_json_leaves_its_structure():
    detector = Detector(PrivateSettings(patterns=("Falcon.*",)))
    assert json.loads(detector.masked('["a Falcon", [1]]')) == ["a [private pattern]", ["[private pattern]"]]


def test_separate_messages_are_not_joined():
    assert not DETECTOR.kinds_in([{"content": CARD[:8]}, {"content": CARD[8:]}, CARD[:8], CARD[8:]])


def test_deep_nesting():
    data = CARD
    for _ in range(5_000):
        data = [{"a": data}]
    assert DETECTOR.kinds_in(data) == {"card"}
    masked = DETECTOR.masked(data)
    for _ in range(5_000):
        masked = masked[0]["a"]
    assert masked == "[private card]"
    assert DETECTOR.masked("[" * 5_000 + CARD + "]" * 5_000).strip("[]") == "private card"


def test_files_are_skipped_and_what_is_beside_them_is_not():
    encoded = base64.b64encode(random.Random(0).randbytes(3_000)).decode() + f"/{CARD}/"
    url = f"data:image/png;base64,{encoded}"
    files = [{"url": url}, json.dumps([url]).replace("/", "\\/"), {"data": encoded, "format": "wav"}]
    assert DETECTOR.masked([files, CARD]) == [files, "[private card]"]
    assert DETECTOR.masked(f"![]({url}) {CARD}") == f"![]({url}) [private card]"
    assert DETECTOR.kinds_in({"data": "A" * 3_000 + CARD}) == {"card"}


def test_ids_and_schemas_raise_no_alarm_and_hide_nothing():
    fields = {"password": {"type": "string", "pattern": r"^\S+@\S+\.\S+$"}, "n": {"maximum": int(CARD)}}
    data = [{"tool_call_id": f"call_{CARD}"}, {"id": f"call_{CARD}"}, {"properties": fields}]
    assert DETECTOR.masked([data, CARD]) == [data, "[private card]"]
    assert DETECTOR.kinds_in([{"id": CARD}, {"tool_call_id": "call_bob@example.com"}]) == {"card", "email"}


@pytest.mark.parametrize(
    "padding", ["1", "1 ", "4444 ", "111.111.1111, ", "+999 1234 5678 90, ", "a@", "de11", "\\", "%25", "eyJ"]
)
def test_padding_hides_nothing(padding):
    text = padding * (10_000 // len(padding)) + f"; {CARD}; 415-555-2671; bob@example.com; NO9386011117947"
    assert DETECTOR.kinds_in(text) >= {"card", "phone", "email", "iban"}
    assert DETECTOR.masked(text).endswith(
        "; [private card]; [private phone]; [private email]; [private iban]"
    )


@pytest.mark.parametrize(
    ("kind", "invalid", "real"),
    [
        ("card", "4111 1111 1111 1112", CARD),
        ("phone", "111.111.1111", "(415) 555-2671"),
        ("iban", "NO9386011117948", "NO93 8601 1117 947"),
    ],
)
def test_candidates_that_are_too_many_to_check_count_as_private(kind, invalid, real, monkeypatch):
    monkeypatch.setattr("console.privacy.finding.MOST_EFFORT", 1_000)
    detector = Detector(PrivateSettings(detect=(kind,)))
    assert detector.kinds_in(invalid) == set()
    assert detector.kinds_in(f"{invalid}, " * 200) == {kind}
    assert detector.masked(f"{invalid}, " * 200 + real).endswith(f"[private {kind}]")


def test_a_pattern_whose_every_search_reads_to_the_end_is_cut_short():
    """In full it would read 45 GB."""
    masked = Detector(PrivateSettings(detect=(), patterns=("x.*z|x",))).masked("x" * 300_000)
    assert masked.replace("[private pattern]", "") == ""
    assert masked.count("[") < 100_000


@pytest.mark.parametrize(
    ("padding", "patterns", "inline"),
    [("a " * 1_000, (), True), ("a " * 9_000, (), False), ("a " * 150_000, (), False), ("1, " * 900, (), False),
     ("a " * 1_000, ("x.{900}",), False)],
    ids=["small", "large", "huge", "many digits", "costly pattern"],
)  # fmt: skip
async def test_only_small_work_is_done_on_the_event_loop(padding, patterns, inline, monkeypatch):
    threads = set()

    def search(*arguments):
        threads.add(threading.current_thread())
        return Search(*arguments)

    monkeypatch.setattr("console.privacy.detector.Search", search)
    detector = Detector(PrivateSettings(patterns=patterns))
    assert not await detector.holds_private([padding])
    assert await detector.holds_private([padding, CARD])
    assert await detector.mask([padding, CARD]) == [padding, "[private card]"]
    assert (threading.current_thread() in threads) == inline
