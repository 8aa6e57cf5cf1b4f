"""The rules give the same routes and reasons in a run, in the gateway and in `api.Policy`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from console import api
from console.conversation import text_of
from tests.support.conversations import WEATHER
from tests.support.gateway import Gateway
from tests.support.in_process import run_here
from tests.support.rules import BY_WORDS, EMAIL, chat, edge_model, requests_of, sides
from tests.support.server import Refusal
from tests.support.workspace import wait_for

RULES = {"private": True, "sticky": True}
CONVERSATIONS = [
    {"easy 1": "edge score", "hard": "cloud score", "easy": "cloud session", "result": "cloud session"},
    {"easy 2": "edge score", "result, hard": "edge session", "hard": "cloud score"},
    {"hard 3": "cloud score", f"I am {EMAIL}": "edge private", "hard": "edge private"},
    {"easy 4": "edge score", f"result {EMAIL}": "edge private"},
    {"edge long 5": "cloud too-long", "easy": "cloud session"},
    {"edge beyond 6": "cloud capability", "easy": "cloud session"},
    {"easy 7": "edge score", "result, edge long": "cloud too-long", "result": "cloud session"},
]
REQUESTS = [
    {"messages": messages, "tools": [WEATHER]} for turns in CONVERSATIONS for messages in requests_of(*turns)
]
EXPECTED = [route for turns in CONVERSATIONS for route in turns.values()]


def told(headers):
    return f"{headers['x-cloudedge-route']} {headers['x-cloudedge-reason']}"


def route_of(gateway, messages, session=None, **fields):
    headers = {"x-cloudedge-session": session} if session else {}
    return told(gateway.ask(messages, extra_headers=headers, **fields)[0])


async def test_a_run_follows_the_rules_and_its_plan_foresees_them(workspace, serve):
    _, cloud, sections = sides(serve)
    workspace.questions(REQUESTS)
    workspace.write(BY_WORDS, {"grader": "none"}, rules=RULES, **sections)
    assert "private: 3 of 19 questions (email: 3)" in " ".join(workspace.plan().warnings)
    ran = await run_here(workspace)
    assert [f"{one.route} {one.reason}" for one in ran.outcomes] == EXPECTED
    assert ran.summary.reasons == {"score": 7, "session": 6, "private": 3, "too-long": 2, "capability": 1}
    assert len(cloud.bodies) == sum(route.startswith("cloud") for route in EXPECTED)
    assert not any(one.discarded or one.edge_first for one in ran.outcomes if one.reason == "session")


@pytest.mark.parametrize(
    "router", [BY_WORDS, {"name": "random", "threshold": 0.7}], ids=["cascade", "random"]
)
async def test_once_its_answers_are_cached_the_plan_knows_every_route(workspace, serve, router):
    edge, cloud, sections = sides(serve)
    talks = [(f"easy {n}", "result", "hard" if n % 2 else "easy", f"more {n}") for n in range(10)]
    workspace.questions({"messages": messages} for turns in talks for messages in requests_of(*turns))
    workspace.write(router, {"grader": "none"}, rules=RULES, **sections)
    before = workspace.plan().runs[0].sides
    assert (await run_here(workspace)).summary.reasons["session"] > 10
    after = workspace.plan().runs[0].sides
    for name, server in (("edge", edge), ("cloud", cloud)):
        assert before[name].to_generate >= after[name].cached == len(server.bodies) > 0
        assert (after[name].to_generate, after[name].at_most) == (0, False)


def test_the_gateway_follows_them(workspace, serve):
    gateway = Gateway(workspace.write(BY_WORDS, rules=RULES, **sides(serve)[2]))
    assert [route_of(gateway, **request) for request in REQUESTS] == EXPECTED

    # With a name, a conversation needs no history.
    turns = ["hard", "easy", EMAIL, "hard"]
    routes = ["cloud score", "cloud session", "edge private", "edge private"]
    assert [route_of(gateway, text, "named") for text in turns] == routes
    assert route_of(gateway, "hard", "another") == "cloud score"

    # The side that stood in finishes its tool loop, and the conversation then goes back.
    turns = requests_of("hard 8", "cloud down", "result", "easy")
    routes = ["cloud score", "edge fallback", "edge session", "cloud session"]
    assert [route_of(gateway, messages) for messages in turns] == routes


def test_a_turn_that_ends_late_does_not_bring_its_conversation_down_again(workspace, serve):
    edge, _, sections = sides(serve)
    moved = threading.Event()

    def slow_with_titles(body):
        if "title" in text_of(body["messages"][-1]):
            moved.wait(60)
        return edge_model(body)

    edge.respond = slow_with_titles
    gateway = Gateway(workspace.write(BY_WORDS, rules=RULES, **sections))
    with ThreadPoolExecutor() as pool:
        late = pool.submit(route_of, gateway, "Give this chat a title.", "s")
        wait_for(lambda: edge.bodies)
        assert route_of(gateway, "hard", "s") == "cloud score"
        moved.set()
        assert late.result() == "edge score"
    assert route_of(gateway, "easy", "s") == "cloud session"


def test_a_program_that_routes_for_itself_follows_them(workspace, serve):
    policy = api.Policy.load(workspace.write(BY_WORDS, rules=RULES, **sides(serve)[2]).job)

    def route(request):
        said = text_of(request["messages"][-1])
        reply = api.EdgeReply("Yes.", logprobs=[-3.0 if "hard" in said else -0.01])
        found = policy.route(
            **request, edge_reply=reply, too_long="long" in said, unsupported="beyond" in said
        )
        return f"{found.side} {found.reason}"

    assert list(map(route, REQUESTS)) == EXPECTED
    assert policy.route(chat("hard"), private=True, session="s").reason == "private"
    with pytest.raises(api.InputError, match=r"too long for the edge\. This request is private"):
        policy.route(chat("anything"), too_long=True, session="s")


def test_without_the_rules_each_turn_is_routed_by_itself(workspace, serve):
    gateway = Gateway(workspace.write(BY_WORDS, **sides(serve)[2]))
    turns = requests_of("hard", "easy", f"hard {EMAIL}")
    assert [route_of(gateway, one, "s") for one in turns] == ["cloud score", "edge score", "cloud score"]


@pytest.mark.parametrize("limit", [{"max_sessions": 2}, {"session_idle_s": 0.01}], ids=str)
def test_the_table_of_sessions_has_the_limits_that_were_set(workspace, serve, limit):
    policy = api.Policy.load(workspace.write("random", rules=RULES, serve=limit, **sides(serve)[2]).job)
    for name in "abc":
        policy.route(chat(EMAIL), session=name)
    time.sleep(0.02)
    assert policy.route(chat("hello"), session="a").reason == "score"


IMAGE = [
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]}
]


@pytest.mark.parametrize(
    ("status", "words", "request_"),
    [
        (400, "small does not support tools", {"messages": "Hi", "tools": [WEATHER]}),
        (500, "image input is not supported - hint: provide the mmproj", {"messages": IMAGE}),
        (400, "small is not a multimodal model", {"messages": IMAGE}),
        (400, "Unsupported parameter: logit_bias", {"messages": "Hi", "logit_bias": {"1": 1}}),
    ],
)
def test_what_the_edges_server_lacks_goes_to_the_cloud(workspace, serve, status, words, request_):
    edge, _, sections = sides(serve)
    edge.respond = lambda body: Refusal(status, {"message": words})
    gateway = Gateway(workspace.write({"name": "random", "threshold": 1}, **sections))
    assert route_of(gateway, **request_) == "cloud capability"
    assert gateway.status()["sides"]["edge"]["down"] is None


@pytest.mark.parametrize("allowed", [True, False])
def test_what_a_local_model_lacks_goes_to_the_cloud_only_if_text_may(workspace, serve, tiny_llama, allowed):
    _, cloud, sections = sides(serve)
    sections["edge"] = {"backend": "huggingface", "model": tiny_llama}
    gateway = Gateway(workspace.write("edge-only", serve={"cloud_fallback": allowed}, **sections))
    for request in ({"messages": "Hi", "tools": [WEATHER]}, {"messages": IMAGE, "stream": True}):
        if allowed:
            assert route_of(gateway, **request) == "cloud capability"
        else:
            with pytest.raises(openai.BadRequestError) as refused:
                route_of(gateway, **request)
            assert refused.value.code == "unsupported_parameter"
    assert len(cloud.bodies) == 2 * allowed


async def test_a_run_in_which_every_question_needs_tools_goes_on_in_the_cloud(workspace, serve, tiny_llama):
    sections = sides(serve)[2] | {"edge": {"backend": "huggingface", "model": tiny_llama}}
    workspace.questions({"messages": chat(f"Hi {n}"), "tools": [WEATHER]} for n in range(25))
    sections["cloud"]["price"] = {"input": 1, "output": 1}
    workspace.write({"name": "random", "threshold": 1}, {"grader": "none"}, **sections)
    assert workspace.plan().max_cloud_cost_usd > 0
    assert (await run_here(workspace)).summary.reasons == {"capability": 25}


def test_after_a_reload_a_conversation_stays_private_and_leaves_a_side_that_is_no_longer_used(
    workspace, serve
):
    _, _, sections = sides(serve)
    with api.serve(workspace.write(BY_WORDS, rules=RULES, **sections).job, port=0) as gateway:
        client = openai.OpenAI(base_url=gateway.url, api_key="unused", max_retries=0)

        def route(text, session):
            headers = {"x-cloudedge-session": session}
            told = client.chat.completions.create(
                model="any", messages=chat(text), extra_headers=headers
            ).cloudedge
            return told["route"], told["reason"]

        assert (route("hard", "up"), route(EMAIL, "mine")) == (("cloud", "score"), ("edge", "private"))
        workspace.write(
            "edge-only", rules=RULES, serve={"record": "record.jsonl", "shadow": 0.01}, **sections
        )
        gateway.reload()
        assert (route("easy", "up"), route("hard", "mine")) == (("edge", "score"), ("edge", "private"))
