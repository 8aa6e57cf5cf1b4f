import json
import shutil

import pytest
import yaml

from console.config.document import JobDocument
from console.config.resolve import resolve
from console.config.saving import save_job
from console.errors import InputError
from console.planning.job_files import read_any_job
from console.planning.plan import make_plan
from console.store.database import Store
from tests.support.ianvs import CLOUD, EDGE
from tests.support.workspace import public_data


def plan(job, *overrides):
    with Store(job.with_name("none.db"), create=False) as store:
        return make_plan(read_any_job(job, list(overrides)), store)


def jobs(job, *overrides):
    return [spec.job for spec in resolve(read_any_job(job, list(overrides)))]


def test_the_shipped_job_and_a_real_dataset_load_as_they_are(tmp_path, monkeypatch):
    shutil.copytree(public_data("ianvs/job"), tmp_path / "job")
    shutil.copytree(public_data("ianvs/dataset-gsm8k"), tmp_path / "dataset" / "gpqa")
    found = plan(tmp_path / "job" / "benchmarkingjob.yaml")
    assert [run.job.sides["edge"].backend for run in found.runs] == ["huggingface", "vllm"]
    job, questions = found.runs[1].job, found.runs[1].dataset.questions
    edge, cloud = job.sides.values()
    assert (job.router.name, edge.temperature, edge.gpu_memory_utilization, cloud.temperature) == (
        "oracle",
        0,
        0.8,
        0.9,
    )
    assert edge.system_prompt == cloud.system_prompt == "You are a helpful assistant."
    assert (len(questions), questions[0].gold, questions[0].subject) == (80, "109", "gsm8k")
    assert any("not carried over: cloud.repetition_penalty" in warning for warning in found.warnings)


def test_value_lists_become_the_sweep_with_the_last_varying_fastest(ianvs):
    edge = {"model": ["a/1", "a/2", "a/3"], "backend": ["huggingface", "vllm"]}
    job = ianvs.write("RandomRouter", edge, parameters={"threshold": [0.2, 0.4, 0.6, 0.8]}, encoding="utf-16")
    found = [(one.sides["edge"].model, one.sides["edge"].backend, one.router.threshold) for one in jobs(job)]
    assert found == [(m, b, t) for m in edge["model"] for b in edge["backend"] for t in (0.2, 0.4, 0.6, 0.8)]
    assert len(jobs(job, "edge.backend=vllm")) == 12
    side = jobs(job)[0].sides["edge"]
    assert (side.temperature, side.top_p, side.max_tokens, side.repetition_penalty) == (0.8, 0.8, 512, 1.05)


def test_algorithms_add_up_and_the_saved_job_has_the_same_runs(ianvs, tmp_path):
    (tmp_path / "more.yaml").write_text("max_tokens: 64\ntemperature: 1e-07")
    ianvs.write(
        "OracleRouter",
        {"model": "a/b", "other_hyperparameters": "./more.yaml"},
        parameters={"threshold": 0.5},
    )
    (tmp_path / "example" / "algorithm.yaml").rename(tmp_path / "first.yaml")
    listed = [
        {"name": "first", "url": ".\\first.yaml"},
        {"name": "second", "url": "./example/algorithm.yaml"},
    ]
    edge = EDGE | {"backend": ["vllm", "EagleSpecDec"], "draft_model": "a/head", "tensor_parallel_size": 4}
    job = ianvs.write("EdgeOnly", edge, test_object={"algorithms": listed})
    first, *others = found = jobs(job)
    assert (first.name, first.sides["edge"].max_tokens, first.sides["edge"].temperature) == ("first", 64, 0)
    assert [one.sides["edge"].speculation_method for one in others] == [None, "eagle"]
    save_job(read_any_job(job, []), saved := tmp_path / "elsewhere" / "job.yaml")
    assert [spec.job for spec in resolve(JobDocument.load(saved))] == found
    assert "benchmarkingjob" not in yaml.safe_load(saved.read_text())


