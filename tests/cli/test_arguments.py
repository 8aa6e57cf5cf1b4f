from pathlib import Path

import pytest

from console.cli.arguments import parse_arguments


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {"command": "screen", "job": None}),
        ("job.yaml --batch", {"command": "batch", "job": Path("job.yaml")}),
        ("--db tune job.yaml", {"command": "screen", "job": Path("job.yaml")}),
        (
            "--json --set a=b tune job.yaml --set c=d",
            {"command": "tune", "json": True, "overrides": ["a=b", "c=d"]},
        ),
        ("--cache-only tune", {"command": "tune", "cache_mode": "only", "job": None}),
        ("cache job.yaml", {"command": "cache", "action": None, "job": Path("job.yaml")}),
        ("--db x.db cache --config abcd export out.db", {"action": "export", "configs": ["abcd"]}),
        ("--yes cache delete abcd", {"action": "delete", "yes": True}),
    ],
)
def test_a_bare_job_and_flags_before_the_command(line, expected):
    assert expected.items() <= vars(parse_arguments(line.split())).items()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tnue", "Did you mean tune?"),
        ("tnue job.yaml", "Did you mean tune?"),
        ("cache exprot out.db", "Did you mean export?"),
        ("doctor --batch", "cloudedge-console doctor: error: unrecognized arguments: --batch"),
    ],
)
def test_a_mistake_is_named(capsys, line, message):
    with pytest.raises(SystemExit, match="2"):
        parse_arguments(line.split())
    assert message in capsys.readouterr().err
