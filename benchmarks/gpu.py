"""Our engine on an NVIDIA GPU: what leaving out cuDNN's attention and sampling on the device are each worth.

python -m benchmarks.gpu

The model has the shape of SmolLM2-1.7B and random weights, which cost the same time and need no download.
"""

import itertools
import tempfile
import time
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from console.engine import sampling
from console.engine.chat import load_tokenizer
from console.engine.checkpoint import fetch
from console.engine.loading import LoadedModel, load_model
from console.engine.scheduler import Request, Scheduler
from console.records import Delta, Sampling
from tests.support.models import tiny_model, user

SHAPE = {
    "vocab_size": 49152,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 24,
    "num_attention_heads": 32,
    "num_key_value_heads": 32,
    "max_position_embeddings": 8192,
    "initializer_range": 0.02,
}
REPLY_TOKENS = 64
GREEDY, SAMPLED = Sampling(REPLY_TOKENS), Sampling(REPLY_TOKENS, temperature=0.8, top_p=0.9, seed=0)
# cuDNN keeps a plan for each length that it has seen, so each trial gets new ones, as real traffic would bring.
PROMPT_LENGTHS = itertools.count(100, REPLY_TOKENS)


def with_cudnn() -> AbstractContextManager[Any]:
    """Allows every kind of attention, as torch does by default."""
    kinds = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION
    return sdpa_kernel([*kinds, SDPBackend.MATH])


def sampling_on_the_cpu() -> AbstractContextManager[Any]:
    return patch(
        "console.engine.decoding.pick_tokens", lambda logits, *rest: sampling.pick_tokens(logits.cpu(), *rest)
    )


def tokens_per_s(model: LoadedModel, tokenizer: Any, batch: int, settings: Sampling, length: int) -> float:
    scheduler, items = Scheduler(model.twin(), tokenizer, batch, share_prefixes=False), []
    for number in range(2 * batch):
        scheduler.add(Request(user("x" * (length + 7 * number)), settings, items.append))
    started = time.perf_counter()
    while not scheduler.idle:
        scheduler.step()
    return sum(item.tokens for item in items if isinstance(item, Delta)) / (time.perf_counter() - started)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with torch.device("cuda"):
            checkpoint = fetch(tiny_model(folder, **SHAPE))
        model, tokenizer = load_model(checkpoint, "cuda:0", "bfloat16"), load_tokenizer(checkpoint)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, bfloat16")
    for settings in (GREEDY, SAMPLED):
        tokens_per_s(model, tokenizer, 2, settings, 10)
    print(f"{'batch':>5}  {'compared with':<22}{'its tok/s':>10}{'ours':>8}{'ratio':>7}")
    others = (("cuDNN allowed", with_cudnn, GREEDY), ("sampling on the CPU", sampling_on_the_cpu, SAMPLED))
    for batch, (name, change, settings) in itertools.product((1, 32), others):
        length = next(PROMPT_LENGTHS)
        ours = tokens_per_s(model, tokenizer, batch, settings, length)
        with change():
            other = tokens_per_s(model, tokenizer, batch, settings, length)
        print(f"{batch:>5}  {name:<22}{other:>10.0f}{ours:>8.0f}{ours / other:>7.2f}", flush=True)


if __name__ == "__main__":
    main()
