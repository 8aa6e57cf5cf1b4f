"""The engines that the benchmarks compare, each behind one call: questions in, replies out."""

import asyncio
import time
from dataclasses import dataclass
from typing import Protocol

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from console.backends.huggingface import HuggingFaceBackend
from console.backends.measure import measure
from console.config.sides import HuggingFaceSettings
from console.engine.checkpoint import fetch
from console.engine.thread import device_thread
from console.records import Drafts, Question


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int
    drafts: Drafts | None = None


class Engine(Protocol):
    async def answer(self, questions: list[Question]) -> list[Reply]: ...


async def timed(engine: Engine, questions: list[Question]) -> tuple[float, list[Reply]]:
    started = time.perf_counter()
    replies = await engine.answer(questions)
    return time.perf_counter() - started, replies


class Stock:
    """transformers' `generate` in float32. It runs on our engine's thread, since a second would slow both."""

    def __init__(self, model: str, max_tokens: int) -> None:
        folder, self._thread, self._max_tokens = fetch(model).folder, device_thread("cpu"), max_tokens
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        loading = self._thread.submit(
            lambda: AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        )
        self._model = loading.result().eval()
        self._thread.submit(lambda: self._reply(Question("", "Warm up."), 4)).result()

    async def answer(self, questions: list[Question]) -> list[Reply]:
        return await self._thread.run(
            lambda: [self._reply(question, self._max_tokens) for question in questions]
        )

    def _reply(self, question: Question, max_tokens: int) -> Reply:
        inputs = self._tokenizer.apply_chat_template(
            question.messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        output = self._model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)
        tokens = output[0, inputs["input_ids"].shape[1] :]
        return Reply(self._tokenizer.decode(tokens, skip_special_tokens=True), len(tokens))


class Ours:
    def __init__(self, settings: HuggingFaceSettings, sharing: "Ours | None" = None) -> None:
        self._settings = settings
        self.backend = HuggingFaceBackend(settings, sharing and sharing.backend.model)

    async def start(self) -> "Ours":
        self._ready = await self.backend.start(lambda phase: None)
        return self

    async def answer(self, questions: list[Question]) -> list[Reply]:
        slots = asyncio.Semaphore(self._settings.concurrency)

        async def reply(question: Question) -> Reply:
            async with slots:
                found = await measure(
                    self.backend, question.messages, self._settings.sampling, self._ready.conditions
                )
            return Reply(found.text, found.usage.completion_tokens, found.drafts)

        return await asyncio.gather(*map(reply, questions))
