"""Workloads P and D: the `huggingface` backend beside stock transformers, in alternating rounds.

python -m benchmarks.engine [P] [D] [--rounds N]
"""

import argparse
import asyncio
import statistics
import time
from dataclasses import dataclass

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks import workloads
from console.backends.huggingface import HuggingFaceBackend
from console.backends.measure import measure
from console.config.sides import HuggingFaceSettings
from console.engine.checkpoint import fetch
from console.records import Question


@dataclass(frozen=True)
class Round:
    seconds: float
    replies: list[tuple[str, int]]
    """Each reply's text and token count."""


class Stock:
    def __init__(self, model: str) -> None:
        folder = fetch(model).folder
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()

    def run(self, questions: list[Question], max_tokens: int) -> Round:
        started = time.perf_counter()
        replies = [self._reply(question, max_tokens) for question in questions]
        return Round(time.perf_counter() - started, replies)

    def _reply(self, question: Question, max_tokens: int) -> tuple[str, int]:
        inputs = self._tokenizer.apply_chat_template(
            question.messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        output = self._model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)
        tokens = output[0, inputs["input_ids"].shape[1] :]
        return self._tokenizer.decode(tokens, skip_special_tokens=True), len(tokens)


async def ours(settings: HuggingFaceSettings, questions: list[Question]) -> Round:
    """A new backend for each round, so that no round inherits another's prefixes."""
    backend = HuggingFaceBackend(settings)
    ready = await backend.start(lambda phase: None)
    slots = asyncio.Semaphore(settings.concurrency)

    async def reply(question: Question) -> tuple[str, int]:
        async with slots:
            answer = await measure(backend, question.messages, settings.sampling, ready.conditions)
        return answer.text, answer.usage.completion_tokens

    started = time.perf_counter()
    replies = await asyncio.gather(*map(reply, questions))
    seconds = time.perf_counter() - started
    await backend.close()
    return Round(seconds, replies)


def compare(model: str, questions: list[Question], max_tokens: int, rounds: int) -> None:
    stock = Stock(model)
    stock.run(questions[:1], 4)
    results: dict[str, list[Round]] = {}
    for _ in range(rounds):
        results.setdefault("stock generate", []).append(stock.run(questions, max_tokens))
        for concurrency in (1, 8):
            settings = HuggingFaceSettings(
                model=model, device="cpu", max_tokens=max_tokens, concurrency=concurrency
            )
            results.setdefault(f"ours, concurrency {concurrency}", []).append(
                asyncio.run(ours(settings, questions))
            )
    baseline = results["stock generate"]
    print(f"{'engine':<22}{'seconds':>8}{'tok/s':>8}  against stock (each round)   same text and count")
    for name, found in results.items():
        seconds = statistics.median(one.seconds for one in found)
        tokens = sum(count for _, count in found[0].replies)
        ratios = [base.seconds / one.seconds for base, one in zip(baseline, found, strict=True)]
        against = f"{statistics.median(ratios):.2f}x ({', '.join(f'{ratio:.2f}' for ratio in ratios)})"
        same = all(one.replies == baseline[0].replies for one in found)
        print(
            f"{name:<22}{seconds:>8.1f}{tokens / seconds:>8.1f}  {against:<29}{'yes' if same else 'NO'}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["P", "D"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if "P" in arguments.workloads:
        print("\nP: 24 five-shot MMLU questions, 8 new tokens, SmolLM2-135M")
        compare(workloads.SMALL, workloads.prompts_workload(), 8, arguments.rounds)
    if "D" in arguments.workloads:
        print("\nD: 5 GSM8K questions, 128 new tokens, SmolLM2-360M")
        compare(workloads.MEDIUM, workloads.decoding_workload(), 128, arguments.rounds)


if __name__ == "__main__":
    main()
