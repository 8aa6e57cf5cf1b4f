"""The turns of a conversation stay together in every split, and a tool call stays on the edge."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from console.config.tuning import Target, TuneOptions
from console.conversation import NO_CONVERSATION
from console.errors import BackendError
from console.records import EdgeReply, Question
from console.tuning.choice import tune
from console.tuning.conversations import Asked, design_effect, groups_of
from console.tuning.splitting import group_of
from tests.support.conversations import after, with_tools
from tests.support.routing import pairs, question


def turns(*said, session=None, system=None):
    """The requests of one conversation."""
    return [Asked(text, after(*said[:place], system=system), session) for place, text in enumerate(said)]


def sizes(requests):
    """How many groups there are of each size."""
    return Counter(Counter(groups_of(requests)).values())


def test_a_conversation_is_known_by_its_opening_and_not_by_its_follow_ups():
    requests = [one for n in range(100) for one in turns(question(n + 2), "yes", f"Why not {n // 3}?")]
    groups = groups_of(requests)
    assert groups == [group_of(question(n + 2)) for n in range(100) for _ in range(3)]
    assert groups_of(requests[::-1]) == groups[::-1]


def test_a_session_joins_requests_that_share_no_text_and_copies_join_sessions():
    requests = [
        *turns("a", session="1"),
        *turns("b", session="1"),
        *turns("B?", "c", session="2"),
        *turns("d", session="2"),
    ]
    assert sizes([*requests, *turns("e", session="3")]) == {5: 1, 1: 1}


def test_a_tool_loop_and_a_history_that_loses_its_start_stay_together():
    loop = with_tools()
    steps = [
        Asked(loop.text, replace(loop.conversation, later=loop.conversation.later[:n]), None) for n in (0, 2)
    ]
    window = [Asked(f"turn {n}", after(f"turn {n - 1}"), None) for n in range(1, 6)]
    assert sizes(steps + window) == {2: 1, 5: 1}


@pytest.mark.parametrize(("named", "expected"), [(False, {1000: 1, 2: 1000}), (True, {3: 1000})])
def test_a_thousand_conversations_that_open_with_hi_are_not_one(named, expected):
    requests = [one for n in range(1000) for one in turns("hi", f"q{n}", "yes", session=named and str(n))]
    assert sizes(requests) == expected


def test_shared_examples_join_nothing_and_hide_no_copy():
    requests = [Asked(f"q{n}", after("example 1", "example 2"), None) for n in range(200)]
    assert sizes([*requests, Asked("Q7?", NO_CONVERSATION, None)]) == {1: 199, 2: 1}


def test_the_same_words_about_many_documents_are_many_conversations():
    requests = [one for n in range(200) for one in turns("Summarise it.", "Shorter.", system=f"Report {n}")]
    assert sizes(requests) == {2: 200}


def test_a_long_conversation_is_one_even_if_its_system_prompt_keeps_changing():
    said = [f"turn {n}" for n in range(80)]
    assert sizes([Asked(said[n], after(*said[:n], system=f"It is {n}."), None) for n in range(80)]) == {80: 1}


def test_copies_stay_together_where_each_request_has_a_session_of_its_own():
    assert sizes([Asked(f"q{n % 2}", NO_CONVERSATION, str(n)) for n in range(200)]) == {100: 2}


def chats(count, edge):
    """Six turns each, on all of which the edge does equally well."""
    draws = random.Random(0)
    return [
        replace(pair, question=one.question, conversation=one.conversation, reply=None)
        for n, pair in enumerate(pairs(count, edge))
        for topic in [" ".join(f"w{draws.randrange(10**6)}" for _ in range(6))]
        for one in turns(topic, *(f"Say more on {topic}, part {part}." for part in range(5)))
    ]


def test_remembering_a_conversation_does_not_pass_for_skill():
    draws = random.Random(1)
    lucky = chats(120, lambda n: draws.random() < 0.5)
    assert tune(lucky, TuneOptions()).verdict != "route"
    apart = [replace(pair, conversation=NO_CONVERSATION) for pair in lucky]
    assert tune(apart, TuneOptions()).verdict == "route"


def test_many_turns_of_a_few_conversations_are_too_few():
    report = tune(chats(40, lambda n: n % 2), TuneOptions())
    assert report.verdict == "too-few-questions" and "there are 40." in report.sentence


def test_turns_that_go_alike_count_as_one_in_a_margin():
    values = np.repeat([0.0, 1.0, 1.0, 0.0], 5)
    assert design_effect(values, [str(n // 5) for n in range(20)]) == pytest.approx(5)
    assert design_effect(values, [str(n % 5) for n in range(20)]) == 1


def replied(count, calls):
    """The edge is unsure where it is wrong. For a tool call, its server gives no log-probabilities."""
    draws = random.Random(0)
    found = pairs(count, lambda n: draws.random() < 0.5)
    return [
        replace(pair, reply=EdgeReply("", calls_tools=True))
        if calls(n)
        else replace(pair, reply=EdgeReply("So.", logprobs=(pair.attempts["edge"].right - 1.1,)))
        for n, pair in enumerate(found)
    ]


def test_tune_counts_a_tool_call_as_kept_on_the_edge_whatever_the_budget():
    report = tune(replied(400, lambda n: n % 4 == 0), TuneOptions(Target("max_cloud", 0.9)))
    assert (report.verdict, report.policy.name) == ("route", "cascade")
    assert report.policy.cloud_share <= 0.8 and report.policy.accuracy < 0.92


def test_routers_that_read_the_reply_are_skipped_where_the_edge_only_calls_tools():
    report = tune(replied(100, lambda n: n > 5), TuneOptions())
    assert "tool call" in report.skipped["cascade"] and "tool call" in report.skipped["learned+answer"]
    assert [one.name for one in report.routers] == ["learned", "random", "oracle"]


def test_a_draft_head_is_tested_on_whole_conversations():
    from console.worker.train import held_out_places

    def questions(count):
        asked = [one for n in range(count) for one in turns(f"q{n}", "yes", "go on")]
        return [Question("", one.question, conversation=one.conversation) for one in asked]

    assert held_out_places(questions(12)) == {0, 1, 2, 30, 31, 32}
    with pytest.raises(BackendError, match="none can be held out"):
        held_out_places(questions(1))
