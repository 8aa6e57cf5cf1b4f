"""What an operator sees of prompts and grades, before a run and after it."""

import json

from console.cli.main import main
from tests.support.server import reply

REVIEWS = {"Superb.": "good", "Fine.": "good", "Lovely.": "good", "Awful.": "bad", "Dull.": "bad"}
SAID = {"Superb.": "Good", "Fine.": "It is bad.", "Lovely.": "good or bad", "Awful.": "bad", "Dull.": "BAD!"}


def output(workspace, capsys, *arguments):
    assert main([*map(str, arguments), "--db", str(workspace.db)]) == 0
    return capsys.readouterr().out


def test_the_plan_shows_the_first_question_exactly_as_each_side_then_gets_it(workspace, serve, capsys):
    edge, cloud = serve(lambda body: reply("no")), serve(lambda body: reply("no"))
    rows = [{"passage": "The [b]mill[/b] shut.", "question": "Is it open?", "answer": False}]
    workspace.questions([*rows, {"question": "How many?", "answer": 3}])
    workspace.write("oracle", edge=edge.side(system_prompt="Be brief."), cloud=cloud.side())
    assert output(workspace, capsys, "--batch", workspace.job, "--dry-run").endswith(
        "The first question, exactly as it will be sent:\n"
        "  system, to the edge only:\n    Be brief.\n"
        "  user:\n    The [b]mill[/b] shut.\n    \n    Is it open?\n"
        "Gold answer: false\nGrader: label, which wants exactly one of no, yes\n"
        "The dataset's graders: label for 1, number for 1.\n"
    )
    (plan,) = json.loads(output(workspace, capsys, "--batch", workspace.job, "--dry-run", "--json"))["plan"]
    assert (plan["first_question"]["gold"], plan["first_question"]["grader"]) == ("false", "label")
    assert edge.bodies == cloud.bodies == []
    workspace.batch()
    for side, server in (("edge", edge), ("cloud", cloud)):
        assert plan["first_question"]["messages"][side] in [body["messages"] for body in server.bodies]


def test_labels_are_reported_and_a_reply_without_one_is_shown(workspace, serve, capsys):
    workspace.questions({"text": text, "label": label} for text, label in REVIEWS.items())
    workspace.write(edge=serve(lambda body: reply(SAID[body["messages"][0]["content"]])).side())
    result = workspace.results()
    (run,) = result["runs"]
    figures = {name: (one["precision"], one["recall"]) for name, one in run["labels"].items()}
    assert figures == {"bad": (2 / 3, 1), "good": (1, 1 / 3)}
    assert run["confusions"] == [{"gold": "good", "predicted": "bad", "count": 1}]
    (warning,) = result["warnings"]
    assert warning.startswith("1 of 5 replies (20%) are unparsed")
    assert warning.endswith('To question 3, whose gold answer is good, the edge replied: "good or bad"')
    page = workspace.folder / "page.html"
    shown = output(workspace, capsys, "report", "--html", page)
    for text in (shown, page.read_text()):
        assert "Labels in run 1" in text and "It most often mistook good for bad (1)." in text


def test_answers_that_were_cached_without_their_context_are_explained_and_can_be_had_back(workspace, serve):
    workspace.questions(
        {"passage": f"Mill {n} shut.", "question": f"Is {n} open?", "answer": "no"} for n in range(3)
    )
    workspace.write(edge=serve(lambda body: reply("no")).side())
    workspace.batch("--set", "dataset.columns.context=[]")
    (warning,) = workspace.plan().warnings
    assert warning.startswith("3 cached edge answers will not be used, because their prompts lacked")
    assert warning.endswith("--set 'dataset.columns.context=[]'")
    assert workspace.plan("dataset.columns.context=[]").runs[0].sides["edge"].cached == 3
    workspace.batch()
    assert workspace.plan().warnings == []


def test_a_system_prompt_that_a_chat_overrules_is_pointed_out(workspace, server):
    messages = [{"role": "system", "content": "Mine."}, {"role": "user", "content": "Hi"}]
    workspace.questions([{"messages": messages, "answer": "Hello"}])
    (warning,) = workspace.write(edge=server.side(system_prompt="Other.")).plan().warnings
    assert warning.startswith("edge.system_prompt is not sent with 1 chat")
