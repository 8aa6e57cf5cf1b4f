import json
import re
import shlex
import signal

import pytest
import torch

from console.cli.main import main
from tests.support.heads import tiny_target, write_head


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    return tiny_target(tmp_path_factory.mktemp("target"))


def local(target, **fields):
    return {"backend": "huggingface", "model": target, "max_tokens": 16, "repetition_penalty": 0.3} | fields


@pytest.mark.slow
def test_from_the_refusal_to_a_head_that_is_measured_and_used(workspace, target):
    workspace.sums(20)
    workspace.write(edge=local(target, backend="EagleSpecDec", repetition_penalty=1))
    refusal = workspace.batch(code=2).stderr
    _, name, _, *options = shlex.split(re.search(r"cloudedge-console train-draft .*", refusal)[0])
    report = json.loads(workspace.command(name, *options, "--json").stdout)
    assert report["replies"] == {"generated": 20, "cached": 0, "trained_on": 18, "held_out": 2}
    assert report["held_out"]["acceptance"][0] > 0.2

    found = json.loads(workspace.command("speed", "--draft", "eagle-head", "--json").stdout)
    assert [one["name"] for one in found["methods"]] == [
        "none",
        "ngram",
        "lookahead",
        "eagle",
        "eagle + lookup",
    ]
    assert {one["identical"] for one in found["methods"]} == {found["questions"]} == {2}
    assert "18 questions that a head was trained on will not be asked." in found["warnings"]
    assert (found["use"], set(found["not_tried"])) == (None, {"draft_model", "medusa"})

    edge = workspace.run("--set", "edge.speculation={draft_model: eagle-head, num_tokens: 4}")["edge"]
    assert (edge["in_effect"]["speculation"], edge["speculation"]["method"]) == ("eagle3", "eagle")
    assert edge["speculation"]["tokens_per_pass"] > 1.5


@pytest.mark.slow
def test_stopping_writes_the_head_so_far_and_the_replies_are_reused(workspace, target):
    workspace.sums(300)
    workspace.write(edge=local(target))
    process = workspace.start("-o", "head", "--method", "eagle", name="train-draft")
    next(line for line in process.stderr if "little to learn from" in line)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate()
    assert (process.returncode, "speculation: {method: eagle" in out) == (130, True)
    assert json.loads((workspace.folder / "head" / "training.json").read_text())["epochs"] < 20

    assert "holds the eagle head" in workspace.command("train-draft", "-o", "head", code=2).stderr
    again = workspace.command("train-draft", "-o", "other", "--set", "dataset.limit=8", "--json")
    assert (json.loads(again.stdout)["replies"]["cached"], workspace.stored_answers()) == (8, 300)


@pytest.mark.slow
def test_speed_never_reads_the_cache_and_a_broken_draft_costs_no_other_method(workspace, target):
    workspace.write(edge=local(target, max_tokens=6, concurrency=2))
    workspace.batch()
    write_head(workspace.folder / "broken", {"hidden_size": 8}, {"fc.weight": torch.ones(1)})
    finished = workspace.command("speed", "--draft", "broken", code=1)
    assert re.search(r"ngram +[\d,.]+ +[\d.]+x \[[\d.]+, [\d.]+\] .* 10/10", finished.stdout)
    assert "under edge:\n  backend: huggingface\n  speculation: {method: " in finished.stdout
    assert "error: eagle: " in finished.stderr
    assert workspace.stored_answers() == 10 + 3 * 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["speed", "--side", "cloud"], "cloud is behind api"),
        (["speed", "--draft", "./nowhere"], "is not a folder"),
        (["train-draft", "-o", "."], "holds files that train-draft did not write"),
        (["train-draft", "-o", "job.yaml/head"], "cannot be written"),
    ],
)
def test_bad_input_starts_nothing(workspace, server, target, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(workspace.write(edge=local(target), cloud=server.side()).folder)
    assert main([*arguments, "job.yaml", "--db", str(workspace.db)]) == 2
    assert message in capsys.readouterr().err
    assert not workspace.db.exists()
