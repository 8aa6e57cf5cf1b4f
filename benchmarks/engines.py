"""The engines that the benchmarks compare, each behind one call: questions in, replies out."""

import asyncio
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import platformdirs
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from console.backends.create import create_backend
from console.backends.measure import measure
from console.config.llama_cpp import PROGRAM, LlamaCppSettings
from console.config.sides import SideSettings
from console.engine.checkpoint import fetch
from console.engine.thread import device_thread
from console.records import Drafts, Question
from scripts.make_gguf import make_gguf

YARDSTICK = "llama.cpp Q8_0"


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


class Side:
    """Our engine or llama.cpp, through the product's own backend."""

    def __init__(self, settings: SideSettings, sharing: "Side | None" = None) -> None:
        self._settings = settings
        self.backend = create_backend(settings, sharing and sharing.backend)

    async def start(self) -> "Side":
        self._ready = await self.backend.start(lambda *_: None)
        # A build of llama.cpp that is not made for this processor says so here, and is no fair yardstick.
        for warning in self._ready.warnings:
            print(f"warning: {warning}", file=sys.stderr)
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


def llama_cpp(model: str, quantization: str, **fields: Any) -> LlamaCppSettings:
    """On the same weights as our engine, and with as many threads. The converted files are kept."""
    if not shutil.which(PROGRAM):
        sys.exit(f"{PROGRAM} is not on PATH. Build it for this processor, as docs/llama-cpp.md shows.")
    folder = Path(platformdirs.user_cache_dir("cloudedge-console")) / "benchmarks"
    file = make_gguf(model, folder, {quantization} - {"F16"})[quantization]
    return LlamaCppSettings(model=str(file), threads=torch.get_num_threads(), gpu_layers=0, **fields)
