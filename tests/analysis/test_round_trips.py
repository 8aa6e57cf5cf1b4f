import csv

import pytest

from console import api
from console.analysis.speculative import SpeculativeSummary
from console.records import Drafts
from tests.support.round_trips import store_run, store_sweep, write_job


@pytest.fixture(autouse=True)
def _job(workspace, tiny_llama):
    write_job(workspace, tiny_llama)


def sweeps(workspace):
    return api.report(db=workspace.db).round_trips


@pytest.mark.parametrize(("passes", "spare_s", "rtt_ms"), [(12, 0.5, 50), (12, -0.1, 0), (2, 0.0, None)])
def test_the_time_saved_is_shared_among_the_rounds_that_streaming_does_not_pay_for(passes, spare_s, rtt_ms):
    assert SpeculativeSummary.of(Drafts(8, 4, passes, spare_s=spare_s), 2, 24).break_even_rtt_ms == rtt_ms


def test_a_sweep_that_brackets_the_break_even_measures_it(workspace):
    store_run(workspace, "speculative", 20, 9)  # Its repeat counts in its place.
    store_sweep(workspace)
    (sweep,) = sweeps(workspace)
    assert sweep.measured_break_even_rtt_ms == pytest.approx(25)
    assert sweep.predicted_break_even_rtt_ms == pytest.approx(30)
    assert "about 25 ms (measured, by interpolation; predicted: 30 ms), and is at best 2.00" in sweep.advice
    assert [point.tokens_per_s for point in sweep.best.points] == pytest.approx([100, 100 / 1.82, 100 / 3.05])


@pytest.mark.parametrize(
    ("seconds", "advice"),
    [
        ((1, 1.5), "pays at every round trip tried (0 and 10 ms)"),
        ((3, 4), "does not pay: plain streaming is faster at 0 and 10 ms"),
        ((3, 1), "no clear result: it beats plain streaming at 10 ms, but not at 0 ms"),
    ],
)
def test_any_other_break_even_is_only_predicted(workspace, seconds, advice):
    for rtt_ms, own_s in zip((0, 10), seconds, strict=True):
        store_run(workspace, "speculative", rtt_ms, own_s)
        store_run(workspace, "cloud-only", rtt_ms or None, 2)
    (sweep,) = sweeps(workspace)
    assert advice in sweep.advice
    assert "predicted only, at 30 ms" in sweep.advice
    assert sweep.measured_break_even_rtt_ms is None


def test_a_run_of_another_cloud_or_link_is_no_baseline(workspace):
    for rtt_ms, predicted_ms in ((0, 10), (40, 30)):
        store_run(workspace, "speculative", rtt_ms, 1, predicted_ms=predicted_ms)
    store_run(workspace, "cloud-only", 0, 2, "cloud.model=other/model")
    store_run(workspace, "cloud-only", 0, 2, "cloud.concurrency=3")
    store_run(workspace, "cloud-only", 40, 2, "network.uplink_mbps=1")
    (sweep,) = sweeps(workspace)
    assert "predicted to pay only below a round trip of 20 ms, with no cloud-only run" in sweep.advice


def test_the_advice_names_the_best_drafter_and_prefers_a_faster_cloud(workspace):
    store_sweep(workspace)
    store_run(workspace, "speculative", 0, 0.5, "router.drafter=lookup")
    store_run(workspace, "speculative", 20, 5, "router.drafter=lookup")
    for rtt_ms, seconds in ((0, 1.5), (20, 1.5), (50, 2.5)):
        store_run(workspace, "cloud-only", rtt_ms, seconds, "cloud.speculation.method=ngram")
    (sweep,) = sweeps(workspace)
    assert sweep.advice.startswith("Drafting at the edge (speculative drafter=model) pays up to")
    assert sweep.advice.endswith("prefer speculation inside the cloud, which is the fastest at 20 ms.")


def test_a_what_if_does_not_charge_a_speculative_run_just_one_trip(workspace):
    store_run(workspace, "speculative", None, 1)
    assert api.report(db=workspace.db).runs[0].latency_s == 1
    assert api.report(db=workspace.db, rtt_ms=50).runs[0].latency_s is None
    assert "cannot be replayed on another link" in workspace.plain("report", "--rtt-ms", "50").stdout


def test_every_form_of_the_report_has_the_sweep_and_its_labels(workspace):
    store_sweep(workspace)
    store_run(workspace, "cloud-only", None, 7, "cloud.seed=1")
    text = workspace.plain("report", "--csv", "r.csv", "--html", "r.html", "--markdown", "r.md").stdout
    page, markdown = ((workspace.folder / name).read_text() for name in ("r.html", "r.md"))
    for written in (text, page, markdown.replace("\\", "")):
        for expected in (
            "about 25 ms",
            "Drafts from the edge",
            "3.05 s*",
            "speculative @50ms",
            "* Simulated",
        ):
            assert expected in written
        assert "7.00 s" in written
        assert "7.00 s*" not in written
    assert "measured break-even</text>" in page
    rows = {row["run"]: row for row in csv.DictReader((workspace.folder / "r.csv").read_text().splitlines())}
    assert [rows[run]["timings_simulated"] for run in "37"] == ["True", "False"]
    assert [rows[run]["speculative.rounds"] for run in "37"] == ["82", ""]
    assert rows["3"]["simulated"] == "a simulated link of 20 ms"
    assert "cached, simulated" in workspace.plain("report", "7", "3").stdout
