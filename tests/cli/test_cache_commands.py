import asyncio
import io
import json

import pytest

from console.cli.main import main
from tests.support.ianvs import CLOUD, EDGE, Ianvs
from tests.support.in_process import run_here
from tests.support.server import reply
from tests.support.workspace import Workspace


@pytest.fixture
def cache(workspace, capsys):
    def command(*arguments, db=workspace.db, code=0, as_json=True):
        assert main(["cache", *map(str, arguments), "--db", str(db), *["--json"] * as_json]) == code
        out, err = capsys.readouterr()
        return err if code else json.loads(out) if as_json else out

    return command


def fill(workspace, *overrides):
    asyncio.run(run_here(workspace, *overrides))


def test_list_and_diff(workspace, server, cache):
    assert cache("list")["configs"] == []
    fill(workspace.write(edge=server.side(max_tokens=32)))
    fill(workspace, "edge.max_tokens=16", "edge.temperature=1")
    newer, older = cache("list")["configs"]
    assert (older["answers"], older["identity"]["max_tokens"], older["imported"]) == (10, 32, False)
    assert f"{newer['id']} " in cache("list", as_json=False)

    nearest, _ = cache("diff", workspace.job, "--set", "edge.max_tokens=64")["comparisons"]
    assert (nearest["fields"], nearest["set"]) == (
        {"max_tokens": {"cached": 32, "yours": 64}},
        ["edge.max_tokens=32"],
    )
    assert "max_tokens: - 32  + 16" in cache("diff", older["id"], newer["id"][:5], as_json=False)
    assert "no cached config has the id ffffffff" in cache("diff", "ffffffff", code=2)


def test_an_ianvs_cache_comes_back_out_as_it_went_in(tmp_path, cache):
    ianvs = Ianvs(tmp_path, 3)
    blocks = [ianvs.block(EDGE | {"use_cache": flag}, gap_s=0.125) for flag in (False, True)] + [
        ianvs.block(CLOUD, gap_s=0.5)
    ]
    ianvs.write_cache(*blocks)
    assert [cache("import", tmp_path / "workspace")["added"] for _ in range(2)] == [9, 0]
    assert [config["imported"] for config in cache("list")["configs"]] == [True, True]
    assert cache("export", tmp_path / "out.json")["answers"] == 9
    assert json.loads((tmp_path / "out.json").read_text()) == blocks
    assert "exists already" in cache("export", tmp_path / "out.json", code=2)
    assert "not an Ianvs cache" in cache("import", tmp_path / "dataset/test_data/metadata.json", code=2)


def test_our_own_answers_survive_ianvs_format_without_passing_for_other_settings(
    workspace, server, cache, tmp_path
):
    fill(workspace.write(edge=server.side(stop="x")))
    cache("export", tmp_path / "out.json")
    workspace.db = tmp_path / "other.db"
    cache("import", tmp_path / "out.json", db=workspace.db)
    assert [workspace.plan(*one).runs[0].sides["edge"].cached for one in ([], ["edge.stop=null"])] == [10, 0]


def test_merging_drops_neither_side_and_serves_the_newer(workspace, serve, cache, tmp_path):
    says = ["old"]
    server = serve(lambda body: reply(says[0]))
    (tmp_path / "laptop").mkdir()
    laptop = Workspace(tmp_path / "laptop").write(edge=server.side())
    laptop.batch()
    says[0] = "new"
    fill(workspace.write(edge=server.side(model="other")))
    fill(workspace.write(edge=server.side(), dataset={"limit": 4}))
    before = laptop.db.read_bytes()
    first, again = cache("merge", laptop.db, laptop.db)["merged"]
    assert (first["added"], first["conflicts"], first["runs"]) == (10, 4, 1)
    assert (again["added"], again["already_held"], again["runs"]) == (0, 10, 0)
    assert (workspace.stored_answers(), laptop.db.read_bytes()) == (24, before)
    merged_run = "SELECT text FROM outcomes JOIN answers ON answers.id = answer_id WHERE outcomes.run_id = 3"
    assert workspace.sql(merged_run) == [("old",)] * 10
    responses = [outcome["response"] for outcome in workspace.outcomes("--set", "dataset.limit=null")]
    assert sorted(responses) == ["new"] * 4 + ["old"] * 6
    assert "cannot be read as a store" in cache("merge", workspace.job, code=2)


def test_exporting_one_config_leaves_the_others_questions_behind(workspace, server, cache, tmp_path):
    fill(workspace.write(edge=server.side()))
    fill(workspace, "edge.model=other", "dataset.limit=2")
    assert (
        cache("export", tmp_path / "part.db", "--config", cache("list")["configs"][0]["id"])["answers"] == 2
    )
    assert cache("export", tmp_path / "whole.db")["answers"] == 12
    workspace.db = tmp_path / "part.db"
    assert workspace.sql("SELECT count(*) FROM questions") == [(2,)]
    assert workspace.plan("edge.model=other").runs[0].sides["edge"].cached == 2


def test_deleting_says_how_much_asks_first_and_keeps_past_figures(workspace, server, cache, monkeypatch):
    run = workspace.write(edge=server.side()).run()
    fill(workspace, "edge.model=other")
    _, doomed = cache("list")["configs"]
    for typed in ("", "n\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert "This deletes 10 answers" in cache("delete", doomed["id"], code=2)
    assert workspace.stored_answers() == 20
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert (cache("delete", doomed["id"])["deleted"], workspace.stored_answers()) == (10, 10)
    ((summary,),) = workspace.sql("SELECT summary FROM runs WHERE id = 1")
    assert json.loads(summary)["accuracy"] == run["accuracy"] == 1
    assert workspace.sql("SELECT count(*) FROM outcomes WHERE run_id = 1") == [(10,)]
