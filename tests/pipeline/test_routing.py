import threading

import pytest

from console.events import AnswerStored
from tests.support.in_process import run_here
from tests.support.server import Refusal, adds_one, reply


async def test_the_random_router_is_seeded_and_its_threshold_is_the_edges_share(workspace, serve):
    workspace.sums(2000)
    workspace.write({"name": "random", "threshold": 0.3}, edge=serve().side(), cloud=serve().side())
    assert workspace.plan().runs[0].sides["edge"].asked == pytest.approx(600, abs=60)

    async def routes(*overrides):
        return {o.id: o.route for o in (await run_here(workspace, *overrides)).outcomes}

    few, more = await routes("dataset.limit=20"), await routes("dataset.limit=40")
    assert few.items() < more.items()
    assert few != await routes("dataset.limit=20", "router.seed=1")
    assert set((await routes("dataset.limit=20", "router.threshold=1")).values()) == {"edge"}
    assert set((await routes("dataset.limit=20", "router.threshold=0")).values()) == {"cloud"}


async def test_edge_and_cloud_work_overlap(workspace, serve):
    """Neither server answers until the other has a request too."""
    both = threading.Barrier(2, timeout=20)

    def respond(body):
        both.wait()
        return adds_one(body)

    sides = {name: serve(respond).side(concurrency=1, max_retries=0) for name in ("edge", "cloud")}
    assert (await run_here(workspace.write("oracle", **sides))).summary.accuracy == 1


async def test_sides_that_share_a_device_take_turns(workspace, tiny_llama):
    side = {"backend": "huggingface", "model": tiny_llama, "concurrency": 2}
    ran = await run_here(
        workspace.write("oracle", edge=side | {"max_tokens": 20}, cloud=side | {"max_tokens": 21})
    )
    stored = [event for event in ran.events if isinstance(event, AnswerStored)]
    first = [event.created_at for event in stored if event.side == stored[0].side]
    second = [event.created_at - event.timing.latency_s for event in stored if event.side != stored[0].side]
    assert len(first) == len(second) == 10
    assert max(first) < min(second)


async def test_the_oracle_keeps_one_sides_answer_when_the_other_fails(workspace, serve):
    slow = serve(lambda body: adds_one(body, wait_s=0.1))
    ran = await run_here(
        workspace.write("oracle", edge=serve(lambda body: Refusal(400)).side(), cloud=slow.side())
    )
    assert (ran.summary.counts["error"], workspace.stored_answers()) == (10, 10)


async def test_a_repeated_prompt_is_paid_for_once_even_without_the_cache(workspace, server):
    workspace.questions([{"question": "What is 1 + 1?", "answer": 2}] * 5)
    workspace.write(edge=server.side(use_cache=False))
    for calls in (1, 2):
        ran = await run_here(workspace)
        assert (ran.summary.counts["correct"], len(server.bodies)) == (5, calls)


async def test_two_servers_with_one_model_name_do_not_share_answers(workspace, serve):
    workspace.write(edge=serve().side())
    assert (await run_here(workspace)).summary.accuracy == 1
    other = serve(lambda body: reply("The answer is 0."))
    assert (await run_here(workspace, f"edge.base_url={other.url}")).summary.accuracy == 0


async def test_a_new_grader_or_price_costs_no_inference(workspace, server):
    await run_here(workspace.write("cloud-only", cloud=server.side()))
    ran = await run_here(workspace, "dataset.grader=none", "cloud.price={input: 1000000, output: 0}")
    assert (ran.summary.accuracy, ran.summary.cloud_cost_usd, len(server.bodies)) == (None, 100, 10)


async def test_concurrency_and_the_system_prompt_reach_the_server(workspace, serve):
    server = serve(lambda body: adds_one(body, wait_s=0.2))
    await run_here(workspace.write(edge=server.side(concurrency=5, system_prompt="Be brief.")))
    assert server.most_at_once == 5
    assert server.bodies[0]["messages"][0] == {"role": "system", "content": "Be brief."}
