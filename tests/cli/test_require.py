"""`--require` as a gate: its exit codes, and what it prints."""

import json

import pytest

from console.cli.arguments import parse_arguments
from console.cli.main import main
from tests.support.server import Refusal, adds_one, asked_number, reply


def test_every_run_of_a_sweep_has_to_meet_every_requirement(workspace, serve):
    edge = serve(lambda body: adds_one(body) if asked_number(body) < 7 else reply("0"))
    workspace.write(
        edge=edge.side(), cloud=serve().side(), sweep={"router.name": ["edge-only", "cloud-only"]}
    )
    missed = workspace.batch("--require", "accuracy>=0.8", "--require", "counts.error==0", "--json", code=3)
    assert missed.stderr.splitlines()[-2:] == [
        "NOT MET: run 1 (edge-only): accuracy is 0.7, and must be >= 0.8.",
        "Requirements NOT MET: 1 of 4 checks failed.",
    ]
    first, *others = json.loads(missed.stdout)["checks"]
    assert first == {
        "run": 1,
        "figure": "accuracy",
        "operator": ">=",
        "bound": 0.8,
        "value": 0.7,
        "met": False,
    }
    assert [(one["run"], one["met"]) for one in others] == [(1, True), (2, True), (2, True)]
    assert "Requirements met: 2 checks passed." in workspace.batch("--require", "accuracy>=0.7").stderr


def test_errors_are_exit_1_whatever_the_checks_say(workspace, serve):
    workspace.write(
        edge=serve(lambda body: Refusal(400) if asked_number(body) == 9 else adds_one(body)).side()
    )
    assert "NOT MET" in workspace.batch("--require", "counts.error==0", code=1).stderr


def test_a_dry_run_and_the_console_check_the_names(workspace, server, capsys):
    def run(*flags):
        return main([str(workspace.job), "--db", str(workspace.db), *flags]), "".join(capsys.readouterr())

    workspace.write(edge=server.side())
    code, printed = run("--dry-run", "--require", "subjects.odd.accuracy >= 1")
    assert code == 0 and "Every run must meet: subjects.odd.accuracy>=1." in printed
    for flags in (["--dry-run"], ["--batch"], []):
        code, printed = run(*flags, "--require", "acuracy>=0.8")
        assert code == 2 and "The nearest is accuracy." in printed
    assert not server.bodies


@pytest.mark.parametrize("line", ["--save x.yaml --require a>1", "--require a>1 tune", "cache --require a>1"])
def test_a_command_that_would_not_check_it_refuses_it(line):
    with pytest.raises(SystemExit, match="2"):
        parse_arguments(line.split())
