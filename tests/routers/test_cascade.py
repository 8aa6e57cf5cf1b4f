import math

import pytest

from console.records import EdgeReply
from console.routers.base import RouterInput
from console.routers.cascade import CascadeRouter
from tests.support.in_process import run_here
from tests.support.routing import weak, write_questions
from tests.support.server import Refusal, adds_one

CASCADE = {"name": "cascade", "threshold": 0.2}


def test_the_score_is_one_less_the_confidence_and_silence_is_no_answer():
    clues = RouterInput("?", EdgeReply("yes", logprobs=(math.log(0.9), math.log(0.4))))
    assert CascadeRouter("mean").score(clues) == pytest.approx(0.4)
    assert CascadeRouter("least").score(clues) == pytest.approx(0.6)
    assert CascadeRouter("mean").score(RouterInput("?", EdgeReply(" ", logprobs=(0.0,)))) == 1


async def test_the_discarded_attempt_counts_in_tokens_and_latency(workspace, serve):
    write_questions(workspace, 9)
    edge, cloud = serve(lambda body: [0.05, *weak(body)]), serve()
    ran = await run_here(workspace.write(CASCADE, edge=edge.side(), cloud=cloud.side()))
    assert [outcome.route for outcome in ran.outcomes] == ["cloud", "edge", "edge"] * 3
    summary, escalated = ran.summary, ran.outcomes[0]
    assert (summary.accuracy, summary.edge.served, summary.edge.discarded) == (1, 6, 3)
    assert summary.edge.completion_tokens == 18
    assert escalated.latency_s >= escalated.answer.timing.latency_s + 0.05
    assert ran.outcomes[1].ttft_s == ran.outcomes[1].latency_s
    assert not any("logprobs" in body for body in cloud.bodies)


def test_cached_answers_without_log_probabilities_are_an_explained_miss(workspace, serve):
    write_questions(workspace, 9)
    workspace.write(CASCADE, edge=serve(weak).side(), cloud=serve().side())
    workspace.run("--set", "router={name: edge-only, threshold: null}")
    assert (
        "9 cached edge answers will not be used, because they have no log-p" in workspace.plan().warnings[0]
    )
    assert workspace.run()["edge"]["generated"] == 9
    sides = workspace.plan().runs[0].sides
    assert (sides["edge"].cached, sides["cloud"].cached, sides["cloud"].at_most) == (9, 3, False)


@pytest.mark.parametrize("rejects", [False, True])
def test_a_server_without_log_probabilities_is_refused_before_the_cloud_is_paid(workspace, serve, rejects):
    def respond(body):
        refused = rejects and "logprobs" in body
        return Refusal(400, {"message": "`logprobs` is not supported"}) if refused else adds_one(body)

    cloud = serve()
    run = workspace.write(CASCADE, edge=serve(respond).side(concurrency=1), cloud=cloud.side()).run(code=1)
    assert "gives no log-probabilities" in run["error"]
    assert (cloud.bodies, workspace.stored_answers()) == ([], 1)


async def test_a_local_models_fresh_and_replayed_answers_score_alike(workspace, tiny_llama, server):
    edge = {"backend": "huggingface", "model": tiny_llama, "max_tokens": 4}
    workspace.write(CASCADE, edge=edge, cloud=server.side())
    fresh, replayed = [[one.score for one in (await run_here(workspace)).outcomes] for _ in range(2)]
    assert fresh == replayed
    assert len(set(fresh)) > 1
