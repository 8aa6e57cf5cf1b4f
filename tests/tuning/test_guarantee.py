"""The bound, and the claim that a policy meets its target with a stated confidence."""

import numpy as np
import pytest
from scipy.stats import binom

from console.analysis.curves import chance_of_luck
from console.analysis.outcome_matrix import OutcomeMatrix
from console.config.tuning import Target, TuneOptions
from console.routers.base import UNSCORED
from console.tuning.choice import tune
from console.tuning.guarantee import Disagreements, kept_at_least
from console.tuning.thresholds import choose_threshold
from tests.support.routing import lucky_pairs, pairs

SURE = Target("keep", 0.95, 0.95)


def matrix_of(edge, cloud):
    unknown = (np.full(len(edge), np.nan),) * 2
    return OutcomeMatrix((edge.astype(float), cloud.astype(float)), unknown, unknown, unknown)


def traffic(count, seed):
    """The edge fails more often as the score rises."""
    draws = np.random.default_rng(seed)
    scores = draws.random(count)
    return matrix_of(draws.random(count) < 0.9 - 0.5 * scores, draws.random(count) < 0.85), scores


def truly_kept(threshold):
    return (threshold * (0.9 - 0.25 * threshold) + (1 - threshold) * 0.85) / 0.85


@pytest.mark.parametrize(("losses", "credits", "chance"), [(8, 17, 0.0412), (10, 17, 0.0986)])
def test_the_paired_test_is_a_binomial_tail(losses, credits, chance):
    found = Disagreements(np.array([losses]), np.array([6]), 240, can_win=True).chance_if_missed(0.95)[0]
    assert found == pytest.approx(binom.cdf(losses, losses + credits, 1 / 1.95))
    assert found == pytest.approx(chance, abs=5e-5)


@pytest.mark.parametrize(("can_win", "fewest"), [(False, 59), (True, 100)])
def test_even_a_flawless_edge_needs_enough_questions(can_win, fewest):
    def passes(count):
        return Disagreements(np.zeros(1), np.zeros(1), count, can_win).chance_if_missed(0.95)[0] <= 0.05

    assert (passes(fewest - 1), passes(fewest)) == (False, True)


def test_a_credit_is_not_lost_to_rounding():
    found = Disagreements(np.zeros(1), np.zeros(1), 10, can_win=True).chance_if_missed(0.9)[0]
    assert found == pytest.approx(0.9 / 1.9)


def test_with_confidence_the_target_is_seldom_missed_and_without_it_the_bound_still_holds():
    sure, usual, below_bound = [], [], 0
    for seed in range(300):
        matrix, scores = traffic(1500, seed)
        sure.append(choose_threshold(matrix, scores, SURE)[0])
        usual.append(threshold := choose_threshold(matrix, scores, Target())[0])
        below_bound += truly_kept(threshold) < kept_at_least(matrix, (scores >= threshold) * 1.0, 0.05)
    misses = [(truly_kept(np.array(thresholds)) < 0.95).mean() for thresholds in (sure, usual)]
    assert misses[0] <= 0.05 < misses[1] and below_bound <= 15
    assert np.mean(sure) > 0.3  # The best that can be done is 0.52.


@pytest.mark.parametrize("cloud_share", [0.94, 1])
def test_random_routing_keeps_at_least_what_it_sends_to_the_cloud(cloud_share):
    assert cloud_share <= kept_at_least(traffic(100, 0)[0], np.full(100, cloud_share), 0.01) <= 1


def test_the_sequence_stops_at_the_first_failure():
    """The edge loses on the lowest scores, and wins it all back on the others."""
    scores, places = np.linspace(0, 0.99, 2000), np.arange(2000)
    matrix = matrix_of(places >= 200, (places < 200) | (places % 2 == 0))
    assert choose_threshold(matrix, scores, SURE)[1] > 0.95
    assert choose_threshold(matrix, scores, Target())[1] == 0


@pytest.mark.parametrize("target", [SURE, Target(), Target("max_cloud", 0.3, 0.95)])
@pytest.mark.parametrize("harder", [{"tests": 20}, {"design_effect": 5}])
def test_more_choices_and_conversations_each_widen_the_margin(target, harder):
    matrix, scores = traffic(3000, 0)
    plain, careful = (choose_threshold(matrix, scores, target, **own)[1] for own in ({}, harder))
    assert careful > plain if target.kind == "keep" else careful < plain


@pytest.mark.parametrize("target", [SURE, Target()])
def test_no_threshold_is_claimed_where_the_unscored_alone_lose_too_much(target):
    matrix, scores = traffic(1000, 0)
    scores[matrix.gains > 0] = UNSCORED
    assert choose_threshold(matrix, scores, target) is None


def test_cross_fitted_scores_need_a_larger_lead():
    matrix, scores = traffic(60, 0)
    plain, fitted = (chance_of_luck(scores, matrix.gains, np.arange(60), own) for own in (False, True))
    assert fitted > 1.5 * plain


@pytest.mark.parametrize("own", [pairs(400), lucky_pairs(600, 0, edge=0.8)], ids=["skill", "none"])
def test_the_bound_of_a_guaranteed_policy_reaches_its_target(own):
    policy = tune(own, TuneOptions(SURE)).policy
    assert policy.cloud_share < 1 and 0.95 <= policy.kept_at_least < policy.kept


def test_an_edge_that_only_looks_enough_gets_no_guarantee_and_is_told_how_many_questions_it_takes():
    own = pairs(90, edge=lambda n: n % 30 > 0 and n % 10 != 1, cloud=lambda n: n % 10 != 1)
    assert tune(own, TuneOptions()).verdict == "edge-only"
    assert tune(own, TuneOptions(SURE)).verdict == "cloud-only"
    short = tune(pairs(62), TuneOptions(SURE))
    assert short.verdict == "cloud-only"
    assert tune(pairs(short.questions_needed), TuneOptions(SURE)).verdict == "route"


def test_every_question_is_used_and_the_seed_moves_the_folds():
    first, second = (tune(lucky_pairs(100, 0), TuneOptions(seed=seed)) for seed in (0, 1))
    assert (first.fit_questions, first.held_out_questions, first.cross_fitted) == (100, 100, True)
    assert first.routers[0].apgr != second.routers[0].apgr


def test_questions_beyond_those_that_are_fitted_on_still_test_the_router(monkeypatch):
    monkeypatch.setattr("console.tuning.contenders._MOST_FITTED", 70)
    monkeypatch.setattr("console.tuning.contenders._SCORED_AT_ONCE", 50)
    tuned = tune(pairs(300), TuneOptions())
    assert (tuned.verdict, len(tuned.fitted["fitted_on"]), tuned.held_out_questions) == ("route", 70, 300)
    assert tuned.routers[0].apgr == pytest.approx(5 / 6, abs=0.01)
