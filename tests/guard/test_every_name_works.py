"""Whatever the registry, the forms, configs/ or the docs name can be built, and answers a question.

Here `vllm` runs on a double. tests/vllm_engine runs each of its methods on the real engine.
"""

import re

import pytest

from console.config.editing import form_fields
from console.config.registry import BACKENDS, ROUTERS
from console.config.vllm import VllmSettings
from tests.support.heads import draft_checkpoint
from tests.support.in_process import run_here
from tests.support.workspace import ROOT

METHODS = next(
    choices for key, _, choices in form_fields(VllmSettings, "edge") if key == "edge.speculation.method"
)
TEXT = "\n".join(
    path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("configs/*.yaml"))
)


def named(field):
    """The values given to a field, alone or as a sweep, in prose and in YAML."""
    values = re.findall(rf"(?:{field})(?:: |=)(\[[^]]*\]|[\w-]+)", TEXT)
    return {name for value in values for name in re.findall(r"[\w-]+", value)}


async def answers(workspace):
    return [
        outcome.answer is not None for outcome in (await run_here(workspace, "dataset.limit=1")).outcomes
    ] == [True]


@pytest.mark.parametrize("backend", sorted({*BACKENDS.spellings, *named("backend")}))
async def test_backend(workspace, server, tiny_llama, vllm_double, backend):
    address = {"base_url": server.url} if backend == "api" else {}
    assert await answers(
        workspace.write(edge={"backend": backend, "model": tiny_llama, "max_tokens": 2} | address)
    )


@pytest.mark.parametrize(
    "router", sorted({*ROUTERS.spellings, *named(r"router\.name|router:\n +name|### name|\{name")})
)
async def test_router(workspace, server, router):
    assert await answers(workspace.write(router, edge=server.side(), cloud=server.side(model="large")))


@pytest.mark.parametrize("method", sorted({*METHODS, *named("method")}))
async def test_speculation_method(workspace, tiny_llama, vllm_double, method):
    assert method in METHODS
    speculation = {"method": method}
    if method not in ("none", "ngram"):
        speculation["draft_model"] = draft_checkpoint(method, tiny_llama, workspace.folder / "draft")
    assert await answers(
        workspace.write(edge={"backend": "vllm", "model": tiny_llama, "speculation": speculation})
    )
    assert vllm_double.engines[0].get("speculative_config", {"method": "none"})["method"] == method


def test_the_docs_are_really_searched():
    assert {"huggingface", "vllm", "api"} <= named("backend")
    assert "ngram" in named("method")
