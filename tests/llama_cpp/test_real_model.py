"""SmolLM2-135M, converted and quantised here, on a real llama-server."""

import json
import shutil
from pathlib import Path

import pytest

from console import api
from console.config.llama_cpp import LlamaCppSettings
from console.conversation import ReplyForm
from console.engine.checkpoint import fetch
from console.records import Sampling
from scripts.make_gguf import convert, make_gguf
from tests.support.llama_cpp import WITH_TOOLS
from tests.support.models import SMALL, started, user
from tests.support.tools import ANY_WEATHER, CLOCK, WEATHER, named

pytestmark = [pytest.mark.llama_cpp, pytest.mark.slow]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return {
        name: str(file) for name, file in make_gguf(SMALL, tmp_path_factory.mktemp("smol"), ["Q4_0"]).items()
    }


def test_it_answers_as_our_engine_does_and_speed_ranks_the_files_by_fidelity(workspace, files):
    workspace.questions(
        {"question": f"What is the capital of {country}?", "answer": city}
        for country, city in (("France", "Paris"), ("Japan", "Tokyo"))
    )
    edges = [{"backend": "llamacpp", "model": file, "threads": 1} for file in files.values()]
    edges.append({"backend": "huggingface", "model": SMALL, "device": "cpu"})
    workspace.write(edge={"max_tokens": 12}, sweep={"runs": [{"edge": edge} for edge in edges]})
    runs = api.run(workspace.job, db=workspace.db).to_dict()["runs"]
    whole, rounded, own = (run["edge"] for run in runs)
    assert [run["accuracy"] for run in runs] == [1, 1, 1]
    assert [whole[name] for name in ("prompt_tokens", "completion_tokens")] == [
        own[name] for name in ("prompt_tokens", "completion_tokens")
    ]
    assert [side["in_effect"]["quantization"] for side in (whole, rounded)] == ["F16", "Q4_0"]

    report = api.speed(workspace.job, questions=1, db=workspace.db).report
    found = {one.name: one.fidelity for one in report.variants}
    assert (report.reference, list(found)) == ("unquantised", ["unquantised", "F16", "Q4_0"])
    assert (found["F16"].same_top_token, found["F16"].kl_top_tokens) == (1, 256)
    assert found["F16"].kl < 0.001 < found["Q4_0"].kl


async def test_a_named_tool_is_called(tmp_path):
    """SmolLM2's own template has no tools. With one that has, it copies the call that it is shown."""
    folder = shutil.copytree(fetch(SMALL).folder, tmp_path / "model", copy_function=_link)
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    (folder / "chat_template.jinja").write_text(WITH_TOOLS)
    convert(folder, file := tmp_path / "tools.gguf")
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "weather", "arguments": json.dumps(ANY_WEATHER[0])},
    }
    example = [
        *user("Weather in Oslo?"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    form = ReplyForm((CLOCK, WEATHER), named("weather"))
    async with started(LlamaCppSettings(model=str(file), threads=1)) as model:
        answer = await model.ask([*example, *example, *user("Weather in Oslo?")], Sampling(64, form=form))
    (made,) = answer.tool_calls
    assert (made.name, json.loads(made.arguments) in ANY_WEATHER) == ("weather", True)


def _link(source, link):
    Path(link).symlink_to(source)
