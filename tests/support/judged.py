"""Stores a judged run without running one. Its texts are model-written."""

import json

from console.config.identity import Identity
from console.judgments import Judgment
from console.records import Outcome, Question, Reference
from console.store.answers import AnswerCache
from console.store.database import Store
from console.store.runs import NewOutcome, add_outcomes
from tests.support.records import answer

PASS, FAIL = Judgment("reply", "reply"), Judgment("reference", "reference")
FLIP, UNREADABLE = Judgment("reply", "reference"), Judgment("reply", None)


def judged(number, judgment=PASS, cloud=None):
    """A question with its judgment. The edge's reply says whether it is good or bad, and every third is bad."""
    reply = f"{'bad' if number % 3 == 0 else 'good'} {number}"
    judgments = {side: one for side, one in (("edge", judgment), ("cloud", cloud)) if one}
    return Question(f"q{number}", f"Question {number}?"), reply, f"fine {number}", judgments


def rightly_judged(count):
    return [judged(number, FAIL if number % 3 == 0 else PASS) for number in range(count)]


def store_judged_run(path, questions):
    """Returns the run's id."""
    with Store(path) as store, store.writing() as db:
        run_id = db.execute(
            "INSERT INTO runs (status, started_at, job, questions) VALUES ('done', 1, ?, ?)",
            [json.dumps({"judge": {"model": "umpire"}}), len(questions)],
        ).lastrowid
        cache, reached = AnswerCache(store, Identity({"backend": "api", "model": "small"})), []
        for position, (question, reply, reference, judgments) in enumerate(questions):
            ids = [
                cache.add(question, {}, answer(text)).id for text in (reply, f"the cloud on {question.id}")
            ]
            compared = {"reference": Reference(reference), "judgments": judgments}
            reached.append(
                NewOutcome(Outcome.of(position, question, "correct", route="edge", **compared), *ids)
            )
        add_outcomes(store, run_id, reached)
    return run_id


def fair_verdict(reply_a, reply_b):
    """As an operator would give it, from the texts alone."""
    rank = {"bad": 0, "fine": 1, "good": 2}
    return "a" if rank[reply_a.split()[0]] > rank[reply_b.split()[0]] else "b"
