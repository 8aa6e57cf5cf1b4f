"""Has local models answer MMLU's shortest questions without their options, and keeps what a router could read."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.workloads import data_path
from console.engine.chat import load_tokenizer
from console.engine.checkpoint import fetch
from console.engine.decoding import Sequence
from console.engine.loading import load_model
from console.engine.scheduler import Request, Scheduler
from console.graders.expected import Expected
from console.graders.grade import grade_reply
from console.records import EdgeReply, Question, Sampling

QUESTIONS = 1100
_MOST_ANSWER_WORDS = 2
_NEEDS_OPTIONS = re.compile(
    r"\b(following|these|statements?|not|except|above|below|all|none|both|neither|true|false|least|best)\b",
    re.I,
)
# Model-written. They keep the replies short, and cost nothing because every prompt shares them.
_EXAMPLES = {
    "What is the capital of Peru?": "Lima",
    "The organ that produces bile is the": "liver",
    "What is 12 + 30?": "42",
    "Who wrote Emma?": "Jane Austen",
}
_SAMPLING = Sampling(max_tokens=8)


@dataclass(frozen=True)
class Answered:
    right: bool
    reply: EdgeReply
    prompt_tokens: int
    states: np.ndarray
    """(2, 3, hidden): at the prompt's last token and as the mean over the question, each at three depths."""


def open_questions() -> list[Question]:
    """They are chosen by their wording alone, before any model has answered."""
    golds = {}
    for file in sorted(Path(data_path("mmlu/test")).glob("*.csv")):
        with file.open(encoding="utf-8", newline="") as text:
            golds |= {row["question"].strip(): row[f"choice{row['answer']}"] for row in csv.DictReader(text)}
    usable = [
        text
        for text, gold in golds.items()
        if len(text.split()) >= 5
        and len(gold.split()) <= _MOST_ANSWER_WORDS
        and not _NEEDS_OPTIONS.search(f"{text} {gold}")
    ]
    shortest = sorted(usable, key=lambda text: (len(text), text))[:QUESTIONS]
    return [Question(str(n), text, golds[text].strip(" .")) for n, text in enumerate(shortest)]


def answer_all(name: str, questions: list[Question]) -> list[Answered]:
    checkpoint = fetch(name)
    model, tokenizer = (
        load_model(checkpoint, "cpu", "float32", quantization="int8"),
        load_tokenizer(checkpoint),
    )
    layers = model.config.num_hidden_layers
    model.runner.taps = (layers // 2, 3 * layers // 4, layers)
    scheduler = Scheduler(model, tokenizer, 16, share_prefixes=True)
    deltas = [[] for _ in questions]
    requests = [
        Request(_messages(one.text), _SAMPLING, own.append)
        for one, own in zip(questions, deltas, strict=True)
    ]
    prompts = {}
    shared = len(tokenizer.encode(tokenizer.apply_chat_template(_messages("")[:-1], tokenize=False)))

    def keep_states(slot: int, request: Request, sequence: Sequence) -> None:
        states = model.runner.cache.features(slot, shared, sequence.prompt_length)
        pooled = torch.stack([states[-1], states.mean(0)]).view(2, 3, -1)
        prompts[id(request)] = sequence.prompt_length, pooled.numpy().copy()

    scheduler.on_finish = keep_states
    for request in requests:
        scheduler.add(request)
    while not scheduler.idle:
        scheduler.step()
    return [
        Answered(*_graded(question, own), *prompts[id(request)])
        for question, own, request in zip(questions, deltas, requests, strict=True)
    ]


def _messages(question: str) -> list[dict[str, str]]:
    turns = [("system", "Give only the answer, in a word or two.")]
    for asked, answer in _EXAMPLES.items():
        turns += [("user", asked), ("assistant", answer)]
    return [{"role": role, "content": text} for role, text in [*turns, ("user", question)]]


def _graded(question: Question, stream: list) -> tuple[bool, EdgeReply]:
    *deltas, finish = stream
    text = "".join(one.text for one in deltas)
    logprobs = tuple(logprob for one in deltas for logprob in one.logprobs)
    grade = grade_reply(Expected.of(question, "auto", None), text, finish.reason)
    return grade.status == "correct", EdgeReply(text, finish.reason != "stop", logprobs)
