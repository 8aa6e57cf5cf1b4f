"""The figures and the search of a load test, on simulated queues, so that no clock is involved."""

import heapq
import random
import statistics
from itertools import pairwise

import pytest

from console.analysis.load_report import LoadReport
from console.analysis.load_search import MOST_STEPS, bound_reached, next_rate
from console.analysis.load_steps import SentRequest, arrivals, measure_step
from console.config.load import Limits, LoadOptions


def queued(rate, slots, service_s, seconds=30, seed=0, side="edge"):
    """`service_s` is a number, or a function that draws one."""
    draw, free_at, requests = random.Random(f"{seed} {rate}"), [0.0] * slots, []
    for planned_s in arrivals(round(rate * seconds), rate, draw):
        start = max(heapq.heappop(free_at), planned_s)
        heapq.heappush(free_at, end := start + (service_s(draw) if callable(service_s) else service_s))
        requests.append(SentRequest(planned_s, 0.0, start - planned_s + 0.01, end - planned_s, side, None))
    return requests


def searched(step_at, most_requests=50_000):
    options, steps = LoadOptions.of(), []
    while rate := next_rate(steps, options):
        if bound := bound_reached(steps, rate, options, most_requests):
            return LoadReport(steps), bound
        steps.append(measure_step(rate, step_at(rate), options.limits))
    return LoadReport(steps), None


def alike(count, **fields):
    fields = {"ttft_s": 0.1, "latency_s": 0.2, "side": "edge", "fault": None} | fields
    return [SentRequest(float(second), **fields) for second in range(count)]


def test_arrivals_are_seeded_and_have_exponential_gaps():
    times = arrivals(5000, 50, random.Random(1))
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert times == arrivals(5000, 50, random.Random(1)) != arrivals(5000, 50, random.Random(2))
    assert statistics.mean(gaps) == pytest.approx(0.02, rel=0.01)
    assert statistics.stdev(gaps) == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize(("slots", "service_s"), [(1, 0.25), (4, 0.2), (48, 1.0), (8, 0.05)])
def test_a_search_finds_a_queues_capacity_without_any_limit(slots, service_s):
    report, bound = searched(lambda rate: queued(rate, slots, service_s))
    assert report.capacity == pytest.approx(slots / service_s, rel=0.15) and bound is None
    assert "the edge's backlog kept growing" in report.sentence


def test_a_search_goes_down_from_a_first_step_that_fails():
    report, _ = searched(lambda rate: queued(rate, 1, 2.5))
    assert [step.rate for step in report.steps[:2]] == [1, 0.5] and 0.25 <= report.capacity < 0.6
    assert any("too few to show that 95% are good" in text for text in report.cautions())


def test_a_search_is_bounded():
    assert searched(lambda rate: queued(rate, 1000, 0.1))[1] == "500 requests a second"
    report, bound = searched(lambda rate: queued(rate, 1000, 0.1), most_requests=1000)
    assert bound == "1,000 requests" and sum(step.sent for step in report.steps) <= 1000
    assert report.sentence.startswith("The capacity is at least 16 requests a second")
    assert bound_reached(report.steps[:1] * MOST_STEPS, 1, LoadOptions.of(), 10**6) == "14 steps"
    down, _ = searched(lambda rate: alike(30, fault="error"))
    assert len(down.steps) == 1 and down.capacity is None


def test_goodput_under_a_backlog_is_what_the_server_gets_through():
    step = measure_step(40, queued(40, 4, 0.2), Limits())
    assert step.good == step.sent and not step.passed and step.goodput == pytest.approx(20, rel=0.02)


def test_a_backlog_on_the_side_with_less_traffic_is_found():
    requests = queued(38, 100, 0.2) + queued(2, 1, 0.7, side="cloud")
    step = measure_step(40, requests, Limits())
    assert (step.backlog, step.cloud_share) == ("cloud", 0.05)


def test_replies_of_mixed_lengths_are_no_backlog():
    steps = [queued(1, 64, lambda draw: draw.uniform(1, 20), seed=seed) for seed in range(50)]
    assert sum(measure_step(1, requests, Limits()).passed for requests in steps) >= 49


def test_each_miss_has_one_cause_and_errors_have_no_timings():
    requests = alike(10) + alike(1, ttft_s=3.0, latency_s=9.0) + alike(2, latency_s=6.0)
    requests += alike(3, fault="fallback", side="cloud") + alike(4, fault="429", latency_s=0.0)
    requests += alike(5, fault="error", error="no") + alike(
        1, fault="unfinished", ttft_s=None, latency_s=30.0
    )
    step = measure_step(2, requests, Limits(1, 5))
    assert step.misses == {"ttft": 1, "latency": 2, "fallback": 3, "429": 4, "error": 5, "unfinished": 1}
    assert (step.sent, step.good, step.answered, step.first_error) == (26, 10, 16, "no")
    assert step.latency_s.mean == pytest.approx((13 * 0.2 + 9 + 2 * 6 + 30) / 17)


def test_a_step_passes_with_exactly_95_percent():
    assert measure_step(1, alike(19) + alike(1, fault="429"), Limits()).passed
    assert not measure_step(1, alike(18) + alike(1, fault="429"), Limits()).passed


def test_a_wide_gap_between_rates_gives_only_a_lower_bound():
    passed = measure_step(4, alike(20), Limits())
    near, far = (measure_step(rate, alike(20, fault="429"), Limits()) for rate in (4.2, 40))
    assert LoadReport([passed, far, near]).sentence.startswith("The capacity is 4 requests")
    assert LoadReport([passed, far]).sentence.startswith("The capacity is at least 4 requests")


def test_doubts_are_named():
    def cautions(*steps):
        return " ".join(LoadReport(list(steps)).cautions())

    sound = measure_step(2, alike(100), Limits())
    assert not cautions(sound)
    assert "ran late at 2 a second" in cautions(measure_step(2, alike(100, late_s=0.1), Limits()))
    assert "can hide a backlog" in cautions(measure_step(2, alike(100, latency_s=20.0), Limits()))
    assert "a step failed at 1 a second" in cautions(sound, measure_step(1, alike(9, fault="429"), Limits()))


def test_a_reply_without_output_is_held_to_the_first_token_limit():
    requests = alike(1, ttft_s=None, latency_s=9.0) + alike(1, ttft_s=None, latency_s=0.5)
    step = measure_step(1, requests, Limits(ttft_s=1))
    assert (step.good, step.misses["ttft"]) == (1, 1)
