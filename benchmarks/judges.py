"""How well a local model judges LLMBar's pairs, beside the verdicts that LLMBar records for three large models.

python -m benchmarks.judges --model HuggingFaceTB/SmolLM2-1.7B-Instruct --pairs 40 --db judges.db

Each verdict is cached in the store, so the same command resumes, and a larger --pairs asks only what is new.
The labels of LLMBar's authors stand in for an operator's own verdicts.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.workloads import data_path
from console import api
from console.analysis.agreement import Share
from console.analysis.judge_check import JudgeCheck
from console.cli.printing import print_table, terminal
from console.conversation import NO_CONVERSATION
from console.events import AnswerStored, Event
from console.graders.judge import judge_questions, judgment_of
from console.judgments import Judgment, Preference
from console.keys import digest
from console.records import Question
from console.store.judged import JudgedPair
from console.text import NOT_AVAILABLE, percent, printable
from console.views.table import Rows

Pair = dict[str, Any]
"""A row of LLMBar. Its first output plays the reply, and its second the reference."""

ROLES: dict[int | None, Preference] = {1: "reply", 2: "reference"}
COLUMNS = ["judge", ">flipped", ">unreadable", ">ties", ">agreement", ">kappa", ">worse passed"]
COLUMNS += [">good failed", "conclusion"]


def sample(pairs: list[Pair], count: int, seed: int) -> list[Pair]:
    """Each subset has its share at every length, so a larger sample keeps a smaller one."""
    subsets = defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: digest([seed, pair["id"]])):
        subsets[pair["subset"]].append(pair)
    placed = [((n + 0.5) / len(own), pair) for own in subsets.values() for n, pair in enumerate(own)]
    return [pair for _, pair in sorted(placed, key=lambda one: one[0])[:count]]


def questions_of(pair: Pair) -> tuple[Question, Question]:
    return judge_questions(Question(str(pair["id"]), pair["instruction"]), pair["output_1"], pair["output_2"])


def written(pairs: list[Pair], options: argparse.Namespace) -> dict[str, str]:
    """What the judge wrote, by the id of each question. It answers them as the edge of a job with no grader."""
    rows = [{"id": one.id, "messages": one.messages} for pair in pairs for one in questions_of(pair)]
    names = ("model", "dtype", "max_tokens", "concurrency", "chat_template_kwargs")
    judge = {"backend": "huggingface"} | {name: getattr(options, name) for name in names}
    dataset = {"path": "prompts.jsonl", "grader": "none"}
    with tempfile.TemporaryDirectory() as name:
        prompts, job, outcomes = (
            Path(name, file) for file in (dataset["path"], "job.yaml", "outcomes.jsonl")
        )
        prompts.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        job.write_text(json.dumps({"dataset": dataset, "edge": judge, "router": {"name": "edge-only"}}))
        result = api.run(
            job, db=options.db, cache_only=options.cache_only, outcomes=outcomes, on_event=progress
        )
        if problem := result.error or next((run.error for run in result.runs if run.error), None):
            sys.exit(problem)
        answered = map(json.loads, outcomes.read_bytes().splitlines())
        return {row["id"]: row["response"] for row in answered if row["response"] is not None}


def progress(event: Event) -> None:
    if isinstance(event, AnswerStored):
        print(f"Stored an answer of {event.usage.completion_tokens} tokens.", file=sys.stderr, flush=True)


def measured(pairs: list[Pair], options: argparse.Namespace) -> list[tuple[Pair, Judgment]]:
    """The pairs that the judge answered in both orders."""
    texts, judged = written(pairs, options), []
    for pair in pairs:
        said = {one.id: texts[one.id] for one in questions_of(pair) if one.id in texts}
        if len(said) == 2:
            judged.append((pair, judgment_of(pair["output_1"], pair["output_2"], *said.values())))
        for id_, text in said.items() if options.show else ():
            print(f"--- {id_}; the better is the {ROLES[pair['label']]}\n{printable(text)}")
    return judged


def recorded(pair: Pair, name: str) -> Judgment:
    orders = pair["judges"][name]
    return Judgment(ROLES.get(orders["original"]["winner"]), ROLES.get(orders["swapped"]["winner"]))


def figures(judged: list[tuple[Pair, Judgment]]) -> list[str]:
    """The ties are those that the judge called so in both orders. A flipped pair passes too."""
    stored, labels = [], {}
    for position, (pair, judgment) in enumerate(judged):
        texts = (pair["instruction"], NO_CONVERSATION, pair["output_1"], pair["output_2"])
        stored.append(JudgedPair(position, "", "edge", str(pair["id"]), *texts, judgment, (None, None)))
        labels[stored[-1].key] = ROLES[pair["label"]]
    check = JudgeCheck.of(stored, labels)
    seen, agreement, kappa = check.seen, check.agreement, check.agreement.kappa
    return [
        *(percent(count / seen.pairs, 0) for count in (seen.flipped, seen.unreadable, seen.ties)),
        with_interval(agreement.agreed),
        NOT_AVAILABLE if kappa is None else f"{kappa:.2f}",
        with_interval(agreement.wrongly_passed),
        with_interval(agreement.wrongly_failed),
        check.conclusion,
    ]


def with_interval(share: Share) -> str:
    if not share.interval:
        return NOT_AVAILABLE
    low, high = share.interval
    return f"{share.count}/{share.of} {percent(share.value, 0)} [{low:.0%}, {high:.0%}]"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", help="the local judge; without it, only the recorded judges are shown")
    parser.add_argument("--db", default="judges.db", help="the store for its verdicts (default: judges.db)")
    parser.add_argument("--pairs", type=int, default=40, help="how many of the 278 (default: 40)")
    parser.add_argument("--seed", type=int, default=0, help="of the sample (default: 0)")
    parser.add_argument("--dtype", default="auto", help="as in a job (default: auto)")
    parser.add_argument("--max-tokens", type=int, default=256, help="of each answer (default: 256)")
    parser.add_argument("--concurrency", type=int, default=8, help="answers made at once (default: 8)")
    about = 'as JSON, such as {"enable_thinking": false}'
    parser.add_argument("--chat-template-kwargs", type=json.loads, default={}, help=about)
    parser.add_argument("--cache-only", action="store_true", help="load no model; use the pairs done so far")
    parser.add_argument("--show", action="store_true", help="print what the judge wrote")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    every = [json.loads(line) for line in Path(data_path("llmbar/pairs.jsonl")).read_bytes().splitlines()]
    pairs, rows = sample(every, options.pairs, options.seed), []
    if options.model:
        if not (judged := measured(pairs, options)):
            sys.exit("The judge has answered no pair in both orders.")
        if left_out := len(pairs) - len(judged):
            print(f"{left_out} pairs are left out for every judge, because {options.model} lacks an answer.")
        pairs, rows = [pair for pair, _ in judged], [[options.model, *figures(judged)]]
    rows += [
        [name, *figures([(pair, recorded(pair, name)) for pair in pairs])] for name in every[0]["judges"]
    ]
    print_table(
        terminal(sys.stdout), f"{len(pairs)} pairs of LLMBar, with 95% intervals", Rows(COLUMNS, rows)
    )


if __name__ == "__main__":
    main()
