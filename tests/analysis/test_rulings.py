"""What is worked out from recorded answers is what the routing path does with the same questions."""

import asyncio
import random

import numpy as np
import pytest

from console.analysis.curves import Ranking
from console.analysis.outcome_matrix import OutcomeMatrix
from console.analysis.rulings import as_served, forced_to, in_conversations, kept_of
from console.config.dataset import DatasetSettings
from console.config.job import Job
from console.config.price import Price
from console.config.routers import CascadeSettings
from console.config.tuning import WhatIf
from console.conversation import Conversation
from console.errors import PromptTooLongError
from console.pairs import Attempt, Pair
from console.records import EdgeReply, Question
from console.routing.policy import Decision, Request, RoutingPolicy
from console.routing.sessions import Standing, previous_turns
from console.store.scores import Scored
from tests.support.conversations import CALL

IN_A_LOOP = Conversation(
    later=({"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "4"})
)
# So that a request costs $1 a thousand on the edge, and $10 in the cloud.
PRICES = {"edge": Price(input=1000, output=0), "cloud": Price(input=10_000, output=0)}


def traffic(seed):
    """Twelve conversations, of which the first is private, and whose turns are listed in no order."""
    draws, questions, pairs = random.Random(seed), [], []
    for number in range(60):
        session, conversation = number % 12, IN_A_LOOP if draws.random() < 0.25 else Conversation()
        forced = "edge" if session == 0 else "cloud" if draws.random() < 0.1 else None
        known = {"conversation": conversation, "session": f"s{session}"}
        questions.append(Question("", str(number), asked_at=draws.random(), private=session == 0, **known))
        attempts = {
            side: Attempt(float(draws.random() < 0.7), 1, 0) for side in PRICES if forced in (side, None)
        }
        pairs.append(forced_to(forced, Pair(str(number), attempts, **known)))
    return questions, pairs, np.array([draws.random() for _ in pairs])


class Sides:
    def __init__(self, pair):
        self.pair, self.cost = pair, 0

    async def ask(self, side, whole, last_resort):
        if side not in self.pair.attempts:
            raise PromptTooLongError("no room")
        self.cost += {"edge": 1, "cloud": 10}[side]
        return self.pair.attempts[side]

    def edge_reply(self, reply):
        return EdgeReply("")


async def served(questions, pairs, scores, threshold):
    """The cloud share, accuracy and cost that the routing path gives."""

    async def score(given):
        return Scored(scores[int(given.question)], 0.0)

    job = Job("", DatasetSettings(path="starter"), CascadeSettings(threshold=threshold), {})
    policy, standings, rows = RoutingPolicy(job, score), {None: Standing()}, []
    for position, previous in previous_turns(questions).items():
        one, sides, decision = questions[position], Sides(pairs[position]), Decision()
        request = Request(one.messages, one.text, private=one.private, earlier=standings[previous])
        attempt = await policy.answer(request, sides, decision)
        standings[position] = decision.standing
        rows.append((decision.route == "cloud", attempt.right, sides.cost))
    return np.mean(rows, axis=0)


@pytest.mark.parametrize("seed", range(8))
def test_any_threshold_gives_what_the_routing_path_gives(seed):
    questions, pairs, scores = traffic(seed)
    ruled = in_conversations(pairs, previous_turns(questions))
    matrix, followed = OutcomeMatrix.of(ruled, PRICES, WhatIf()).behind(True), as_served(scores, ruled)
    ranking = Ranking(followed)
    for place in range(len(ranking.cuts)):
        threshold = ranking.threshold(place)
        point = matrix.point((followed >= threshold).astype(float))
        expected = asyncio.run(served(questions, pairs, scores, threshold))
        assert (point.cloud_share, point.accuracy, point.cost_per_1000_usd) == pytest.approx(expected)
        assert ranking.means(matrix.in_cloud)[place] == pytest.approx(point.cloud_share)


async def test_random_routing_is_the_mean_of_its_draws():
    questions, pairs, _ = traffic(0)
    matrix = OutcomeMatrix.of(in_conversations(pairs, previous_turns(questions)), PRICES, WhatIf())
    drawn = [
        await served(questions, pairs, scores, 0.8) for scores in np.random.default_rng(0).random((300, 60))
    ]
    point = matrix.point(matrix.at_random(0.2))
    assert (point.cloud_share, point.accuracy) == pytest.approx(np.mean(drawn, axis=0)[:2], abs=0.015)
    assert point.random_accuracy == pytest.approx(point.accuracy, abs=1e-4)


def test_a_turn_that_is_left_out_does_not_break_its_conversation():
    pairs = in_conversations([Pair(str(n), {}) for n in range(3)], {0: None, 1: 0, 2: 1})
    assert as_served(np.array([0.1, 0.9]), kept_of(pairs, [2, 0])).tolist() == [0.9, 0.9]
