"""Our routers on RouteLLM's recorded outcomes for Mixtral-8x7B and GPT-4, always on held-out questions.

python -m benchmarks.routing [mmlu | gsm8k | targets | shuffled | conversations]...
"""

import random
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from benchmarks.workloads import data_path
from console.analysis.curves import Ranking, recovery
from console.analysis.outcome_matrix import OutcomeMatrix
from console.config.tuning import Target, TuneOptions, WhatIf
from console.conversation import Conversation
from console.pairs import Pair
from console.routers.base import RouterInput
from console.tuning.bulk_scoring import score_all
from console.tuning.fitting import fit
from console.tuning.outcome_table import read_outcomes
from console.tuning.search import RouterSearch, tune
from console.tuning.splitting import group_of, split

MODELS = {"edge": "mistralai/Mixtral-8x7B-Instruct-v0.1", "cloud": "gpt-4-1106-preview"}
MMLU_TRAIN_SIZE = 1500
SPLITS = 5
SHUFFLES = 1000
TARGET_SPLITS = 20
CONVERSATIONS = 3000
FOLLOW_UPS = (
    "yes, do that",
    "Why?",
    "Are you sure? Please check that again.",
    "Go on.",
    "Explain it step by step.",
)


def table(name: str) -> list[Pair]:
    return read_outcomes(Path(data_path(f"routellm/{name}")), MODELS, [])


def measures(fit_on: list[Pair], held_out: list[Pair]) -> dict[str, tuple[float, ...]]:
    """APGR, CPT(50%) and CPT(80%) of each router, and of ridge regression on the question's TF-IDF."""
    fit_gains, gains = (OutcomeMatrix.of(part, {}, WhatIf()).gains for part in (fit_on, held_out))
    words = TfidfVectorizer(sublinear_tf=True)
    baseline = Ridge(20).fit(words.fit_transform([pair.question for pair in fit_on]), fit_gains)
    scores = {"TF-IDF baseline": baseline.predict(words.transform([pair.question for pair in held_out]))}
    scores |= {
        one.name: one.held_out_scores for one in RouterSearch(fit_on, held_out, TuneOptions()).candidates([])
    }
    found = {name: recovery(Ranking(own), gains, np.arange(len(gains)), 1) for name, own in scores.items()}
    return {name: (one.apgr, one.cpt50, one.cpt80) for name, one in found.items()}


def show(title: str, pairs: list[Pair], splits: list[tuple[list[int], list[int]]]) -> None:
    rounds = [measures(*([pairs[place] for place in part] for part in parts)) for parts in splits]
    print(f"{title}\n{'':<18}{'APGR':>7}{'SD':>7}{'CPT(50%)':>10}{'CPT(80%)':>10}")
    for name in rounds[0]:
        apgr, cpt50, cpt80 = zip(*(one[name] for one in rounds), strict=True)
        print(f"{name:<18}{fmean(apgr):>7.3f}{stdev(apgr):>7.3f}{fmean(cpt50):>10.1%}{fmean(cpt80):>10.1%}")


def mmlu() -> None:
    pairs = table("mmlu")
    groups = [group_of(pair.question) for pair in pairs]
    splits = [split(groups, MMLU_TRAIN_SIZE, seed) for seed in range(SPLITS)]
    show(f"MMLU: fitted on {MMLU_TRAIN_SIZE:,} of {len(pairs):,}, mean of {SPLITS} splits", pairs, splits)


def gsm8k() -> None:
    pairs = table("gsm8k_responses.csv")
    groups = [group_of(pair.question) for pair in pairs]
    folds = GroupKFold(SPLITS, shuffle=True, random_state=0).split(groups, groups=groups)
    show(f"GSM8K: {len(pairs):,} questions, mean of {SPLITS} folds", pairs, list(folds))


def targets() -> None:
    """Whether a threshold that is chosen on one half does on the other what it was chosen for."""
    pairs = table("gsm8k_responses.csv")
    for target, figure in ((Target("keep", 0.95), "kept"), (Target("max_cloud", 0.3), "cloud_share")):
        policies = [tune(pairs, TuneOptions(target, seed=seed)).policy for seed in range(TARGET_SPLITS)]
        met, values = sum(one.meets_target for one in policies), [getattr(one, figure) for one in policies]
        print(f"To {target}: met in {met} of {TARGET_SPLITS} splits; {figure} {fmean(values):.1%}", end="")
        print(f" (from {min(values):.1%} to {max(values):.1%})")


def shuffled() -> None:
    pairs, routed = table("gsm8k_responses.csv"), 0
    for seed in range(SHUFFLES):
        draws = random.Random(seed)
        texts, outcomes = draws.sample(pairs, 200), draws.sample(pairs, 200)
        mixed = [replace(text, attempts=other.attempts) for text, other in zip(texts, outcomes, strict=True)]
        routed += tune(mixed, TuneOptions(seed=seed)).verdict == "route"
    print(f"Shuffled labels on 200 questions: `route` in {routed} of {SHUFFLES} trials")


def conversations() -> None:
    """A router that has seen only one-turn questions, on conversations that are made up around held-out ones.

    Each conversation is given the recorded outcome of its question, since no model has answered the follow-ups.
    """
    pairs = table("mmlu")
    groups = [group_of(pair.question) for pair in pairs]
    fit_on, others = split(groups, MMLU_TRAIN_SIZE, 0)
    held_out = random.Random(0).sample(others, CONVERSATIONS)
    gains = OutcomeMatrix.of(pairs, {}, WhatIf()).gains
    inputs = [RouterInput(pairs[place].question) for place in fit_on]
    router = fit(inputs, gains[fit_on], [groups[place] for place in fit_on], {}, False).router
    last_only = router.model_copy(update={"format": 1, "conversations": None})
    asked = [pairs[place].question for place in held_out]
    shapes = {
        "the question alone": [[text] for text in asked],
        "then a short follow-up": [[text, FOLLOW_UPS[n % 5]] for n, text in enumerate(asked)],
        "then three follow-ups": [[text, *(FOLLOW_UPS * 2)[n % 5 :][:3]] for n, text in enumerate(asked)],
        "after another question": [[asked[n - 1], text] for n, text in enumerate(asked)],
    }
    print(
        f"MMLU: APGR on {CONVERSATIONS:,} held-out questions, fitted on {MMLU_TRAIN_SIZE:,} one-turn questions"
    )
    print(f"{'':<24}{'conversation':>14}{'last message':>14}{'same side':>11}")
    alone = score_all(router, list(map(RouterInput, asked))) >= 0.5
    for name, chats in shapes.items():
        scores = [score_all(one, list(map(_as_request, chats))) for one in (router, last_only)]
        whole, last = (recovery(Ranking(own), gains[held_out], np.arange(len(own)), 1).apgr for own in scores)
        print(f"{name:<24}{whole:>14.3f}{last:>14.3f}{((scores[0] >= 0.5) == alone).mean():>11.1%}")


def _as_request(turns: list[str]) -> RouterInput:
    earlier = tuple({"role": "user", "content": text} for text in turns[:-1])
    return RouterInput(turns[-1], conversation=Conversation(earlier))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mmlu, gsm8k, targets, shuffled, conversations)}
    for name in sys.argv[1:] or parts:
        parts[name]()
