import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.analysis.agreement import Agreement
from console.judgments import Judgment
from tests.support.judged import FAIL, FLIP, PASS, UNREADABLE
from tests.support.workspace import public_data

ROLES = {1: "reply", 2: "reference", None: None}
COUNTS = st.builds(Agreement, *[st.integers(0, 120)] * 4)


@pytest.fixture(scope="module")
def llmbar():
    return [json.loads(line) for line in Path(public_data("llmbar/pairs.jsonl")).read_bytes().splitlines()]


def recorded(pairs, name, orders=("original", "swapped")):
    """The first output plays the reply, and the label of LLMBar's authors plays the operator's verdict."""
    return Agreement.of(
        (Judgment(*(ROLES[pair["judges"][name][order]["winner"]] for order in orders)), ROLES[pair["label"]])
        for pair in pairs
    )


# The figures were worked out from the file with scikit-learn and SciPy, apart from the product's code.
@pytest.mark.parametrize(
    ("name", "counts", "interval", "kappa", "worse_passed", "conclusion"),
    [
        ("GPT-4/Vanilla", (123, 14, 32, 109), (0.7864, 0.8736), 0.6696, (0.1656, 0.3028), "holds-up"),
        ("GPT-4/CoT", (120, 17, 36, 105), (0.7591, 0.8512), 0.6194, (0.1905, 0.3331), "holds-up"),
        ("PaLM2/Vanilla", (110, 26, 56, 84), (0.6465, 0.7537), 0.4075, (0.3226, 0.4828), "too-few-verdicts"),
        ("PaLM2/CoT", (111, 26, 99, 42), (0.4916, 0.6078), 0.1073, (0.6221, 0.7714), "poor"),
        ("ChatGPT/Vanilla", (75, 62, 103, 38), (0.3504, 0.4651), -0.1823, (0.6519, 0.7969), "poor"),
        ("ChatGPT/CoT", (74, 62, 107, 31), (0.3276, 0.442), -0.2307, (0.6988, 0.837), "poor"),
    ],
)
def test_llmbar_gives_the_figures_that_other_libraries_give(
    llmbar, name, counts, interval, kappa, worse_passed, conclusion
):
    found = recorded(llmbar, name)
    assert found == Agreement(*counts)
    assert found.agreed.interval == pytest.approx(interval, abs=1e-4)
    assert found.kappa == pytest.approx(kappa, abs=1e-4)
    assert found.wrongly_passed.interval == pytest.approx(worse_passed, abs=1e-4)
    assert found.conclusion == conclusion


@pytest.mark.parametrize(
    ("model", "least", "most"), [("GPT-4", 81, 84), ("PaLM2", 58, 69), ("ChatGPT", 39, 40)]
)
def test_single_verdicts_agree_with_llmbar_as_often_as_is_known(llmbar, model, least, most):
    for name in (f"{model}/Vanilla", f"{model}/CoT"):
        agreed = sum(recorded(llmbar, name, (order, order)).agreed.count for order in ("original", "swapped"))
        assert least <= round(100 * agreed / (2 * len(llmbar))) <= most


def test_the_correction_from_half_of_llmbar_comes_nearer_to_the_other_halfs_labels(llmbar):
    checked, rest = recorded(llmbar[::2], "GPT-4/CoT"), recorded(llmbar[1::2], "GPT-4/CoT")
    judged = (rest.good_failed + rest.worse_failed) / rest.verdicts
    assert abs(checked.corrected(judged) - rest.worse.value) < abs(judged - rest.worse.value)


def test_ties_and_flips_pass_and_unreadable_verdicts_are_left_out():
    verdicts = [(FLIP, "tie"), (Judgment("tie", "tie"), "reply"), (FAIL, "tie"), (UNREADABLE, "reference")]
    verdicts += [(FLIP, "reference"), (PASS, "reference"), (Judgment("tie", "reference"), "reference")]
    assert Agreement.of(verdicts) == Agreement(good_passed=2, good_failed=1, worse_passed=2, worse_failed=1)


def test_what_is_not_known_is_not_zero():
    none, only_good = Agreement(), Agreement(good_passed=30)
    assert (none.agreed.value, none.agreed.interval, none.kappa, none.corrected(0.2)) == (None,) * 4
    assert (only_good.wrongly_passed.value, only_good.kappa, only_good.corrected(0.2)) == (None,) * 3
    assert Agreement(2, 0, 0, 1).corrected(0.2) is None, "three verdicts do not show that it beats chance"


def test_the_correction_undoes_known_mistakes_and_stays_a_share():
    judge = Agreement(good_passed=90, good_failed=10, worse_passed=20, worse_failed=80)
    assert judge.corrected(0.3 * 0.8 + 0.7 * 0.1) == pytest.approx(0.3)
    assert (judge.corrected(0.05), judge.corrected(0.95)) == (0, 1)


@pytest.mark.parametrize(
    ("counts", "conclusion", "more"),
    [
        ((0, 0, 0, 0), "too-few-verdicts", 20),
        ((0, 0, 2, 0), "too-few-verdicts", 10),
        ((10, 0, 0, 10), "holds-up", 0),
        ((90, 0, 10, 0), "poor", 0),  # It agrees on 90%, only because it passes everything.
        ((5, 20, 0, 20), "poor", 0),
        ((0, 6, 6, 0), "poor", 0),
        ((49, 0, 0, 0), "too-few-verdicts", 460),
        ((60, 0, 10, 20), "too-few-verdicts", None),
    ],
)
def test_conclusions(counts, conclusion, more):
    assert (Agreement(*counts).conclusion, Agreement(*counts).more_needed) == (conclusion, more)


@given(COUNTS, st.integers(2, 9))
def test_the_verdicts_that_it_asks_for_are_enough_at_the_same_shares(counts, times):
    more = counts.more_needed
    if counts.wrongly_passed.of and counts.wrongly_failed.of and more is not None:
        larger = Agreement(*(times * count for count in vars(counts).values()))
        assert larger.conclusion != "too-few-verdicts" or larger.verdicts < counts.verdicts + more
