"""llama.cpp in F16 on the same SmolLM2 weights, where `llama-cpp-python` and `gguf` are installed.

It runs in a process of its own, so that its threads and torch's never meet.
"""

import asyncio
import json
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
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

    with tempfile.TemporaryDirectory() as name:
        convert(folder, file := f"{name}/model.gguf")
        threads = {"n_threads": os.cpu_count(), "n_threads_batch": os.cpu_count()}
        return Llama(file, n_ctx=4096, use_mmap=False, verbose=False, **threads)


def convert(folder: Path, file: str) -> None:
    import gguf

    config = json.loads((folder / "config.json").read_text())
    bpe = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in bpe["merges"]])
    tokenizer = json.loads((folder / "tokenizer_config.json").read_text())
    special = {int(number) for number in tokenizer["added_tokens_decoder"]}
    kinds = gguf.TokenType
    writer.add_token_types(
        [kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(bpe["vocab"]))]
    )
    writer.add_chat_template(tokenizer["chat_template"])
    writer.add_eos_token_id(config["eos_token_id"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(folder / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring pairs, where transformers rotates halves.
            tensor = tensor.unflatten(0, (-1, 2, half)).transpose(1, 2).flatten(0, 2)
        stored = tensor.half() if tensor.dim() == 2 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
