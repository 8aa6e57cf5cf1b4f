"""Workloads D (GSM8K) and S (Spec-Bench): stock transformers, llama.cpp, and our engine with each method on auto.

python -m benchmarks.decoding {D,S} [--head FOLDER]...

Every engine answers each question before the next is asked, and each question starts with another engine.
"""

import argparse
import asyncio
import json
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import llama_cpp_peer, workloads
from benchmarks.engines import Engine, Ours, Reply, Stock, timed
from console.config.sides import HuggingFaceSettings
from console.config.speculation import TRAINING_FILE
from console.records import Question

WORKLOADS = {"D": (workloads.decoding_workload, 128), "S": (workloads.spec_bench_workload, 64)}
STOCK, PLAIN = "stock generate", "ours, none"


def methods(heads: list[Path], questions: list[Question]) -> dict[str, dict[str, object]]:
    found: dict[str, dict[str, object]] = {name: {"method": name} for name in ("ngram", "lookahead")}
    found["draft_model"] = {"method": "draft_model", "draft_model": workloads.SMALL}
    for folder in heads:
        training = json.loads((folder / TRAINING_FILE).read_text())
        if set(training["questions"]) & {question.key for question in questions}:
            sys.exit(f"{folder} was trained on these questions. Train it on gsm8k/train.jsonl.")
        kind = training["method"]
        found[kind] = {"method": kind.removesuffix("3"), "draft_model": str(folder.resolve())}
        if kind == "eagle3":
            found["eagle3 + lookup"] = found[kind] | {"with_lookup": True}
    return found


async def start_engines(speculations: dict[str, dict[str, object]], max_tokens: int) -> dict[str, Engine]:
    engines: dict[str, Engine] = {STOCK: Stock(workloads.MEDIUM, max_tokens)}
    if llama_cpp_peer.INSTALLED:
        engines["llama.cpp F16"] = llama_cpp_peer.LlamaCpp(workloads.MEDIUM, max_tokens)
    fields = {"model": workloads.MEDIUM, "device": "cpu", "max_tokens": max_tokens}
    engines[PLAIN] = plain = await Ours(HuggingFaceSettings(**fields)).start()
    for name, speculation in speculations.items():
        engines[f"ours, {name}"] = await Ours(
            HuggingFaceSettings(**fields, speculation=speculation), plain
        ).start()
    return engines


def print_table(names: list[str], seconds: dict[str, float], replies: dict[str, list[Reply]]) -> None:
    tokens = {name: sum(reply.tokens for reply in replies[name]) for name in names}
    rates = {name: tokens[name] / seconds[name] for name in names}
    print(
        f"{'engine':<24}{'tok/s':>7}{'x stock':>9}{'x none':>8}{'tok/pass':>10}{'accepted':>10}{'same text':>11}"
    )
    for name in names:
        counts = [reply.drafts for reply in replies[name] if reply.drafts]
        per_pass = f"{tokens[name] / sum(one.passes for one in counts):.2f}" if counts else "-"
        drafted = sum(one.drafted for one in counts)
        accepted = f"{sum(one.accepted for one in counts) / drafted:.0%}" if drafted else "-"
        same = sum(own.text == other.text for own, other in zip(replies[name], replies[STOCK], strict=True))
        print(
            f"{name:<24}{rates[name]:>7.1f}{rates[name] / rates[STOCK]:>9.2f}{rates[name] / rates[PLAIN]:>8.2f}"
            f"{per_pass:>10}{accepted:>10}{f'{same}/{len(replies[name])}':>11}"
        )
        if windowed := sum(one.window_passes for one in counts):
            print(f"  its window was in {windowed / sum(one.passes for one in counts):.0%} of the passes")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--head", type=Path, action="append", default=[], help="a folder from train-draft")
    arguments = parser.parse_args()
    workload, max_tokens = WORKLOADS[arguments.workload]
    questions = workload()
    engines = await start_engines(methods(arguments.head, questions), max_tokens)
    names, seconds, replies = list(engines), defaultdict(float), defaultdict(list)
    for number, question in enumerate(questions):
        print(f"question {number + 1} of {len(questions)}", file=sys.stderr)
        for name in names[number % len(names) :] + names[: number % len(names)]:
            took_s, answered = await timed(engines[name], [question])
            seconds[name] += took_s
            replies[name] += answered
    print_table(names, seconds, replies)


if __name__ == "__main__":
    asyncio.run(main())
