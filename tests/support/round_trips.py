"""Stored runs with chosen speeds, since no test can wait for real ones to come out a certain way."""

from dataclasses import asdict, replace

from console.analysis.tally import Tally
from console.events import OutcomesReached
from console.records import Drafts, Outcome, Timing, Usage
from console.store.database import Store
from console.store.runs import finish_run, started_run
from tests.support.records import answer

TOKENS = 100


def write_job(workspace, model):
    side = {"backend": "huggingface", "model": str(model)}
    workspace.sums(2)
    workspace.write("cloud-only", edge=side, cloud=side | {"max_tokens": TOKENS})


def store_run(workspace, router, rtt_ms, seconds, *overrides, predicted_ms=30):
    """Each answer has a hundred tokens, and takes that many seconds."""
    network = [] if rtt_ms is None else [f"network.rtt_ms={rtt_ms}"]
    (spec,) = workspace.specs(f"router.name={router}", *network, *overrides)
    questions = workspace.plan().runs[0].dataset.questions
    drafts = (
        Drafts(160, 59, 41, 0, 900, 2100, 4, 40 * predicted_ms / 1000) if router == "speculative" else None
    )
    served = replace(answer(), usage=Usage(10, TOKENS), timing=Timing(seconds, 0.1), drafts=drafts)
    outcomes = [
        Outcome(
            n, one.id, one.text, one.gold, None, "correct", "cloud", answer=served, cached={"cloud": True}
        )
        for n, one in enumerate(questions)
    ]
    tally = Tally(spec.job, len(questions))
    tally.apply(OutcomesReached(outcomes))
    with Store(workspace.db) as store, started_run(store, spec.job, questions) as run_id:
        finish_run(store, run_id, "done", None, asdict(tally.summary()))


def store_sweep(workspace):
    """Streaming takes 2 s and one trip, and drafting 1 s and 41. They meet at 25 ms."""
    for rtt_ms in (0, 20, 50):
        store_run(workspace, "speculative", rtt_ms, 1 + 41 * rtt_ms / 1000)
        store_run(workspace, "cloud-only", rtt_ms, 2 + rtt_ms / 1000)
