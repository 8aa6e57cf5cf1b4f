"""Routers on pairs of models that they were not developed on. Every score is out of fold.

python -m benchmarks.routers [cost | guarantee | questions | replies | local]...
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import rankdata
from sklearn.preprocessing import scale

from benchmarks import router_ideas as ideas
from benchmarks.routing import MMLU_PRO_EDGES, mmlu_pro, table
from benchmarks.workloads import MEDIUM, SMALL, data_path
from console.analysis.outcome_matrix import OutcomeMatrix
from console.config.sides import Price
from console.config.tuning import Target, TuneOptions
from console.pairs import Attempt, Pair
from console.records import EdgeReply
from console.routers.base import RouterInput
from console.routers.cascade import CascadeRouter
from console.routers.learned import LearnedRouter
from console.text import estimated_tokens
from console.tuning.bulk_scoring import score_all
from console.tuning.choice import tune
from console.tuning.search import RouterSearch
from console.tuning.splitting import group_of, split

PRICED = TuneOptions(prices={"cloud": Price(input=1, output=4)})
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
RESAMPLES = 200
DRAWS = 100


def resampled(count: int) -> np.ndarray:
    """(1 + RESAMPLES, count): how often each question counts, as it is and then in each resample."""
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), draws])


def area(scores: np.ndarray, gains: np.ndarray, costs: np.ndarray | float = 1.0) -> np.ndarray:
    """For each of `resampled`, the mean PGR over the shares of the bill. With equal costs it is APGR."""
    weights, place = resampled(len(gains)), rankdata(-scores, "dense") - 1
    gained, spent = (np.array([np.bincount(place, row) for row in weights * own]) for own in (gains, costs))
    return ((gained.cumsum(1) - gained / 2) * spent).sum(1) / gained.sum(1) / spent.sum(1)


def show(name: str, found: np.ndarray, before: np.ndarray) -> None:
    change = found - before
    print(f"  {name:<34}{found[0]:>7.3f}{change[0]:>+8.3f} ± {1.96 * change[1:].std():.3f}", flush=True)


def compare(title: str, outcomes: ideas.Outcomes, predictions: dict[str, np.ndarray]) -> None:
    print(f"{title}, {len(outcomes.texts):,} questions: APGR, and its lead over learned with a 95% interval")
    predictions = {"learned": outcomes.adding()} | predictions
    areas = {name: np.mean(list(map(area, own, outcomes.gains)), 0) for name, own in predictions.items()}
    for name, found in areas.items():
        show(name, found, areas["learned"])


def outcomes_of(*edges: list[Pair]) -> ideas.Outcomes:
    marks = np.array([[pair.attempts["edge"].right for pair in own] for own in edges])
    cloud = np.array([pair.attempts["cloud"].right for pair in edges[0]])
    return ideas.Outcomes([pair.question for pair in edges[0]], marks, cloud)


def with_tokens(pairs: list[Pair], reply_tokens: int) -> list[Pair]:
    """For a table without replies. Each request is billed for its question, and for a reply of this length."""

    def billed(pair: Pair) -> Attempt:
        return Attempt(
            pair.attempts["cloud"].right, estimated_tokens(len(pair.question.encode())), reply_tokens
        )

    return [replace(pair, attempts=pair.attempts | {"cloud": billed(pair)}) for pair in pairs]


def compare_bills(title: str, edges: list[list[Pair]]) -> None:
    areas, policies = [], []
    for pairs in edges:
        search, matrix = (
            RouterSearch(pairs, [], PRICED),
            OutcomeMatrix.of(pairs, PRICED.prices, PRICED.what_if),
        )
        ways = next(search.candidates([])).ways
        areas.append([area(one.fit_scores, matrix.gains, matrix.cost_usd[1]) for one in ways])
        reports = [search.decide([one]) for one in ways]
        policies.append(
            [
                (
                    one.policy.cost_per_1000_usd / one.cloud.cost_per_1000_usd,
                    one.policy.cloud_share,
                    one.policy.kept,
                )
                for one in reports
            ]
        )
    print(f"{title}: the mean PGR over shares of the bill")
    areas = np.mean(areas, 0)
    for one, found, (bill, share, kept) in zip(ways, areas, np.mean(policies, 0), strict=True):
        show(one.name, found, areas[0])
        print(f"    --keep 0.95: {bill:.1%} of the bill, {share:.1%} of the requests, {kept:.1%} kept")


def cost() -> None:
    edges = mmlu_pro(MMLU_PRO_EDGES).values()
    for reply_tokens in (2, 50, 300):
        compare_bills(
            f"MMLU-Pro, replies of {reply_tokens} tokens", [with_tokens(own, reply_tokens) for own in edges]
        )
    compare_bills("MMLU, replies of 2 tokens", [with_tokens(table("mmlu"), 2)])
    compare_bills("GSM8K, GPT-4's own replies", [table("gsm8k_responses.csv")])


def guarantee() -> None:
    """Tunes on draws of 1,500 questions, and checks each saved policy on the rows that were not drawn."""
    pairs = with_tokens(mmlu_pro(MMLU_PRO_EDGES[:1])[MMLU_PRO_EDGES[0]], 2)
    groups, asked = (
        [group_of(pair.question) for pair in pairs],
        replace(PRICED, target=Target("keep", 0.95, 0.95)),
    )
    found = []
    for seed in range(DRAWS):
        drawn, rest = ([pairs[place] for place in part] for part in split(groups, 1500, seed))
        report, matrix = tune(drawn, asked), OutcomeMatrix.of(rest, asked.prices, asked.what_if)
        sent = np.full(len(rest), report.policy.cloud_share)
        if report.fitted:
            router = LearnedRouter.model_validate(report.fitted)
            scores = score_all(router, [RouterInput(pair.question) for pair in rest])
            sent = (scores >= report.policy.threshold).astype(float)
        bill = sent @ matrix.cost_usd[1] / matrix.cost_usd[1].sum()
        found.append((report.verdict == "route", matrix.point(sent).kept < 0.95, bill))
    print(
        "Routed in {:.0%} of the draws, missed in {:.0%}, for {:.1%} of the bill".format(*np.mean(found, 0))
    )


def questions() -> None:
    outcomes = outcomes_of(*mmlu_pro(MMLU_PRO_EDGES).values())
    tried = {idea.__name__: idea(outcomes) for idea in ideas.FROM_THE_QUESTION}
    compare("MMLU-Pro, the mean of five edges", outcomes, tried)


def replies() -> None:
    """The sources recorded no log-probabilities, so these routers read only the text."""
    lines = Path(data_path("completions/mmlu_pro_llama31_8b.jsonl")).read_text(encoding="utf-8").splitlines()
    recorded = {_as_in_table(row): EdgeReply(row["generated_text"]) for row in map(json.loads, lines)}
    pairs = mmlu_pro(MMLU_PRO_EDGES[:1])[MMLU_PRO_EDGES[0]]
    llama = [replace(one, reply=recorded[one.question]) for one in pairs if one.question in recorded]
    for title, own in (("GSM8K", table("gsm8k_responses.csv")), ("MMLU-Pro, Llama-3.1-8B", llama)):
        outcomes, whole = outcomes_of(own), [pair.reply for pair in own]
        tried = {f"first {n} words": ideas.with_reply(outcomes, ideas.first_words(whole, n)) for n in (8, 32)}
        compare(title, outcomes, tried | {"learned+answer": ideas.with_reply(outcomes, whole)})


def _as_in_table(row: dict) -> str:
    options = (f"{letter}. {option}" for letter, option in zip("ABCDEFGHIJ", row["options"], strict=False))
    return "\n".join([row["question"], *options, "Answer:"]).strip()


def local() -> None:
    for edge_model in (MEDIUM, SMALL):
        compare_local(edge_model, LARGE)


def compare_local(edge_model: str, cloud_model: str) -> None:
    from benchmarks import local_pair  # It loads torch.

    asked = local_pair.open_questions()
    edge, cloud = (local_pair.answer_all(name, tuple(asked)) for name in (edge_model, cloud_model))
    marks = np.array([[one.right for one in side] for side in (edge, cloud)], dtype=float)
    outcomes, whole = (
        ideas.Outcomes([one.text for one in asked], marks[:1], marks[1]),
        [one.reply for one in edge],
    )
    states = np.array([one.states for one in edge], dtype=float)
    all_six = 0.7 * ideas.unit_rows(scale(states.reshape(len(edge), -1)))
    tried = {idea.__name__: idea(outcomes) for idea in ideas.FROM_THE_QUESTION} | {
        "mpnet's embedding": outcomes.adding(ideas.embedded(outcomes.texts, ideas.MPNET)),
        "hidden state, last token": outcomes.adding(ideas.unit_rows(scale(states[:, 0, 0]))),
        "hidden states, all six": outcomes.adding(all_six),
        "hidden states and embedding": outcomes.adding(all_six, ideas.embedded(outcomes.texts)),
        "first token": ideas.with_reply(outcomes, [EdgeReply("", False, one.logprobs[:1]) for one in whole]),
        "cascade": [np.array([CascadeRouter("mean").score(RouterInput("", one)) for one in whole])],
        "learned+answer": ideas.with_reply(outcomes, whole),
    }
    compare(
        f"{edge_model} ({marks[0].mean():.1%}) against {cloud_model} ({marks[1].mean():.1%})", outcomes, tried
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, guarantee, questions, replies, local)}
    for name in sys.argv[1:] or parts:
        parts[name]()
