"""However a run is ended, finished answers are kept, no process is left, and the same command resumes."""

import json
import signal
import threading

import psutil
import pytest

from tests.support.server import adds_one, asked_number
from tests.support.workspace import alive, wait_for


@pytest.fixture
def stalling(serve):
    """Answers six questions, then hangs until it is released."""
    released = threading.Event()

    def respond(body):
        if asked_number(body) >= 6:
            released.wait(60)
        return adds_one(body)

    server = serve(respond)
    server.release = released.set
    yield server
    released.set()


@pytest.mark.parametrize(
    ("victim", "number", "code", "status"),
    [
        ("worker", signal.SIGKILL, 1, "failed"),
        ("parent", signal.SIGKILL, -signal.SIGKILL, "stopped"),
        ("parent", signal.SIGINT, 130, "stopped"),
        ("parent", signal.SIGTERM, 130, "stopped"),
    ],
)
def test_a_run_ended_after_six_of_ten(workspace, stalling, victim, number, code, status):
    parent = workspace.write(edge=stalling.side(concurrency=1)).start("--json")
    wait_for(lambda: workspace.stored_answers() == 6 and len(stalling.bodies) == 7)
    (worker,) = psutil.Process(parent.pid).children()
    (worker if victim == "worker" else parent).send_signal(number)
    out, err = parent.communicate()
    wait_for(lambda: not alive(worker), timeout_s=15)
    assert parent.returncode == code, err
    assert workspace.sql("SELECT status FROM runs") == [(status,)]
    if code > 0:
        (run,) = json.loads(out)["runs"]
        assert (run["status"], sum(run["counts"].values())) == (status, 10)
        assert run["counts"]["pending"] >= 4

    stalling.release()
    resumed = workspace.run()
    assert (resumed["edge"]["cached"], resumed["edge"]["generated"], resumed["accuracy"]) == (6, 4, 1)
    assert workspace.run()["edge"]["generated"] == 0
    assert len(stalling.bodies) == 11


def test_the_next_run_of_a_sweep_gets_a_fresh_worker(workspace, stalling):
    parent = workspace.write(edge=stalling.side(), sweep={"edge.max_tokens": [8, 9]}).start("--json")
    wait_for(lambda: workspace.stored_answers() == 6)
    psutil.Process(parent.pid).children()[0].kill()
    stalling.release()
    killed, second = json.loads(parent.communicate()[0])["runs"]
    assert "killed by signal 9" in killed["error"]
    assert (second["status"], second["accuracy"], parent.returncode) == ("done", 1, 1)


def test_a_worker_that_will_not_stop_is_killed(workspace, stalling):
    parent = workspace.write(edge=stalling.side()).start()
    wait_for(lambda: workspace.stored_answers() == 6)
    (worker,) = psutil.Process(parent.pid).children()
    worker.suspend()
    parent.send_signal(signal.SIGINT)
    parent.communicate()
    assert (parent.returncode, alive(worker)) == (130, False)
    assert workspace.sql("SELECT status FROM runs") == [("stopped",)]
