import asyncio
import threading
import time

import pytest

from console import api
from console.config import load
from console.events import Progressed, Reported
from console.records import Question
from console.tasks import LoadTask
from console.worker.load_client import GatewayClient
from console.worker.load_test import LoadTest
from tests.support.server import adds_one, asked_number


def test_load_reports_each_step_as_it_ends(workspace, server):
    events, job = [], workspace.write(edge=server.side()).job
    result = api.load(job, rate=[4, 6], duration=0.5, seed=3, db=workspace.db, on_event=events.append)
    assert result.ok and result.capacity == result.to_dict()["capacity"] == 6 and result.spent_usd == 0
    assert [len(event.report["steps"]) for event in events if isinstance(event, Reported)] == [1, 2, 2]
    plan = api.plan_load(job, rate=4, seed=3)
    assert sorted(map(asked_number, server.bodies)) == sorted(int(one.gold) - 1 for one in plan.questions[:5])
    assert plan.questions != api.plan_load(job, rate=4, seed=4).questions
    with pytest.raises(api.InputError, match="rate should be requests a second"):
        api.load(job, rate=[])


async def steps_of(workspace, options, emit=lambda event: None):
    """The sender in this process, where a test can hold it up, against the real gateway."""
    questions, events = [Question(str(n), f"What is {n} + 1?") for n in range(1000)], []
    with api.serve(workspace.job, port=0, db=workspace.db) as gateway:
        task = LoadTask(gateway.url, "none", questions, options, 1000, workspace.folder / "log")
        async with GatewayClient(task.url, task.token) as client:
            await LoadTest(task, client, lambda event: (events.append(event), emit(event))).run()
    return [event for event in events if isinstance(event, Reported)][-1].report["steps"]


async def test_a_late_sender_is_noticed_and_counts_in_the_timings(workspace, server):
    def hold_up(event):
        if isinstance(event, Progressed) and " 0 of" in event.detail:
            time.sleep(0.6)

    (step,) = await steps_of(workspace.write(edge=server.side()), load.LoadOptions.of([50], 0.1), hold_up)
    assert step["latency_s"]["p95"] > step["sender_late_s"] >= 0.5


async def test_every_request_is_sent_while_none_is_answered(workspace, serve):
    everyone = threading.Barrier(120, timeout=20)
    server = serve(lambda body: (everyone.wait(), adds_one(body))[1])
    workspace.write(edge=server.side(concurrency=120, max_retries=0))
    (step,) = await steps_of(workspace, load.LoadOptions.of([240], 0.5))
    assert step["good"] == server.most_at_once == 120


async def test_requests_that_are_given_up_drain_before_the_next_step(workspace, serve, monkeypatch):
    released, slot, served = threading.Event(), threading.Lock(), []

    def respond(body):
        with slot:
            released.wait()
            served.append(asked_number(body))
        return adds_one(body)

    def on_event(event):
        if isinstance(event, Progressed) and "drain" in event.detail:
            asyncio.get_running_loop().call_later(0.3, released.set)
        elif isinstance(event, Reported):
            monkeypatch.setattr(load, "_LEAST_WAIT_S", 30.0)
        elif isinstance(event, Progressed) and event.stage.startswith("step 2"):
            assert 1 in served

    monkeypatch.setattr(load, "_LEAST_WAIT_S", 0.0)
    workspace.write(edge=serve(respond).side())
    first, second = await steps_of(workspace, load.LoadOptions.of([10, 10], 0.1, latency_s=0.5), on_event)
    assert first["misses"]["unfinished"] == 1 and first["latency_s"]["p50"] >= 0.5
    assert second["answered"] == 1
