import pytest

from console.analysis.statistics import Spread, spread, wilson_interval
from console.analysis.tally import Tally
from console.events import AnswerStored, OutcomesReached, decode, encode
from console.records import Outcome, Question, Timing, Usage
from tests.support.records import answer

SIDE = {"backend": "api", "model": "m"}


@pytest.fixture
def tally(workspace):
    cloud = SIDE | {"price": {"input": 1e6, "output": 2e6}}
    return Tally(workspace.write("random", edge=SIDE, cloud=cloud).specs()[0].job, 10)


def outcome(status, route="edge", cached=False, **fields):
    fields = {"answer": answer(), "cached": {route: cached}} | fields
    return Outcome.of(0, Question("1", "Q"), status, route=route, **fields)


def test_intervals_and_percentiles_match_their_textbook_values():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert wilson_interval(0, 0) is None
    assert spread([float(n) for n in range(101)]) == Spread(50, 50, 95)


def test_accuracy_leaves_out_only_the_ungraded_and_the_pending(tally):
    statuses = ["correct", "correct", "wrong", "unparsed", "truncated", "blocked", "error", "ungraded"]
    tally.apply(OutcomesReached([outcome(status) for status in statuses]))
    summary = tally.summary()
    assert (summary.accuracy, summary.counts["pending"], sum(summary.counts.values())) == (2 / 7, 2, 10)


def test_with_nothing_measured_the_figures_are_unknown_and_not_zero(tally):
    tally.apply(OutcomesReached([outcome("ungraded", answer=answer(timing=Timing(0.1, 0.1)))]))
    summary = tally.summary()
    assert (summary.accuracy, summary.accuracy_ci, summary.random_accuracy) == (None, None, None)
    assert (summary.edge.tokens_per_s, summary.edge.itl_s, summary.cloud.ttft_s) == (None, Spread(), Spread())


def test_the_decoding_rate_weighs_every_token_alike(tally):
    timings = [Timing(2, 1, decode_s=1, decode_tokens=99), Timing(2, 1, decode_s=1, decode_tokens=1)]
    tally.apply(OutcomesReached([outcome("correct", answer=answer(timing=timing)) for timing in timings]))
    assert tally.summary().edge.tokens_per_s == 50


def test_total_throughput_is_over_the_time_that_the_side_was_busy(tally):
    for finished_at in (2, 3, 102):
        tally.apply(AnswerStored("edge", Usage(1, 10), Timing(2), finished_at))
    assert tally.summary().edge.total_tokens_per_s == 30 / 5


def test_cost_is_of_served_answers_and_spend_of_fresh_ones(tally):
    tally.apply(OutcomesReached([outcome("correct", "cloud", cached=True)]))
    tally.apply(AnswerStored("cloud", Usage(1, 1), Timing(1), 1))
    assert (tally.summary().cloud_cost_usd, tally.summary().spent_usd) == (10 + 2 * 5, 1 + 2)


def test_the_random_baseline_needs_both_sides_on_every_question(tally):
    tally.apply(OutcomesReached([outcome("correct", "cloud", right={"edge": False, "cloud": True})]))
    tally.apply(OutcomesReached([outcome("wrong", right={"edge": False, "cloud": True})]))
    assert tally.summary().random_accuracy == 0.5
    tally.apply(OutcomesReached([outcome("correct", right={"edge": True})]))
    assert tally.summary().random_accuracy is None


def test_an_event_is_one_line_whatever_its_text():
    event = OutcomesReached([outcome("correct", answer=answer("a\nb\u2028" * 30_000, logprobs=(-0.5,)))])
    assert encode(event).count(b"\n") == 1
    assert decode(encode(event)) == event
