import asyncio
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from console.config.sides import HuggingFaceSettings
from console.engine.lean import LeanRunner
from console.errors import BackendError
from console.records import Sampling
from tests.support.models import give_own_code, started, stock_replies, user


def settings(model, **fields):
    return HuggingFaceSettings(model=str(model), **{"device": "cpu", "max_tokens": 20} | fields)


@pytest.fixture
def copied(tiny_llama, tmp_path):
    return Path(shutil.copytree(tiny_llama, tmp_path / "model"))


async def test_repetition_penalty_is_transformers_own(tiny_llama):
    ((penalised, _),) = stock_replies(tiny_llama, [user("Hi")], 40, repetition_penalty=1.8)
    async with started(settings(tiny_llama, max_tokens=40, repetition_penalty=1.8)) as model:
        assert (
            (await model.ask(user("Hi"))).text
            == penalised
            != (await model.ask(user("Hi"), Sampling(40))).text
        )


async def test_warm_up_leaves_nothing_to_flatter_the_first_answer(tiny_llama):
    async with started(settings(tiny_llama)) as model:
        first = await model.ask(user("Count from one to twenty, in words."))
    assert first.usage.reused_tokens == 0
    assert first.timing.decode_tokens == first.usage.completion_tokens - 1


async def test_closing_a_stream_stops_its_generation(tiny_llama, monkeypatch):
    passes, forward = [], LeanRunner.forward
    async with started(settings(tiny_llama)) as model:
        monkeypatch.setattr(
            LeanRunner, "forward", lambda self, spans: passes.append(1) or forward(self, spans)
        )
        stream = model.backend.stream(user("Hi"), Sampling(1000, repetition_penalty=0.1))
        await anext(stream)
        await stream.aclose()
        await model.ask(user("Next"), Sampling(1))
    assert len(passes) < 500


async def test_running_out_of_memory_fails_every_request_with_the_cause(tiny_llama, monkeypatch):
    def exhausted(self, spans):
        raise torch.OutOfMemoryError

    async with started(settings(tiny_llama, concurrency=2)) as model:
        monkeypatch.setattr(LeanRunner, "forward", exhausted)
        failures = await asyncio.gather(*(model.ask(user(text)) for text in "abc"), return_exceptions=True)
    assert all(isinstance(failure, BackendError) and "out of memory" in str(failure) for failure in failures)


async def test_missing_weights_are_refused_and_not_made_up(copied):
    tensors = load_file(copied / "model.safetensors")
    del tensors["model.norm.weight"]
    save_file(tensors, copied / "model.safetensors")
    with pytest.raises(BackendError, match="lacks 1 of its weights"):
        async with started(settings(copied)):
            pass


async def test_a_models_own_code_runs_only_when_trusted(copied, monkeypatch):
    ran = give_own_code(copied, monkeypatch)
    with pytest.raises(BackendError, match="set trust_remote_code: true"):
        async with started(settings(copied)):
            pass
    assert not ran.exists()
    async with started(settings(copied, trust_remote_code=True)) as model:
        assert (await model.ask(user("Hi"))).usage.completion_tokens
    assert ran.exists()


async def test_a_device_that_is_not_there_is_refused(tiny_llama):
    with pytest.raises(BackendError, match=r"device cuda:99 is not available .* Choose from .*cpu"):
        async with started(settings(tiny_llama, device="cuda:99")):
            pass
