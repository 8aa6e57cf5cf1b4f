"""Our routers on RouteLLM's recorded outcomes for Mixtral-8x7B and GPT-4, always on held-out questions.

python -m benchmarks.routing [mmlu | gsm8k | guarantee | candidates | shuffled | conversations]...
"""

import random
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from benchmarks.workloads import data_path
from console.analysis.curves import Ranking, recovery
from console.analysis.outcome_matrix import OutcomeMatrix
from console.config.tuning import Candidate, Target, TuneOptions, WhatIf
from console.conversation import Conversation
from console.pairs import Pair
from console.routers.base import RouterInput
from console.routers.learned import LearnedRouter
from console.routers.learning import features
from console.tuning import bulk_scoring, contenders, fitting, term_counts
from console.tuning.bulk_scoring import score_all
from console.tuning.choice import choose, tune
from console.tuning.fitting import fit
from console.tuning.outcome_table import read_candidates, read_outcomes
from console.tuning.report import TuningReport
from console.tuning.search import RouterSearch
from console.tuning.splitting import group_of, split

MODELS = {"edge": "mistralai/Mixtral-8x7B-Instruct-v0.1", "cloud": "gpt-4-1106-preview"}
MMLU_TRAIN_SIZE = 1500
SPLITS = 5
SHUFFLES = 1000
DRAWS = 200
MMLU_PRO_CLOUD = "gemini-1.5-pro-002"
MMLU_PRO_EDGES = [
    "Llama-3.1-8B-Instruct",
    "Mixtral-8x7B-Instruct-v0.1",
    "Phi-3-mini-4k-instruct",
    "gemma-7b",
    "Mistral-7B-Instruct-v0.2",
]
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


def mmlu_pro(edges: list[str]) -> dict[str, list[Pair]]:
    file = Path(data_path("mmlu_pro_outcomes/mmlu_pro.csv"))
    return dict(zip(edges, read_candidates(file, edges, MMLU_PRO_CLOUD, []), strict=True))


def on_new_traffic(report: TuningReport, pairs: list[Pair]) -> tuple[float, float]:
    """The edge share and the kept share that the policy, as it would be saved, gets on these."""
    policy = report.policy
    if policy is None:
        return 0.0, 1.0
    to_cloud = np.full(len(pairs), policy.cloud_share)
    if report.fitted:
        router = LearnedRouter.model_validate(report.fitted)
        scores = score_all(router, [RouterInput(pair.question) for pair in pairs])
        to_cloud = (scores >= policy.threshold).astype(float)
    point = OutcomeMatrix.of(pairs, {}, WhatIf()).point(to_cloud)
    return 1 - point.cloud_share, point.kept


def check_draws(title: str, edges: dict[str, list[Pair]], size: int, confidence: float | None) -> None:
    """Tunes on each draw of `size` questions, and checks the policy on all the rows that were not drawn."""
    groups = [group_of(pair.question) for pair in next(iter(edges.values()))]
    found = []
    for seed in range(DRAWS):
        drawn, rest = split(groups, size, seed)
        asked = TuneOptions(Target("keep", 0.95, confidence), seed=seed)
        report = choose(
            [Candidate([own[i] for i in drawn], asked, {"edge": name}) for name, own in edges.items()]
        )
        share, kept = on_new_traffic(report, [edges[report.examined.edge][i] for i in rest])
        bound = report.policy.kept_at_least if report.policy else 0.0
        found.append((kept < 0.95, kept < bound, share))
    missed, below_bound, share = map(fmean, zip(*found, strict=True))
    print(
        f"{title:<28}{size:>10,}{confidence or '-':>12}{missed:>8.1%}{below_bound:>13.1%}{share:>9.1%}",
        flush=True,
    )


def draws_header() -> None:
    print(f"--keep 0.95, {DRAWS} draws each")
    print(f"{'table':<28}{'questions':>10}{'confidence':>12}{'missed':>8}{'below bound':>13}{'on edge':>9}")


def guarantee() -> None:
    draws_header()
    tables = {"MMLU": {MODELS["edge"]: table("mmlu")}, "MMLU-Pro, Llama-3.1-8B": mmlu_pro(MMLU_PRO_EDGES[:1])}
    for title, edges in tables.items():
        for size, confidence in ((1500, 0.95), (300, 0.95), (1500, None)):
            check_draws(title, edges, size, confidence)


def candidates() -> None:
    """The five smallest models are close enough in accuracy that luck would often decide among them."""
    draws_header()
    check_draws("MMLU-Pro, five edges", mmlu_pro(MMLU_PRO_EDGES), 600, 0.95)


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


def remember_features() -> None:
    """The draws meet the same questions hundreds of times. What is measured in a text does not change."""
    bulk_scoring.shape = fitting.shape = cache(features.shape)
    term_counts.tokens = cache(features.tokens)
    contenders._MOST_TIMED = 1


if __name__ == "__main__":
    remember_features()
    parts = {part.__name__: part for part in (mmlu, gsm8k, guarantee, candidates, shuffled, conversations)}
    for name in sys.argv[1:] or parts:
        parts[name]()
