"""The whole command on real models: locally, and behind a real OpenAI-compatible server."""

import sys

import pytest

from console.engine.checkpoint import fetch
from scripts.make_gguf import convert
from tests.support.models import SMALL
from tests.support.real_server import real_server
from tests.support.workspace import public_data

pytestmark = pytest.mark.slow

LOCAL = {"backend": "huggingface", "model": SMALL, "device": "cpu", "max_tokens": 16}


def test_a_real_server_and_our_engine_give_the_same_replies_and_counts(workspace):
    folder = str(fetch(SMALL).folder)
    workspace.questions(
        {"question": f"What is the capital of {country}?", "answer": city}
        for country, city in (("France", "Paris"), ("Japan", "Tokyo"), ("Italy", "Rome"))
    )
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder, "--dtype", "float32"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with real_server([*command, "--device", "cpu"], workspace.folder / "server.log", offline) as url:
        cloud = {"backend": "api", "model": folder, "base_url": url, "max_tokens": 16, "concurrency": 2}
        workspace.write(edge=LOCAL, cloud=cloud, sweep={"router.name": ["edge-only", "cloud-only"]})
        edge_run, cloud_run = workspace.results(env=offline)["runs"]
    edge, cloud = edge_run["edge"], cloud_run["cloud"]
    assert edge_run["accuracy"] == cloud_run["accuracy"] == 1
    assert (cloud["generated"], cloud["tokens_estimated"]) == (3, False)
    assert (cloud["prompt_tokens"], cloud["completion_tokens"]) == (
        edge["prompt_tokens"],
        edge["completion_tokens"],
    )
    assert cloud["ttft_s"]["p50"] > 0 and cloud["tokens_per_s"] > 0
    assert edge["measured"][0]["conditions"]["commit"] == fetch(SMALL).commit
    responses = [outcome["response"] for outcome in workspace.outcomes()]
    assert responses[:3] == responses[3:]


@pytest.mark.parametrize(("name", "shots"), [("mmlu/test/anatomy_test.csv", 5), ("gsm8k", 0)])
def test_a_public_dataset_runs_and_then_replays_without_torch(workspace, name, shots):
    workspace.write(
        dataset={"path": public_data(name), "shots": shots, "limit": 4}, edge=LOCAL | {"concurrency": 4}
    )
    first = workspace.run()
    assert (first["edge"]["generated"], first["counts"]["error"]) == (4, 0)
    again = workspace.run(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (again["edge"]["generated"], again["edge"]["cached"], again["counts"]) == (0, 4, first["counts"])
    imports = (workspace.folder / "store.db-logs" / "run-2.log").read_text()
    assert "console.pipeline.side" in imports
    assert "torch" not in imports


@pytest.mark.llama_cpp
def test_a_real_llama_cpp_server(workspace):
    convert(fetch(SMALL).folder, file := workspace.folder / "smol.gguf")
    asked = ["What is the capital of France?", "Say Paris. " + "word " * 2000]
    workspace.questions({"question": text, "answer": "Paris"} for text in asked)
    command = ["llama-server", "--model", file, "--ctx-size", "512", "--parallel", "1", "--api-key", "right"]
    with real_server(command, workspace.folder / "server.log") as url:
        side = {
            "backend": "api",
            "model": "smol.gguf",
            "base_url": url,
            "max_tokens": 16,
            "api_key_env": "KEY",
        }
        workspace.write({"name": "cascade", "threshold": 1}, edge=side, cloud=side | {"max_tokens": 17})
        assert "answered 401" in workspace.run(env={"KEY": "wrong"}, code=1)["error"]
        short, long = workspace.outcomes(env={"KEY": "right"}, code=1)
        renamed = workspace.results("--set", "edge.model=gpt-4o", env={"KEY": "right"}, code=1)
    assert (short["status"], 0 < short["score"] < 1) == ("correct", True)
    assert (long["status"], "context size" in long["error"]) == ("error", True)
    assert not renamed["runs"][0]["edge"]["tokens_estimated"]
    assert any("smol.gguf, not gpt-4o" in text for text in renamed["warnings"])
