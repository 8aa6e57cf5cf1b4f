"""A night's worth of trouble: a server that fails a fifth of its requests, and a worker killed at random."""

import random
import threading
from collections import Counter

import psutil
import pytest

from tests.support.server import Refusal, adds_one, asked_number, chunk
from tests.support.workspace import alive, wait_for

pytestmark = pytest.mark.slow

QUESTIONS, CONCURRENCY, KILLS = 2000, 48, 4
WRONG = chunk("The answer is -1")
FAULTS = [
    Refusal(429, headers={"retry-after-ms": "5"}),
    Refusal(500),
    Refusal(503, headers={"retry-after": "0"}),
    Refusal(408, headers={"retry-after": "0"}),
    [],
    [WRONG],
    [b"data: [DONE]\n\n"],
    [WRONG, {"error": {"message": "overloaded"}}],
    [WRONG, b"error: slot lost\n\n"],
    [WRONG, chunk(finish="error")],
    [b"data: <html>\n\n"],
    "hang up",
]
STALL = [WRONG, *[b": ping\n\n", 0.5] * 14]


class Troubled:
    def __init__(self):
        self.attempts, self.paid, self.faults = Counter(), Counter(), 0
        self._lock = threading.Lock()

    def __call__(self, body):
        number = asked_number(body)
        if "stream_options" in body or "max_tokens" in body:
            name = "max_tokens" if "max_tokens" in body else "stream_options"
            return Refusal(400, {"message": f"Unsupported parameter: {name}", "param": name})
        with self._lock:
            self.attempts[number] += 1
            draws = random.Random(f"{number} {self.attempts[number]}")
            fails = draws.random() < 0.2
            self.paid[number] += not fails
            self.faults += fails
        if not fails:
            return [
                {"choices": []},
                b": ping\n\n",
                chunk(reasoning="Hm"),
                *adds_one(body)[: draws.choice([-1, None])],
            ]
        if (fault := STALL if draws.random() < 0.01 else draws.choice(FAULTS)) == "hang up":
            raise ConnectionResetError
        return fault


def test_every_question_ends_with_one_right_answer_and_only_those_in_flight_are_paid_twice(workspace, serve):
    workspace.sums(QUESTIONS)
    troubled = Troubled()
    workspace.write(edge=serve(troubled).side(concurrency=CONCURRENCY, timeout_s=5, max_retries=10))
    in_flight = Counter()
    for moment in sorted(random.Random(0).sample(range(50, QUESTIONS - 300), KILLS)):
        parent, before = workspace.start(), workspace.stored_answers()
        least = max(moment, before + 1)
        wait_for(lambda least=least: workspace.stored_answers() >= least, 120)
        (worker,) = psutil.Process(parent.pid).children()
        worker.kill()
        parent.communicate()
        assert (parent.returncode, alive(worker)) == (1, False)
        stored = {
            int(text.split()[-1].rstrip(".")) - 1 for (text,) in workspace.sql("SELECT text FROM answers")
        }
        unfinished = troubled.attempts.keys() - stored
        in_flight.update(unfinished)
        assert len(unfinished) <= CONCURRENCY

    run = workspace.run()
    assert (run["status"], run["counts"]["correct"]) == ("done", QUESTIONS)
    assert workspace.sql("SELECT count(*), count(DISTINCT prompt_id) FROM answers") == [
        (QUESTIONS, QUESTIONS)
    ]
    assert all(1 <= troubled.paid[number] <= 1 + in_flight[number] for number in range(QUESTIONS))
    assert 0.17 < troubled.faults / troubled.attempts.total() < 0.23
    assert workspace.sql("SELECT status FROM runs") == [("failed",)] * KILLS + [("done",)]
