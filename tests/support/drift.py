"""Model-written questions on two subjects, a policy that is tuned on the first, and lines of its record."""

import json
import random

from console.config.document import JobDocument, Override
from console.config.resolve import resolve
from console.config.tuning import TuneOptions
from console.drift.expectation import expectation_of
from console.operations.drift import read_tuned_policy
from console.pairs import Attempt, Pair, Ruling
from console.routers.base import RouterInput
from console.routers.create import create_router
from console.tuning.choice import tune
from console.tuning.policy_file import write_policy
from tests.support.routing import question

WORDS = {
    "garden": "rose spade hedge compost seed tulip mower shed bulb lawn prune weed frost gravel vine orchard",
    "travel": "ferry ticket hotel luggage visa tram cabin gate map hostel border pilot beach harbour taxi museum",
}


def asked(number, subject="garden"):
    """Every third is a riddle, whatever its subject, so both subjects have much the same scores and lengths."""
    return f"About {' '.join(random.Random(number).sample(WORDS[subject].split(), 5))}. {question(number)}"


def garden_pairs(count=150, edge=lambda number: number % 3 > 0):
    return [Pair(asked(n), {"edge": Attempt(float(edge(n))), "cloud": Attempt(1.0)}) for n in range(count)]


def private_pair(number):
    return Pair(
        f"{asked(number, 'travel')} Write to ann@example.com.", {"edge": Attempt(1.0)}, ruling=Ruling("edge")
    )


class Tuned:
    def __init__(self, folder, pairs=None, job=None):
        """It tunes, unless the folder has a policy. Without a job that is a table's, which names no models."""
        self.file, self.record = folder / "policy" / "policy.yaml", folder / "record.jsonl"
        if not self.file.exists():
            self.report = tune(pairs or garden_pairs(), TuneOptions())
            write_policy(self.report, resolve(JobDocument.load(job))[0] if job else None, self.file.parent)
        self.edit()

    def edit(self, *overrides):
        spec = read_tuned_policy(JobDocument.load(self.file, map(Override.parse, overrides)))
        self.expected = expectation_of(spec.tuned_on, spec.job.router, spec.job.rules)
        self._settings, self._router = spec.job.router, create_router(spec.job.router)

    def line(self, text, earlier=(), **fields):
        """As a gateway records it."""
        score = self._router.score(RouterInput(text))
        line = {"at": 1.0, "question": text, "sent": [*earlier, {"role": "user", "content": text}]}
        line |= {"policy": self.expected.stamp, "route": self._settings.route(score), "score": score}
        return line | {"reason": "score", "reply": "It is 1."} | fields

    def lines(self, count, subject="garden", start=1000):
        return [self.line(asked(n, subject)) for n in range(start, start + count)]

    def write(self, lines):
        self.record.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return self.record
