"""A batch run, the gateway and `api.Policy` give a question the same route, and its model the same prompt."""

import json
import re
from dataclasses import replace

import numpy as np
import openai
import pytest

from console import api
from console.config.registry import ROUTERS
from console.datasets.loading import load_dataset
from console.routers.base import RouterInput
from console.routers.learned import load_learned
from console.store.database import Store
from console.store.history import routed_questions
from console.tuning.bulk_scoring import score_all
from console.tuning.fitting import fit
from tests.support.conversations import CALL, WEATHER, after, with_tools
from tests.support.in_process import run_here
from tests.support.routing import fitted_file, question, tiny_classifier, weak
from tests.support.server import chunk, usage

TEMPLATE = "  Work this out.\n{question}\nPut it in \\boxed{}.\n"
SERVED = {
    "edge-only": {},
    "cloud-only": {},
    "random": {},
    "learned": {},
    "learned+answer": {},
    "learned+answer+cost": {},
    "cascade": {"threshold": 0.2},
    "bert": {"threshold": 0.2},
    "resource": {"memory_threshold": 0},
}
ONE_SIDED = ("edge-only", "cloud-only", "resource")


def test_every_router_that_can_be_served_is_covered():
    # The speculative router has no choice to make, and tests/split serves it.
    assert {name.partition("+")[0] for name in SERVED} == ROUTERS.offered.keys() - {"oracle", "speculative"}


EVERY_DAY = (
    "learned",
    "cascade",
)  # One router that reads the question, and one that reads the edge's answer.


def add_costs(file, name):
    """The quantiles lie so far apart that each character of a request or a reply changes its score."""
    if name.endswith("+cost"):
        costs = {"mean_gain": 1, "weights": [0.1, 0.01, 0.01], "quantiles": [0, 4]}
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 3, "costs": costs}))


def router_section(name, folder):
    router = {"name": name.partition("+")[0], **SERVED[name]}
    if name.startswith("learned"):
        router["file"] = fitted_file(folder / "router.json", with_reply="+" in name)
        add_costs(folder / "router.json", name)
    if name == "bert":
        router["model"] = tiny_classifier(folder / "bert")
    return router


def received(*servers):
    """The prompts and keys that each server got since the last call."""
    found = [
        sorted(
            (json.dumps(b["messages"]), h["authorization"]) for b, h in zip(s.bodies, s.headers, strict=True)
        )
        for s in servers
    ]
    for server in servers:
        server.forget()
    return found


@pytest.mark.parametrize("template", [None, TEMPLATE], ids=["plain", "template"])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in EVERY_DAY else [pytest.mark.slow]) for name in SERVED]
)
async def test_the_same_routes_and_the_same_prompts(workspace, serve, monkeypatch, name, template):
    rows = [{"question": question(n), "answer": n + 1} for n in range(12)]
    rows += [{"question": question(n), "choices": ["1", "many"], "answer": "B"} for n in (12, 13, 14)]
    workspace.questions(rows)
    monkeypatch.setenv("EDGE_KEY", "edge-key")
    monkeypatch.setenv("CLOUD_KEY", "cloud-key")
    edge, cloud = serve(weak), serve()
    workspace.write(
        router_section(name, workspace.folder),
        {"template": template},
        edge=edge.side(model="phi4:latest", api_key_env="EDGE_KEY", system_prompt="Be brief."),
        cloud=cloud.side(api_key_env="CLOUD_KEY"),
        serve={"apply_template": bool(template)},
    )
    outcomes = (await run_here(workspace)).outcomes
    measured = [(one.route, pytest.approx(one.score, abs=1e-5), one.answer.text) for one in outcomes]
    measured_prompts = received(edge, cloud)
    assert name in ONE_SIDED or len({one.score for one in outcomes}) > 1

    questions = load_dataset(workspace.specs()[0].job.dataset).questions
    (workspace.folder / "questions.jsonl").unlink()
    # A client may word its message as the run did. With a template, it may also send only the question.
    wordings = [[one.messages for one in questions]]
    if template:
        wordings.append([[{"role": "user", "content": one.text}] for one in questions])

    with api.serve(workspace.job, port=0) as gateway:
        client = openai.OpenAI(base_url=gateway.url, api_key="unused", max_retries=0)
        for chats in wordings:
            replies = [client.chat.completions.create(model="any", messages=chat) for chat in chats]
            served = [
                (r.cloudedge["route"], r.cloudedge["score"], r.choices[0].message.content) for r in replies
            ]
            assert served == measured
            assert received(edge, cloud) == measured_prompts

    policy = api.Policy.load(workspace.job)
    for chats in wordings:
        for chat, outcome in zip(chats, outcomes, strict=True):
            edge_answer = outcome.discarded or outcome.answer
            route = policy.route(chat, edge_reply=api.EdgeReply.of(edge_answer))
            assert (route.side, route.score) == (outcome.route, pytest.approx(outcome.score, abs=1e-5))
            assert json.dumps(route.messages) in dict(measured_prompts[route.side == "cloud"])


