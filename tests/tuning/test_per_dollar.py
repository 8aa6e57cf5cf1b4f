"""Where requests differ in cost, `tune` sends those to the cloud that gain the most for each dollar."""

import csv
import random
from dataclasses import replace

import numpy as np
import pytest

from console import api
from console.config.sides import Price
from console.config.tuning import Target, TuneOptions
from console.conversation import Conversation
from console.pairs import Attempt, Pair
from console.records import EdgeReply
from console.routers.base import UNSCORED, RouterInput
from console.routers.learned import LearnedRouter
from console.routers.learning.sizes import sizes
from console.tuning.bulk_scoring import score_all
from console.tuning.choice import tune
from console.tuning.search import RouterSearch
from tests.support.conversations import WEATHER, after
from tests.support.routing import PRICE, question

PRICED = TuneOptions(Target("keep", 0.7), prices={"cloud": Price(**PRICE)})


def traffic(count=300, padding=200, seed=0, wrong=lambda n: 1 if n % 4 == 0 else 0.8 * (n % 3 == 0)):
    """Every fourth request is long. The edge fails on all of those, and on most of the short riddles."""
    draws, found = random.Random(seed), []
    for n in range(count):
        text = "Mind this. " * padding * (n % 4 == 0) + question(n)
        marks = {"edge": float(draws.random() > wrong(n)), "cloud": 1.0}
        found.append(Pair(text, {side: Attempt(mark, len(text) // 4, 5) for side, mark in marks.items()}))
    return found


def bill_and_accuracy(report, pairs):
    router = LearnedRouter.model_validate(report.fitted)
    sent = [router.score(RouterInput(pair.question)) >= report.policy.threshold for pair in pairs]
    served = [pair.attempts["cloud" if away else "edge"] for pair, away in zip(pairs, sent, strict=True)]
    return np.dot(sent, [one.prompt_tokens for one in served]), np.mean([one.right for one in served])


@pytest.mark.parametrize("train_size", [None, 200])
def test_it_meets_the_target_on_new_traffic_for_a_smaller_bill(train_size):
    asked = replace(PRICED, train_size=train_size)
    priced, plain = tune(traffic(), asked), tune(traffic(), replace(asked, prices={}))
    assert (priced.verdict, priced.policy.name, plain.policy.name) == ("route", "learned+cost", "learned")
    assert (priced.fitted["format"], plain.fitted["format"]) == (3, 2)
    assert "random routing at that cost gets" in priced.sentence
    (bill, accuracy), (plain_bill, _) = (bill_and_accuracy(one, traffic(seed=1)) for one in (priced, plain))
    assert accuracy >= 0.7 and bill < plain_bill / 2
    # It takes the place of `learned`, whose figures and test stay as they are.
    assert [one.name for one in priced.routers][:2] == ["learned", "learned+cost"]
    assert (priced.routers[0].apgr, priced.p_value) == (plain.routers[0].apgr, plain.p_value)


@pytest.mark.parametrize(
    ("pairs", "asked"),
    [
        (traffic(padding=0), PRICED),
        (traffic(), replace(PRICED, target=Target("max_cloud", 0.3))),
        (traffic(), replace(PRICED, prices={"cloud": Price(input=0, output=0)})),
    ],
    ids=["costs are alike", "the target is a share", "the cloud is free"],
)
def test_it_is_not_used_where_it_could_save_nothing(pairs, asked):
    assert [one.name for one in tune(pairs, asked).routers] == ["learned", "random", "oracle"]


def test_sending_the_cheap_requests_does_not_pass_for_skill():
    report = tune(traffic(wrong=lambda n: 0.4), PRICED)
    assert (report.best, report.verdict) == ("learned+cost", "no-better-than-random")


def test_the_saved_router_gives_the_scores_that_tune_reported_on_and_tool_calls_get_none():
    pairs = [
        replace(pair, reply=EdgeReply("Well. " * (n % 7), calls_tools=n % 10 == 0))
        for n, pair in enumerate(traffic())
    ]
    *_, found = RouterSearch(pairs[:200], pairs[200:], PRICED).candidates([])
    router = LearnedRouter.model_validate_json(found.fitted.model_dump_json())
    inputs = [RouterInput(pair.question, pair.reply) for pair in pairs[200:]]
    assert found.name == "learned+answer+cost"
    assert found.held_out_scores == pytest.approx(
        [UNSCORED if one.reply.calls_tools else router.score(one) for one in inputs]
    )
    assert score_all(router, inputs) == pytest.approx([router.score(one) for one in inputs])
    assert 0 <= router.score(RouterInput("", EdgeReply(""))) <= 1


def test_a_requests_size_counts_its_history_and_its_tools():
    history = Conversation(({"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}))
    assert sizes(RouterInput("Why?", EdgeReply("So."), conversation=history)) == (1, 15, 3)
    with_tools, without = (
        RouterInput("Why?", conversation=after("Hi", tools=own)) for own in ([WEATHER], [])
    )
    assert sizes(with_tools)[1] > sizes(without)[1] + 50


def test_a_table_with_a_price_gives_a_policy_that_keeps_the_long_requests(tmp_path):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        rows = [(one.question, one.attempts["edge"].right, 1, "It is so.") for one in traffic()]
        csv.writer(file).writerows([("prompt", "small", "large", "large_response"), *rows])
    table = {"table": tmp_path / "t.csv", "edge": "small", "cloud": "large", "db": tmp_path / "s.db"}
    api.tune(**table, keep=0.7, cloud_price=(1, 2), output=tmp_path / "policy")
    policy = api.Policy.load(tmp_path / "policy" / "policy.yaml")
    asked = [question(303), "Mind this. " * 200 + question(304)]
    assert [policy.route([{"role": "user", "content": text}]).side for text in asked] == ["cloud", "edge"]
