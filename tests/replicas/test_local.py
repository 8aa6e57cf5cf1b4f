"""`address: local`, which starts a cluster on this machine for one run."""

import ipaddress
import json
from contextlib import suppress

import psutil
import pytest

from tests.support.workspace import alive, wait_for

pytestmark = [pytest.mark.ray, pytest.mark.cold]


def listening_addresses():
    """The namespace is the test's own, so every socket in it is one that the run opened."""
    found = (one.laddr.ip for one in psutil.net_connections() if one.status == psutil.CONN_LISTEN)
    return [getattr(address, "ipv4_mapped", None) or address for address in map(ipaddress.ip_address, found)]


@pytest.mark.parametrize("killed", [False, True])
def test_it_keeps_to_loopback_sends_no_statistics_and_ends_with_the_run(
    workspace, tiny_llama, monkeypatch, killed
):
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    workspace.sums(2000 if killed else 40)
    workspace.write(edge={"backend": "huggingface", "model": tiny_llama, "replicas": 1, "max_tokens": 200})
    process = workspace.start("--json")
    wait_for(workspace.stored_answers, 120)
    worker = psutil.Process(process.pid).children()[0]
    started = worker.children(recursive=True)
    (raylet,) = (one for one in started if one.name() == "raylet")
    assert raylet.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
    assert raylet.environ()["RAY_AUTH_MODE"] == "token"
    assert (addresses := listening_addresses()) and all(address.is_loopback for address in addresses)
    if killed:
        worker.suspend()
        process.kill()
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    else:
        assert json.loads(process.communicate()[0])["runs"][0]["edge"]["generated"] == 40
    wait_for(lambda: not any(map(alive, started)), 30)


@pytest.mark.vllm
def test_vllm_runs_on_a_replica_and_its_engine_ends_with_it(workspace, tiny_llama):
    edge = {"backend": "vllm", "model": tiny_llama, "replicas": 1, "max_tokens": 8}
    process = workspace.write(edge=edge).start("--json")
    wait_for(lambda: workspace.stored_answers() or process.poll() is not None, 280)
    started = psutil.Process(process.pid).children(recursive=True)
    out, err = process.communicate()
    assert process.returncode == 0, err
    (replica,) = json.loads(out)["runs"][0]["edge"]["replicas"]
    assert replica["answered"] == 10
    wait_for(lambda: not any(map(alive, started)), 30)