def chat_requests():
    """The follow-ups are alike, so only the rest of each conversation tells them apart."""
    around = [after(question(n), system="Be kind." * (n % 2)) for n in range(6)]
    around += [replace(with_tools().conversation, earlier=after(question(n)).earlier) for n in (6, 7)]
    around += [after(question(n), tools=[WEATHER]) for n in (8, 9)]
    return [{"messages": one.messages("yes, do that"), **one.form.fields} for one in around]


def weak_in_a_chat(body):
    """It calls a tool where it may, and a server gives no log-probabilities for that."""
    if body.get("tools") and body["messages"][-1]["role"] == "user":
        return [chunk(tool_calls=[{"index": 0, **CALL}]), chunk(finish="tool_calls"), usage(10, 2)]
    asked = re.search(r"What is \d+ \+ 1", json.dumps(body["messages"]))[0]
    return weak(body | {"messages": [{"content": asked}]})


def fitted_on_chats(file, with_reply):
    """It has learned from the tools and the system prompt too, so a path that drops them scores otherwise."""
    chats = [
        after(question(n), system="Be kind." * (n % 2), tools=[WEATHER] * (n % 5 == 0)) for n in range(60)
    ]
    reply = api.EdgeReply("Answer: 1") if with_reply else None
    inputs = [RouterInput("yes", reply, conversation=one) for one in chats]
    gains = np.array([(n % 3 == 0) + (n % 2) / 4 + (n % 5 == 0) / 2 for n in range(60)])
    file.write_text(fit(inputs, gains, list(map(str, range(60))), {}, False).router.model_dump_json())
    return str(file)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name == "learned+answer" else [pytest.mark.slow])
        for name in SERVED
        if name not in ONE_SIDED
    ],
)
async def test_a_conversation_gets_the_same_score_on_every_path(workspace, serve, name):
    requests, router = chat_requests(), router_section(name, workspace.folder)
    workspace.questions(requests)
    if name.startswith("learned"):
        router["file"] = fitted_on_chats(workspace.folder / "router.json", "+" in name)
        add_costs(workspace.folder / "router.json", name)
    edge, cloud = serve(weak_in_a_chat), serve(weak_in_a_chat)
    workspace.write(
        router, {"grader": "none"}, edge=edge.side(system_prompt="Be brief."), cloud=cloud.side(model="large")
    )
    outcomes = (await run_here(workspace)).outcomes
    measured = [(one.route, pytest.approx(one.score, abs=1e-5), one.reason) for one in outcomes]
    assert len({one.score for one in outcomes[:6]}) > 1
    if name == "cascade" or "+answer" in name:
        assert measured[-2:] == [("edge", None, "score")] * 2

    plan = workspace.plan().runs[0].sides
    assert (plan["cloud"].asked, plan["edge"].to_generate) == (sum(o.route == "cloud" for o in outcomes), 0)

    with api.serve(workspace.job, port=0) as gateway:
        client = openai.OpenAI(base_url=gateway.url, api_key="unused", max_retries=0)
        served = [client.chat.completions.create(model="any", **request).cloudedge for request in requests]
        assert [(one["route"], one["score"], "score") for one in served] == measured

    policy = api.Policy.load(workspace.job)
    replies = [api.EdgeReply.of(one.discarded or one.answer) for one in outcomes]
    routes = [
        policy.route(**request, edge_reply=reply) for request, reply in zip(requests, replies, strict=True)
    ]
    assert [(one.side, one.score, one.reason) for one in routes] == measured

    if "+answer" in name:
        with Store(workspace.db) as store:
            pairs = [one.pair for one in routed_questions(store, 1, with_text=True)]
        assert [pair.reply.calls_tools for pair in pairs] == [False] * 8 + [True] * 2
        inputs = [
            RouterInput(pair.question, pair.reply, conversation=pair.conversation) for pair in pairs[:8]
        ]
        assert list(score_all(load_learned(router["file"]), inputs)) == [one[1] for one in measured[:8]]