def test_what_is_not_carried_over_is_listed_but_a_set_that_does_nothing_is_refused(ianvs):
    metrics = [{"name": "Accuracy"}, {"name": "F1", "url": "./trap.py"}]
    job = ianvs.write(edge=EDGE | {"draft_model": "a/head"}, testenv={"metrics": metrics})
    notices = "\n".join(plan(job).warnings)
    for expected in ("edge.speculation.draft_model", "cloud.repetition_penalty", "metric F1", "never run"):
        assert expected in notices
    assert "gpu_memory_utilization" not in notices
    with pytest.raises(InputError, match=r"--set: edge\.max_model_len"):
        plan(job, "edge.max_model_len=512")


@pytest.mark.parametrize(
    ("cloud", "address", "expected"),
    [
        ({"api_provider": "groq"}, None, ("https://api.groq.com/openai/v1", "GROQ_API_KEY")),
        (
            {"api_provider": "Groq", "api_base_url": "AT", "api_key_env": "K"},
            "http://127.0.0.1:9",
            ("http://127.0.0.1:9/openai/v1", "K"),
        ),
        ({"api_base_url": "AT"}, "http://127.0.0.1:9/v1", ("http://127.0.0.1:9/v1", "OPENAI_API_KEY")),
    ],
)
def test_providers(ianvs, monkeypatch, cloud, address, expected):
    monkeypatch.delenv("OPENAI_BASE_URL")
    if address:
        monkeypatch.setenv("AT", address)
    side = jobs(ianvs.write("CloudOnly", cloud=CLOUD | cloud))[0].sides["cloud"]
    assert (side.base_url, side.key_env) == expected


def test_an_unset_address_sends_no_key_anywhere_else(ianvs):
    job = ianvs.write("CloudOnly", cloud=CLOUD | {"api_base_url": "OTHER_URL", "api_key_env": "OTHER_KEY"})
    assert "OTHER_URL is not set" in plan(job).runs[0].obstacle


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"edge": EDGE | {"temprature": 0}},
            r"algorithm.yaml:29: temprature: unknown setting. Did you mean temperature\?",
        ),
        (
            {"edge": EDGE | {"backend": "LadeSepcDec"}},
            r"algorithm.yaml:13: edge.backend: .*Did you mean LadeSpecDec\?",
        ),
        ({"edge": EDGE | {"max_tokens": [8, 0]}}, r"algorithm.yaml:\d+: edge.max_tokens: should be greater"),
        ({"edge": EDGE | {"top_p": []}}, "needs a list of values"),
        ({"cloud": CLOUD | {"api_provider": "grok"}}, r"Did you mean groq\?"),
        ({"testenv": {"temprature": 0}}, r"testenv.yaml:\d+: temprature: unknown setting"),
        ({"router": "BERTRouter", "parameters": {"task": "fill-mask"}}, "should be text-classification"),
        ({"router": "cascade", "hard_example_mining_mode": "mining-then-inference"}, "inference-then-mining"),
        ({"router": "MyRouter"}, "unknown router MyRouter"),
        ({"router": "RandomRouter", "parameters": {"treshold": 1}}, r"Did you mean threshold\?"),
        (
            {"router": "RandomRouter", "hard_example_mining_mode": "inference-then-mining"},
            "decides before any inference",
        ),
        ({"test_object": {"algorithms": [{"name": "a", "url": "./gone.yaml"}]}}, "gone.yaml does not exist"),
    ],
)
def test_faults_are_refused_with_their_file_and_line(ianvs, fields, message):
    with pytest.raises(InputError, match=message):
        jobs(ianvs.write(**fields))


def test_a_job_runs_against_a_server_with_ianvs_prompt_and_none_of_its_python(ianvs, workspace, server):
    workspace.job = ianvs.write("CloudOnly")
    run = workspace.run(env={"OPENAI_BASE_URL": server.url})
    prompts = sorted(json.dumps(body["messages"]) for body in server.bodies)
    assert [message["content"] for message in json.loads(prompts[0])] == [
        "You are a helpful assistant.",
        "Pick one.\u2028What is 0 + 1?\nA) x\nB) y\n\n",
    ]
    assert not server.bodies[0].keys() & {"frequency_penalty", "repetition_penalty"}
    assert ianvs.rank("all")[0]["Cloud Prompt Tokens"] == str(run["cloud"]["prompt_tokens"])
    assert not (ianvs.root / "trap-ran").exists()
