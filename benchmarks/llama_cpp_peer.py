"""llama.cpp in F16 on the same SmolLM2 weights, where `llama-cpp-python` and `gguf` are installed.

It runs in a process of its own, so that its threads and torch's never meet.
"""

import asyncio
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from benchmarks.engines import Reply
from console.engine.chat import prompt_tokens
from console.engine.checkpoint import fetch
from console.records import Question

INSTALLED = bool(find_spec("llama_cpp") and find_spec("gguf"))


class LlamaCpp:
    def __init__(self, model: str, max_tokens: int) -> None:
        self._folder, self._max_tokens = fetch(model).folder, max_tokens
        self._tokenizer = AutoTokenizer.from_pretrained(self._folder)
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._process.submit(_generate, self._folder, list(range(100, 140)), 4).result()

    async def answer(self, questions: list[Question]) -> list[Reply]:
        replies = []
        for question in questions:
            prompt = prompt_tokens(self._tokenizer, question.messages, None)
            tokens = await asyncio.wrap_future(
                self._process.submit(_generate, self._folder, prompt, self._max_tokens)
            )
            replies.append(Reply(self._tokenizer.decode(tokens, skip_special_tokens=True), len(tokens)))
        return replies


def _generate(folder: Path, prompt: list[int], max_tokens: int) -> list[int]:
    """Like ours, it reuses the prefix that a prompt shares with the one before."""
    model, tokens = _load(folder), []
    for token in model.generate(prompt, temp=0, repeat_penalty=1):
        tokens.append(token)
        if token == model.token_eos() or len(tokens) == max_tokens:
            break
    return tokens


@cache
def _load(folder: Path) -> Any:
    from llama_cpp import Llama

    from scripts.make_gguf import convert

    with tempfile.TemporaryDirectory() as name:
        convert(folder, file := Path(name, "model.gguf"))
        threads = {"n_threads": os.cpu_count(), "n_threads_batch": os.cpu_count()}
        return Llama(str(file), n_ctx=4096, use_mmap=False, verbose=False, **threads)
