"""What is refused before any server starts. A script stands in for the builds that are not installed here."""

import pytest

from console.config.saving import save_job
from console.errors import InputError
from console.launch.probe import Prober
from console.operations.doctor import diagnose
from console.tasks import Machine

FLAGS = (
    "--host --port --no-webui --offline --jinja --slots --parallel --ctx-size --no-kv-unified --no-context-shift "
    "--cache-ram --no-prefill-assistant --gpu-layers\n--spec-type none,draft-simple"
)


@pytest.fixture
def install(workspace, monkeypatch):
    """Until it is called, there is no llama-server on PATH."""
    (folder := workspace.folder / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))
    (workspace.folder / "model.gguf").write_bytes(b"GGUF")
    workspace.write(edge={"backend": "llamacpp", "model": "model.gguf"})

    def write(
        usage=FLAGS, devices="BLAS: MKL (0 MiB, 0 MiB free)", instructions="SSE3 = 1", name="llama-server"
    ):
        said = f"version: 7 (abc)\n{usage}\n  {devices}\nsystem_info: n_threads = 2 | CPU : {instructions} |"
        (folder / name).write_text(f"#!/bin/sh\necho '{said}'\n")
        (folder / name).chmod(0o755)

    return write


def refusal(workspace, *overrides):
    with pytest.raises(InputError) as caught:
        workspace.plan(*overrides).check()
    return str(caught.value)


@pytest.mark.parametrize(
    ("system", "tool", "command"),
    [
        ("Darwin", None, "brew install llama.cpp"),
        ("Windows", None, "winget install llama.cpp"),
        ("Linux", "conda", "conda install -c conda-forge llama.cpp"),
        ("Linux", None, "cmake --build llama.cpp/build"),
    ],
)
def test_a_missing_program_gets_this_systems_command(workspace, install, monkeypatch, system, tool, command):
    monkeypatch.setattr("console.planning.llama_cpp_checks.platform.system", lambda: system)
    if tool:
        install(name=tool)
    assert command in refusal(workspace)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("model=org/model", "should be a .gguf file, or OWNER/REPO:QUANT"),
        ("model=other.gguf", "other.gguf does not exist"),
        ("backend=huggingface", "is a GGUF file. Use backend: llamacpp"),
        ("context_size=1000", "Set 1024"),
        ("seed=4294967295", "less than 4294967295"),
        ("dtype=float16", "the GGUF file decides"),
        ("revision=v1", "applies to hub models"),
        ("program=/bin/ls", "name starts with llama-server"),
        ("program=elsewhere/llama-server", "is not there"),
        ("gpu_layers=8", "needs a GPU, and llama.cpp 7 (abc) finds none"),
        ("speculation={method: medusa}", "llama.cpp has no Medusa"),
        ("speculation={method: ngram, variant: mod}", "has no ngram-mod speculation"),
        ("speculation={method: ngram, num_tokens: auto}", "Give a number"),
        ("speculation={variant: mod}", "have variants"),
        ("threads=2", "does not take --threads"),
    ],
)
def test_what_cannot_take_effect_is_refused_with_the_fix(workspace, install, override, words):
    install()
    assert words in refusal(workspace, f"edge.model={workspace.folder}/model.gguf", f"edge.{override}")


@pytest.mark.parametrize("contents", [b"", b"version https://git-lfs.github.com/spec/v1"])
def test_a_file_that_is_no_gguf(workspace, install, contents):
    install()
    (workspace.folder / "model.gguf").write_bytes(contents)
    assert "model.gguf is not a GGUF file" in refusal(workspace)


def test_a_program_that_does_not_start(workspace, install):
    install(usage="error while loading shared libraries: libllama.so")
    assert "libllama.so" in refusal(workspace)


def test_a_build_with_a_gpu_takes_layers_and_a_saved_job_keeps_its_files(workspace, install):
    install(devices="CUDA0: NVIDIA T4 (15095 MiB, 14000 MiB free)", name="llama-server-cuda")
    workspace.write(
        edge={
            "backend": "llama.cpp",
            "model": "model.gguf",
            "gpu_layers": 8,
            "program": "bin/llama-server-cuda",
        }
    )
    (planned,) = workspace.specs()
    save_job(workspace.document(), moved := workspace.folder / "bin" / "job.yaml")
    workspace.job = moved
    workspace.plan().check()
    assert workspace.specs()[0].job.sides == planned.job.sides


@pytest.mark.parametrize(("instructions", "warned"), [("SSE3 = 1 | AVX2 = 0", True), ("AVX2 = 1", False)])
def test_doctor_says_when_the_build_leaves_vector_instructions_unused(
    install, monkeypatch, instructions, warned
):
    install(instructions=instructions)
    monkeypatch.setattr("numpy._core._multiarray_umath.__cpu_features__", {"AVX2": True, "AVX512F": False})
    monkeypatch.setattr(Prober, "machine", lambda *_, **__: Machine({"cpu": "a processor"}))
    found = diagnose(Prober())
    assert found.versions["llama.cpp"] == "7 (abc)"
    assert ["processor's AVX2 instructions" in text for text in found.warnings] == ([True] if warned else [])


def test_train_draft_names_the_backend_that_can_train(workspace, install):
    assert "Use backend: huggingface" in workspace.command("train-draft", "-o", "head", code=2).stderr
