"""How often `drift` raises a false alarm, and how often it finds a change, with policies that `tune` wrote.

Each policy is tuned on a random part of a public table, and its router scores the rest as a gateway would.

python -m benchmarks.drift [alarms | changes | cost]...
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.routing import FOLLOW_UPS, MMLU_PRO_EDGES, MODELS, mmlu_pro, table
from benchmarks.workloads import data_path
from console.config.document import JobDocument
from console.config.tuned_on import Expectation
from console.config.tuning import Target, TuneOptions
from console.conversation import NO_CONVERSATION, Conversation
from console.drift.comparison import LATEST, WINDOW, compare
from console.drift.expectation import expectation_of
from console.drift.observation import Observation, observe
from console.drift.record import SAMPLE, Record
from console.gateway.drift_watch import DriftWatch
from console.operations.drift import read_tuned_policy
from console.pairs import Attempt, Pair
from console.routers.base import RouterInput
from console.routers.create import create_router
from console.routers.learned import LearnedRouter
from console.tuning.bulk_scoring import score_all
from console.tuning.choice import tune
from console.tuning.outcome_table import read_outcomes
from console.tuning.policy_file import write_policy

TUNINGS = 10
RECORDS = 5
"""For each tuning, and each size."""
MOST_SERVED = 3000
SIZES = (40, 300, 1000, SAMPLE)
"""Any larger record is tested on a sample of the last size."""
LIVE_REQUESTS = 2000
PAST = 20_000
FEWEST_IN_SUBJECT = 200

Talk = Callable[[list[Pair]], list[Pair]]
"""Turns questions into the requests that ask them."""


@cache
def subjects() -> dict[str, list[Pair]]:
    files = sorted(Path(data_path("routellm/mmlu")).glob("*.csv"))
    return {file.stem.removeprefix("mmlu_"): read_outcomes(file, MODELS, []) for file in files}


def large_subjects() -> dict[str, list[Pair]]:
    """The table marks the cloud wrong on nearly all of high-school mathematics, which so gets no policy."""
    large = {name: own for name, own in subjects().items() if len(own) >= FEWEST_IN_SUBJECT}
    del large["high_school_mathematics"]
    return large


@cache
def tables() -> dict[str, list[Pair]]:
    (pro,) = mmlu_pro(MMLU_PRO_EDGES[:1]).values()
    # Without its replies, every router reads the question, and so can score another table's.
    gsm8k = [replace(pair, reply=None) for pair in table("gsm8k_responses.csv")]
    return {"MMLU": [pair for own in subjects().values() for pair in own], "GSM8K": gsm8k, "MMLU-Pro": pro}


@cache
def easy_to_route() -> list[Pair]:
    """100 real marks seldom give a learned router, so these are made up: the edge fails all of GSM8K."""
    marks = {"edge": Attempt(0.0), "cloud": Attempt(1.0)}
    return [*tables()["MMLU"][::7], *(replace(pair, attempts=marks) for pair in tables()["GSM8K"])]


class Policy:
    def __init__(self, pairs: list[Pair]) -> None:
        report = tune(pairs, TuneOptions(target=Target("max_cloud", 0.4)))
        with tempfile.TemporaryDirectory() as folder:
            spec = read_tuned_policy(JobDocument.load(write_policy(report, None, Path(folder))))
            self.expected: Expectation = expectation_of(spec.tuned_on, spec.job.router, spec.job.rules)
            self._settings, self._router = spec.job.router, create_router(spec.job.router)
        self.is_learned = isinstance(self._router, LearnedRouter)

    def served(self, pairs: list[Pair]) -> list[Observation]:
        inputs = [RouterInput(pair.question, conversation=pair.conversation) for pair in pairs]
        scores = (
            score_all(self._router, inputs).tolist() if self.is_learned else map(self._router.score, inputs)
        )
        return [
            observe(one.question, one.conversation, None, False, score, self._settings.route(score))
            for one, score in zip(inputs, scores, strict=True)
        ]

    def finds(self, record: list[Observation], draws: random.Random) -> set[str]:
        """The signals that have drifted. A large record is sampled, as `drift` samples it."""
        whole = record if len(record) <= SAMPLE else draws.sample(record, SAMPLE)
        found = compare(self.expected, whole, record[-WINDOW:], len(record))
        return {one.name for one in found.signals if one.drifted}

    def warns_live(self, record: list[Observation]) -> bool:
        warnings = []
        watch = DriftWatch(self.expected, warnings.append)
        for one in record:
            watch.add(one)
        return bool(warnings)


def tuned(
    pairs: list[Pair], size: int, draws: random.Random, talk: Talk = list
) -> tuple[Policy, list[Pair], list[Pair]]:
    """With its tuning set, and other questions of the same table."""
    shuffled = draws.sample(pairs, len(pairs))
    return Policy(talk(shuffled[:size])), shuffled[:size], shuffled[size : size + MOST_SERVED]


def in_conversation(pair: Pair, turns: int) -> list[Pair]:
    """The question, and then stock follow-ups to it."""
    found, earlier = [pair], ()
    for follow_up in random.Random(pair.question).sample(FOLLOW_UPS, turns - 1):
        earlier += (
            {"role": "user", "content": found[-1].question},
            {"role": "assistant", "content": "It is B."},
        )
        found.append(replace(pair, question=follow_up, conversation=Conversation(earlier)))
    return found


def as_conversations(pairs: list[Pair]) -> list[Pair]:
    return [turn for pair in pairs for turn in in_conversation(pair, 1 + len(pair.question) % 5)]


def drawn(pool: list[Observation], size: int, draws: random.Random) -> list[Observation]:
    """Whole conversations, each with its turns in a row. A long record has to repeat them."""
    starts = [place for place, one in enumerate(pool) if one.is_first_turn]
    talks = [pool[start:end] for start, end in zip(starts, [*starts[1:], len(pool)], strict=True)]
    chosen = draws.sample(talks, size) if size <= len(talks) else draws.choices(talks, k=size)
    return [one for talk in chosen for one in talk][:size]


def like_traffic(name: str, size: int, draws: random.Random) -> Iterator[tuple[Policy, list[Observation]]]:
    for _ in range(TUNINGS):
        if name == "conversations":
            pairs = draws.sample(tables()["MMLU-Pro"], size + MOST_SERVED // 3)
            policy, rest = Policy(as_conversations(pairs[:size])), as_conversations(pairs[size:])
        elif name == "one subject":
            large = [own for own in large_subjects().values() if len(own) >= size + 200]
            policy, _, rest = tuned(draws.choice(large), size, draws)
        elif name == "easy to route":
            policy, _, rest = tuned(easy_to_route(), size, draws)
        elif name == "tuning set again":
            policy, rest, _ = tuned(easy_to_route(), size, draws)
        else:
            policy, _, rest = tuned(tables()[name], size, draws)
        yield policy, policy.served(rest)


def alarms() -> None:
    print(f"False alarms in {TUNINGS * RECORDS} records of each size, and in {TUNINGS} gateways")
    print(f"{'traffic':<18}{'tuned on':>9}{'learned':>8}", *(f"{size:>8,}" for size in SIZES), "    live  by")
    cases = [(name, size) for name in tables() for size in (100, 500 if name == "GSM8K" else 1500)]
    cases += [("one subject", 100), ("easy to route", 100), ("conversations", 100), ("conversations", 500)]
    for name, size in [*cases, ("tuning set again", 100), ("tuning set again", 1500)]:
        draws, counts, causes = random.Random(f"{name}{size}"), dict.fromkeys(SIZES, 0), set()
        learned = live = 0
        for policy, pool in like_traffic(name, size, draws):
            learned += policy.is_learned
            live += policy.warns_live(drawn(pool, LIVE_REQUESTS, draws))
            for length in SIZES:
                for _ in range(RECORDS):
                    causes |= (found := policy.finds(drawn(pool, length, draws), draws))
                    counts[length] += bool(found)
        print(
            f"{name:<18}{size:>9,}{learned:>8}",
            *(f"{n:>8}" for n in counts.values()),
            f"{live:>8} ",
            *causes,
            flush=True,
        )


class Tally:
    def __init__(self) -> None:
        self.trials, self.found, self.without_wording = 0, dict.fromkeys((100, 200, LATEST), 0), 0
        self.missed: list[str] = []

    def add(
        self, name: str, policy: Policy, past: list[Observation], new: list[Observation], draws: random.Random
    ) -> None:
        self.trials += 1
        for count in self.found:
            signals = policy.finds(past + new[:count], draws)
            self.found[count] += bool(signals)
        self.without_wording += bool(signals - {"wording"})
        self.missed += [] if signals else [name]

    def show(self, title: str, size: int) -> None:
        counts = (f"{n / self.trials:>7.0%}" for n in (*self.found.values(), self.without_wording))
        print(f"{title:<36}{size:>9,}{self.trials:>7}", *counts, " ", "; ".join(self.missed[:4]), flush=True)


def changed(
    title: str,
    sources: dict[str, list[Pair]],
    size: int,
    targets: dict[str, list[Pair]],
    share: float = 1.0,
    talk: Talk = list,
) -> None:
    """After a long past, that share of the requests comes from each other target in turn."""
    draws, tally = random.Random(title), Tally()
    for source, pairs in sources.items():
        policy, own, rest = tuned(pairs, size, draws, talk)
        pool, seen = policy.served(talk(rest[:1000])), {pair.question for pair in own}
        past = drawn(pool, PAST, draws)
        for target in (name for name in targets if name != source):
            fresh = [pair for pair in targets[target] if pair.question not in seen]
            new = drawn(policy.served(talk(draws.sample(fresh, min(len(fresh), LATEST)))), LATEST, draws)
            new = [one if draws.random() < share else draws.choice(pool) for one in new]
            tally.add(f"{source} > {target}", policy, past, new, draws)
    tally.show(title, size)


def changes() -> None:
    print(f"Found after so many new requests, which follow {PAST:,} like the tuning set")
    print(
        f"{'change':<36}{'tuned on':>9}{'trials':>7}    100     200     300  without wording, and some misses"
    )
    large = large_subjects()
    mmlu = {"MMLU": tables()["MMLU"]}
    changed("one MMLU subject to another", large, 100, large)
    changed("the same, in conversations", dict(list(large.items())[::4]), 100, large, talk=as_conversations)
    for size in (100, 1000):
        changed("one table to another", tables(), size, tables())
        changed("all of MMLU to one subject", mmlu, size, subjects())
        for share in (0.5, 0.25, 0.1):
            changed(f"one table to {share:.0%} of another", tables(), size, tables(), share)


def cost() -> None:
    pairs, draws = tables()["MMLU"], random.Random(0)
    policy, _, rest = tuned(pairs, 1000, draws)
    texts = [" ".join(pair.question for pair in draws.sample(pairs, 10))[:2000] for _ in range(1000)]
    started = time.process_time()
    for text in texts:
        observe(text, NO_CONVERSATION, None, False, 0.5, "edge")
    print(f"to measure a 2 kB request: {(time.process_time() - started) * 1000 / len(texts):.2f} ms")
    window, started = policy.served(rest[:1000]), time.process_time()
    for _ in range(50):
        compare(policy.expected, window, window)
    print(f"to check a full window: {(time.process_time() - started) * 1000 / 50:.1f} ms")
    with tempfile.TemporaryFile() as file:
        for text in texts * 50:
            line = {"at": 0, "question": text, "sent": [{"role": "user", "content": text}], "route": "edge"}
            file.write(
                json.dumps(line | {"policy": "own", "score": 0.5, "reply": text[:500]}).encode() + b"\n"
            )
        gigabytes, _, started = file.tell() / 1e9, file.seek(0), time.process_time()
        Record(file, "own")
        print(f"to read a record: {(time.process_time() - started) / gigabytes:.1f} s a gigabyte")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("alarms", "changes", "cost"):
        {"alarms": alarms, "changes": changes, "cost": cost}[part]()
