import gc
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai.types.chat import ChatCompletionMessage

from console import api
from tests.support.routing import fitted_file, question
from tests.support.workspace import ROOT, wait_for

CHAT = [{"role": "user", "content": question(4)}]


@pytest.fixture
def load(workspace):
    """A policy with only a router, as `tune --table` writes it."""

    def from_router(section):
        workspace.job.write_text(f"router: {section}")
        return api.Policy.load(workspace.job)

    return from_router


async def test_it_needs_no_sides_and_routes_alike_in_a_loop_and_in_threads(load, workspace):
    file = fitted_file(workspace.folder / "router.json", hard=lambda n: n % 3 == 0)
    policy = load({"name": "learned", "file": file})
    chats = [[{"role": "user", "content": question(n)}] for n in range(40)]
    routes = [policy.route(chat) for chat in chats]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(policy.route, chats)) == routes
    assert {(route.side, route.reason) for route in routes} == {("edge", "score"), ("cloud", "score")}
    assert policy.warnings == []


def test_a_router_that_reads_the_edges_answer_says_what_it_needs(load, workspace):
    cascade = load({"name": "cascade"})
    with pytest.raises(api.InputError, match="pass edge_reply"):
        cascade.route(CHAT)
    with pytest.raises(api.InputError, match="logprobs="):
        cascade.route(CHAT, edge_reply="5")
    assert [cascade.route(CHAT, api.EdgeReply("5", logprobs=[p])).side for p in (-0.1, -3)] == [
        "edge",
        "cloud",
    ]
    learned = load(
        {"name": "learned", "file": fitted_file(workspace.folder / "router.json", with_reply=True)}
    )
    assert learned.reads_edge_reply and 0 <= learned.route(CHAT, edge_reply="It is 5.").score <= 1


@pytest.mark.parametrize(("name", "message"), [("oracle", "cannot be served"), ("learned", "fitted first")])
def test_what_cannot_route_is_refused(load, name, message):
    with pytest.raises(api.InputError, match=message):
        load({"name": name})


@pytest.mark.parametrize(
    "messages",
    [
        [],
        "Hi",
        [{"content": "Hi"}],
        [{"role": "user", "content": 1}],
        CHAT[0],
        None,
        [{"role": "User", "content": "Hi"}],
        [{"role": "user", "text": "Hi"}],
    ],
)
def test_what_is_no_chat_is_refused(load, messages):
    with pytest.raises(api.InputError, match="messages should be a list"):
        load({"name": "random"}).route(messages)


@pytest.mark.parametrize("logprobs", [[float("nan")], [{"logprob": -1}], "-1"])
def test_log_probabilities_that_are_no_numbers_are_refused(load, logprobs):
    with pytest.raises(api.InputError, match="list of numbers"):
        load({"name": "cascade"}).route(CHAT, api.EdgeReply("5", logprobs=logprobs))


def test_a_side_gets_its_system_prompt_though_its_model_is_elsewhere_and_the_router_never_asks_it(workspace):
    edge = {"backend": "huggingface", "model": "./absent", "system_prompt": "Be brief."}
    workspace.job.write_text(json.dumps({"edge": edge, "router": {"name": "cloud-only"}}))
    policy = api.Policy.load(workspace.job)
    assert policy.messages_for("edge", CHAT) == [{"role": "system", "content": "Be brief."}, *CHAT]
    with pytest.raises(api.InputError, match="side should be one of"):
        policy.messages_for("Edge", CHAT)


def test_a_history_may_hold_the_openai_clients_messages(load):
    policy, said = load({"name": "random"}), ChatCompletionMessage(role="assistant", content="Hello")
    assert (
        policy.route([said, *CHAT]).score
        == policy.route([{"role": "assistant", "content": "Hello"}, *CHAT]).score
    )


def test_its_thread_ends_with_it_and_a_closed_one_does_not_hang(load):
    before = set(threading.enumerate())
    closed, dropped = load({"name": "resource"}), load({"name": "random"})
    threads = {thread for thread in set(threading.enumerate()) - before if thread.name == "policy"}
    closed.close()
    del dropped
    gc.collect()
    assert len(threads) == 2 and wait_for(lambda: not any(thread.is_alive() for thread in threads))
    with pytest.raises(api.InputError, match="is closed"):
        closed.route(CHAT)


def test_a_router_of_the_first_release_scores_as_it_did(load, workspace):
    release = shutil.copytree(ROOT / "tests/store/releases/0.1.0", workspace.folder / "release")
    policy = load({"name": "learned", "file": str(release / "router.json")})
    for text, reply, score in json.loads((release / "expected.json").read_text())["scores"]:
        assert policy.route([{"role": "user", "content": text}], reply).score == pytest.approx(score)
