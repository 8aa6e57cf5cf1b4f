import pytest

from console.analysis.speed import Entry, TimedBatch, compare
from console.records import Answer, Conditions, Drafts, Timing, Usage


def entry(name, seconds, text="same", drafts=None):
    answer = Answer(text, "stop", Usage(5, 10), Timing(1, 0.25), Conditions("cpu", 1), 0, drafts=drafts)
    return Entry(
        name, {"method": name}, {group: TimedBatch(one, [answer]) for group, one in enumerate(seconds)}
    )


PLAIN = entry("none", [2] * 6)


def test_figures():
    report = compare([PLAIN, entry("ngram", [1] * 6, "other", Drafts(12, 6, 4))])
    plain, found = report.methods
    assert (plain.tokens_per_s, plain.identical, plain.acceptance) == (5, 6, None)
    assert (found.speedup, found.tokens_per_pass, found.acceptance, found.ttft_s) == (2, 2.5, 0.5, 0.25)
    assert (found.speedup_ci, found.identical, report.use) == (pytest.approx((2, 2)), 0, "ngram")


def test_a_gain_that_luck_could_give_is_not_recommended():
    lucky, steady = entry("eagle", [0.1, 0.1, 2.5, 2.5, 2.5, 2.5]), entry("ngram", [1.9] * 6)
    assert compare([PLAIN, lucky]).use == "none"
    report = compare([PLAIN, lucky, steady])
    assert (report.methods[1].speedup > report.methods[2].speedup, report.use) == (True, "ngram")


def test_after_a_stop_only_what_every_method_finished_counts_and_too_little_decides_nothing():
    report = compare([PLAIN, entry("ngram", [1] * 2), Entry("eagle", {}, error="no head")])
    assert (report.questions, report.use, report.failed) == (2, None, {"eagle": "no head"})
    assert report.methods[1].speedup_ci is None
