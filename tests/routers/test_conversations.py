"""Routers read the conversation, and not only its last message."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from console.config.routers import BertSettings
from console.conversation import NO_CONVERSATION, Conversation
from console.records import EdgeReply
from console.routers.base import RouterInput
from console.routers.bert import classified_text, score_key
from console.routers.learned import load_learned
from console.routers.learning import features
from console.routers.learning.context import context_texts, turn_weights
from console.routers.random import RandomRouter
from console.tuning.bulk_scoring import score_all
from console.tuning.fitting import fit
from tests.support.conversations import WEATHER, after, with_tools
from tests.support.routing import fitted_file, question, tiny_classifier

RELEASED = Path(__file__).parents[1] / "store/releases/0.1.0/router.json"
FOLLOW_UPS = ("yes, do that", "Yes please, go ahead and do that for me now.", "Why?", "はい")
HARD, EASY = question(99), question(100)


def asked(text, conversation=NO_CONVERSATION, reply=None):
    return RouterInput(text, reply, conversation=conversation)


def fitted(inputs, gains):
    return fit(inputs, np.array(gains, dtype=float), list(map(str, range(len(inputs)))), {}, False).router


@pytest.fixture(scope="module")
def one_turn(tmp_path_factory):
    """It has never seen a conversation."""
    return load_learned(fitted_file(tmp_path_factory.mktemp("router") / "r.json", lambda n: n % 3 == 0))


@pytest.mark.parametrize("follow_up", FOLLOW_UPS)
@pytest.mark.parametrize("between", [(), ("go on",) * 30], ids=["at once", "much later"])
def test_a_follow_up_is_as_hard_as_the_question_before_it(one_turn, follow_up, between):
    for before in (HARD, EASY):
        gain = one_turn.gain(asked(follow_up, after(before, *between)))
        assert gain == pytest.approx(one_turn.gain(asked(before)), rel=0.02)
    assert (
        one_turn.score(asked(follow_up, after(HARD))) > 0.66 > one_turn.score(asked(follow_up, after(EASY)))
    )


def test_a_whole_new_question_outweighs_those_before_it(one_turn):
    middle = (one_turn.gain(asked(HARD)) + one_turn.gain(asked(EASY))) / 2
    assert one_turn.gain(asked(HARD, after(*map(question, (1, 2, 4, 5))))) > middle
    assert one_turn.gain(asked(EASY, after(*map(question, (3, 6, 9, 12))))) < middle


def test_what_it_was_never_fitted_on_cannot_swamp_the_question(one_turn):
    around = replace(with_tools().conversation, earlier=after(system=f"{HARD} " * 5000).earlier)
    assert one_turn.score(asked(EASY, around)) == one_turn.score(asked(EASY))


@pytest.mark.parametrize(
    ("hard", "easy"),
    [
        (
            lambda q: asked(q, after(system="You are a lawyer.")),
            lambda q: asked(q, after(system="You chat.")),
        ),
        (lambda q: asked(q, after(tools=[WEATHER])), asked),
        (lambda q: asked("As a sonnet!", after(q)), lambda q: asked("Thanks a lot.", after(q))),
        (lambda q: asked("ok", after(q, said="Shall I prove it?")), lambda q: asked("ok", after(q))),
    ],
    ids=["system prompt", "tools", "follow-up", "last reply"],
)
def test_fitted_on_conversations_it_learns_from_their_other_parts(hard, easy):
    router = fitted([kind(question(n)) for n in range(40) for kind in (hard, easy)], [1, 0] * 40)
    new = list(map(question, range(100, 110)))
    assert min(router.score(hard(one)) for one in new) > max(router.score(easy(one)) for one in new)


@pytest.mark.parametrize("reply", [None, EdgeReply("It is 3.")])
def test_tune_scores_conversations_in_bulk_as_they_are_served(reply):
    def request(n):
        histories = (
            NO_CONVERSATION,
            after(question(n + 1), "hi"),
            with_tools().conversation,
            after(system=n * "a "),
        )
        return asked(FOLLOW_UPS[n % 3] if n % 5 == 1 else question(n), histories[n % 4], reply)

    router = fitted(list(map(request, range(80))), [n % 3 == 0 or n % 4 == 2 for n in range(80)])
    assert len(router.conversations.context) == 4
    new = list(map(request, range(100, 160)))
    for one in (router, router.model_copy(update={"conversations": None})):
        assert score_all(one, new) == pytest.approx([one.score(given) for given in new], abs=1e-6)


def test_a_router_of_the_first_release_reads_only_the_last_message():
    router, reply = load_learned(str(RELEASED)), EdgeReply("It is 3.")
    assert router.format == 1
    for text in (EASY, "yes, do that"):
        assert router.score(asked(text, after(HARD), reply)) == router.score(asked(text, reply=reply))


def test_however_long_a_conversation_is_a_bounded_part_is_read(monkeypatch):
    inputs = [
        asked(question(n), after(f"hi {n % 2}", system=f"s {n % 2}", said=f"r {n % 2}")) for n in range(40)
    ]
    router, read = fitted(inputs, [n % 2 for n in range(40)]), []
    monkeypatch.setattr(
        features, "_ASCII_TOKEN", type("Spy", (), {"findall": lambda text: read.append(text) or []})
    )
    long = "word " * 4000
    router.score(asked(long, after(*(f"{n} {long}" for n in range(300)), system=long, said=long)))
    assert 0 < sum(map(len, read)) < 100_000


def test_what_a_saved_router_reads_of_a_conversation_never_changes():
    assert turn_weights([1, 20, 10], 10) == pytest.approx([0.008, 0.7936, 0.1984], abs=1e-4)
    assert turn_weights([0, 0], 10) == [1, 0]
    assert context_texts("Do I need a coat?", with_tools().conversation) == {
        "instructions": "Be brief. weather",
        "follow_up": "Do I need a coat?",
        "last_step": 'calls weather({"city": "Łódź"})\n4 degrees and sleet',
        "outline": "turns_1 results_1 tools_1 format_1",
    }


def test_random_spreads_one_follow_up_over_conversations_and_draws_as_ever_for_a_question():
    router = RandomRouter(0)
    assert router.score(asked("What is 1 + 1?")) == pytest.approx(0.836601199)
    for history in (lambda n: after(question(n)), lambda n: after(system=f"Document {n}")):
        assert 70 < sum(router.score(asked("yes", history(n))) >= 0.5 for n in range(200)) < 130


def test_a_request_scores_the_same_however_a_client_spells_it():
    plain = with_tools().conversation
    spelt = json.loads(plain.to_json().replace('"c1"', '"call_9"').replace('"system"', '"developer"'))
    spelt["earlier"][1]["content"] = [{"type": "text", "text": spelt["earlier"][1]["content"] + "\n"}]
    other = Conversation.from_json(json.dumps(spelt))
    for read in (context_texts, score_key, lambda *request: RandomRouter(0).score(asked(*request))):
        assert read("yes", other) == read("yes", plain)


def test_a_classifier_reads_the_turns_before_a_follow_up_and_never_loses_the_follow_up(tmp_path):
    from console.routers.classifier import Classifier

    classifier = Classifier(BertSettings(model=tiny_classifier(tmp_path), device="cpu"), lambda _: None)
    old = "Long ago. " * 500
    requests = [
        ("yes", after(old, HARD, said=old, system=old)),
        ("yes", after(old, EASY)),
        ("no", after(old, EASY)),
    ]
    requests.append(("yes", NO_CONVERSATION))
    assert len(set(classifier.scores([classified_text(*one) for one in requests]))) == 4
    assert len({score_key(*one) for one in requests}) == 4
