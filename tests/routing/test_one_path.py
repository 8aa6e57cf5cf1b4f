"""A batch run, the gateway and `api.Policy` give a question the same route, and its model the same prompt."""

import json

import openai
import pytest

from console import api
from console.config.registry import ROUTERS
from console.datasets.loading import load_dataset
from tests.support.in_process import run_here
from tests.support.routing import fitted_file, question, tiny_classifier, weak

TEMPLATE = "  Work this out.\n{question}\nPut it in \\boxed{}.\n"
SERVED = {
    "edge-only": {},
    "cloud-only": {},
    "random": {},
    "learned": {},
    "learned+answer": {},
    "cascade": {"threshold": 0.2},
    "bert": {"threshold": 0.2},
    "resource": {"memory_threshold": 0},
}
ONE_SIDED = ("edge-only", "cloud-only", "resource")


def test_every_router_that_can_be_served_is_covered():
    assert {name.partition("+")[0] for name in SERVED} == ROUTERS.offered.keys() - {"oracle"}


EVERY_DAY = (
    "learned",
    "cascade",
)  # One router that reads the question, and one that reads the edge's answer.


def router_section(name, folder):
    router = {"name": name.partition("+")[0], **SERVED[name]}
    if name.startswith("learned"):
        router["file"] = fitted_file(folder / "router.json", with_reply="+" in name)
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
