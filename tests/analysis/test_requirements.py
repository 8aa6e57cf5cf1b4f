"""Which figures can be required, and what meets a requirement."""

import json

import pytest

from console import api
from console.analysis.figures import Figures
from console.analysis.requirements import Check
from console.views.requirements import check_lines
from tests.support.server import Refusal, adds_one, asked_number, reply


def numbers(data, prefix=""):
    """Each number and each true-or-false in plain data, by its dotted name."""
    if isinstance(data, dict | list):
        for key, inner in data.items() if isinstance(data, dict) else enumerate(data):
            yield from numbers(inner, f"{prefix}{key}.")
    elif isinstance(data, int | float):
        yield prefix[:-1], data


def test_every_number_in_a_runs_json_is_a_figure_with_that_value(workspace, serve):
    subjects, labels = ["v1.2", "a, b>c"], ["ham", "spam"]
    workspace.questions(
        {"question": f"Mail {n}", "answer": labels[n % 2], "subject": subjects[n // 5]} for n in range(10)
    )
    server = serve(lambda body: reply("spam"))
    workspace.write("random", edge=server.side(), cloud=server.side(model="large"))
    require = ["labels.spam.recall==1", "subjects.v1.2.questions==5", "subjects.a, b>c.accuracy > 0.5"]
    result = api.run(workspace.job, db=workspace.db, require=require)
    assert [check.met for check in result.checks] == [True, True, True]
    (run,) = result.runs
    printed = json.loads(json.dumps(run.to_dict() | {"id": None, "job": None}))
    figures, found = Figures({"subjects": subjects, "labels": labels}), dict(numbers(printed))
    assert {"edge.ttft_s.p95", "counts.error", "accuracy_ci.0", "confusions.0.count"} <= found.keys()
    assert {name: figures.value(name, run) for name in found} == found


def test_an_unknown_figure_meets_nothing_and_a_reason_that_never_came_up_is_zero(workspace, server):
    workspace.write(edge=server.side())
    require = [
        "cloud.ttft_s.p95<9",
        "judge.flipped!=1",
        "reasons.fallback==0",
        "edge.tokens_estimated==false",
    ]
    result = api.run(workspace.job, db=workspace.db, require=require)
    assert [(one.value, one.met) for one in result.checks] == [
        (None, False),
        (None, False),
        (0, True),
        (False, True),
    ]
    assert (result.worked, result.ok, result.unmet) == (True, False, result.checks[:2])
    assert "cloud.ttft_s.p95 is not known, and must be < 9." in check_lines(result.state, met=False)[0]


def test_a_value_is_not_rounded_onto_the_bound_that_it_missed(workspace, serve):
    workspace.sums(3)
    workspace.write(edge=serve(lambda body: adds_one(body) if asked_number(body) else reply("9")).side())
    result = api.run(workspace.job, db=workspace.db, require="accuracy>=0.6667")
    assert result.checks == [Check(1, "accuracy", ">=", 0.6667, 2 / 3, False)]
    assert "accuracy is 0.66666" in check_lines(result.state, met=False)[0]


def test_a_run_that_failed_meets_nothing(workspace, serve):
    workspace.write(edge=serve(lambda body: Refusal(401)).side())
    result = api.run(workspace.job, db=workspace.db, require="counts.wrong==0")
    assert (result.worked, result.checks[0].value, result.checks[0].met) == (False, 0, False)
    assert "did not finish" in check_lines(result.state, met=False)[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("acuracy>=0.8", "The nearest is accuracy."),
        ("edge.ttft.p95<1", "The nearest is edge.ttft_s.p95."),
        ("edge.ttft_s<1", "The nearest is edge.ttft_s.mean."),
        ("accuracy_ci.2>0", "no figure accuracy_ci.2"),
        ("counts.errors==0", "The nearest is counts.error."),
        ("subjects.od.accuracy>0", "The nearest is subjects.odd.accuracy. The subjects of"),
        ("labels.spam.recall>0", "have no labels"),
        ("accuracy", "it needs those quotes"),
        ("", "an empty requirement"),
        ("accuracy=>0.8", "one of >= <= == != > <"),
        ("accuracy=0.8", "one of >= <= == != > <"),
        ("accuracy>=", "one of >= <= == != > <"),
        ("accuracy>=0.5,edge_ratio>0", "give each its own --require"),
        ("accuracy>=80%", "Shares are 0 to 1"),
        ("accuracy!=nan", "a plain number"),
        ("accuracy==true", "accuracy is a number"),
        ("judge.unreliable<1", "write it as judge.unreliable==false"),
    ],
)
def test_a_bad_requirement_is_refused_before_anything_runs(workspace, server, text, message):
    workspace.write(edge=server.side())
    for command in (api.plan, api.run):
        with pytest.raises(api.InputError) as refusal:
            command(workspace.job, db=workspace.db, require=["accuracy>0", text])
        assert message in str(refusal.value)
    assert not server.bodies


def test_a_subject_has_to_be_in_every_run_of_the_sweep(workspace, server):
    workspace.write(edge=server.side(), sweep={"dataset.subjects": [["odd"], ["even"]]})
    with pytest.raises(api.InputError, match=r"no figure subjects\.odd\.accuracy.*asked: even\."):
        api.plan(workspace.job, db=workspace.db, require="subjects.odd.accuracy>0")


def test_a_label_that_only_the_cloud_can_give_may_hold_a_dot(workspace, server):
    workspace.questions({"question": f"Which version is {n}?"} for n in range(4))
    dataset = {"grader": "label", "reference": "cloud"}
    workspace.write(dataset=dataset, edge=server.side(), cloud=server.side(model="large"))
    require = ["labels.v1.2.recall>0.5", "labels.v1.2.recall_ci.0>0.5"]
    assert len(api.plan(workspace.job, db=workspace.db, require=require).requirements) == 2
    with pytest.raises(api.InputError, match=r"The nearest is labels\.v1\.2\.recall\."):
        api.plan(workspace.job, db=workspace.db, require="labels.v1.2.recal>0.5")


def test_a_share_with_a_bound_in_percent_is_warned_of(workspace, server):
    require = ["edge_ratio<=30", "subjects.odd.accuracy_ci.0>=80", "accuracy<=1", "latency_s.p95<30"]
    plan = api.plan(workspace.write(edge=server.side()).job, db=workspace.db, require=require)
    assert plan.warnings == [
        "edge_ratio is a share from 0 to 1, so edge_ratio<=30 tests nothing. For 30%, write 0.3.",
        "subjects.odd.accuracy_ci.0 is a share from 0 to 1, so subjects.odd.accuracy_ci.0>=80 tests nothing. "
        "For 80%, write 0.8.",
    ]
