"""From a request log to a policy, through the real commands."""

import csv
import json

import pytest
import yaml

from console import api
from console.analysis.leaderboard import notes_on
from tests.support.judging import fair, logged, says
from tests.support.server import asked_number, reply

HARD = " Prove it with great rigour."


def traffic(number):
    """Every other request is hard, and says so."""
    return logged(
        number, messages=[{"role": "user", "content": f"What is {number} + 1?" + HARD * (number % 2)}]
    )


@pytest.fixture
def lab(workspace, serve):
    def edge(body):
        return reply(f"I say {asked_number(body) + 1 + 2 * (asked_number(body) % 2)}.")

    workspace.cloud, workspace.judge = serve(), serve(fair)
    workspace.questions(map(traffic, range(100)))
    return workspace.write(
        dataset={"grader": "judge"},
        edge=serve(edge).side(model="small"),
        cloud=workspace.cloud.side(model="large", price={"input": 1, "output": 10}),
        judge=workspace.judge.side(model="referee"),
    )


def test_a_log_is_tuned_without_the_cloud_and_every_figure_is_labelled(lab):
    # A few verdicts that cannot be read are left out, and are not taken for failures.
    lab.judge.respond = lambda body: reply("Hm.") if asked_number(body) < 6 else fair(body)
    tuned = api.tune(lab.job, db=lab.db, output=lab.folder / "policy").to_dict()
    assert (tuned["verdict"], tuned["accuracy_basis"], tuned["judge"]["unreadable"]) == ("route", "judge", 6)
    assert "model-judged" in tuned["sentence"] and "no grade could be read: 6 questions" in tuned["sentence"]
    # Each recorded reply had 1,000 tokens in and 100 out, and took two seconds.
    assert (tuned["cloud"]["cost_per_1000_usd"], tuned["cloud"]["latency_s"]) == pytest.approx((2, 2))
    assert tuned["policy"]["accuracy"] == 1 and 0.3 < tuned["policy"]["cloud_share"] < 0.7

    lab.job = lab.folder / "policy" / "policy.yaml"
    assert yaml.safe_load(lab.job.read_text())["judge"]["model"] == "referee"
    assert api.Policy.load(lab.job).route(traffic(101)["messages"]).side == "cloud"
    shown = lab.batch("--outcomes", "outcomes.jsonl").stdout
    assert "model-judged [95%]" in shown and "accuracy" not in shown.lower()
    sent = json.loads((lab.folder / "outcomes.jsonl").read_text().splitlines()[7])
    assert (sent["route"], sent["gold"], sent["response"]) == ("cloud", None, "It is 8, as you can check.")
    assert (sent["reference"], sent["from_log"], sent["model_judged"]) == (sent["response"], True, True)
    assert (sent["prompt_tokens"], sent["completion_tokens"], sent["ttft_s"]) == (1000, 100, None)
    assert sent["latency_s"] >= 2 and sent["cost_usd"] == pytest.approx(0.002)
    assert lab.cloud.bodies == []

    files = {kind: lab.folder / f"report.{kind}" for kind in ("csv", "html")}
    api.report(db=lab.db, **files)
    assert all("model-judged" in file.read_text() for file in files.values())


def test_an_unreliable_judge_gives_no_policy(lab):
    lab.judge.respond = says("[[A]]")
    tuned = json.loads(lab.command("tune", "--json", "-o", "policy", "--set", "dataset.limit=9").stdout)
    assert (tuned["verdict"], tuned["policy"], tuned["judge"]["flipped"]) == ("judge-unreliable", None, 9)
    assert any("the judge is unreliable" in warning for warning in tuned["warnings"])
    assert not (lab.folder / "policy" / "policy.yaml").exists()
    files = {kind: lab.folder / f"report.{kind}" for kind in ("csv", "html")}
    api.report(db=lab.db, **files)
    assert "100.0% unreliable" in lab.batch("--set", "dataset.limit=9").stdout.partition("Leaderboard")[2]
    assert "done, judge unreliable" in files["html"].read_text()
    assert next(csv.DictReader(files["csv"].read_text().splitlines()))["judge_unreliable"] == "True"


def test_a_judge_that_the_operator_found_poor_is_called_so_in_later_runs_and_reports(lab):
    lab.judge.respond = says("[[tie]]")
    few = {"dataset.limit": 40}
    api.run(lab.job, overrides=few, db=lab.db)
    sheet = lab.folder / "verdicts.csv"
    sheet.write_text(
        "id,better\n" + "".join(f"{id_},reference\n" for (id_,) in lab.sql("SELECT id FROM outcomes"))
    )
    api.check_judge(db=lab.db, verdicts=sheet)
    warnings = " ".join(api.run(lab.job, overrides=few, db=lab.db).warnings)
    assert "The judge is poor" in warnings and "called 40 of 40 pairs a tie" in warnings
    assert "Run 2, by your own verdicts: The judge is poor" in " ".join(notes_on(api.report(db=lab.db).runs))
