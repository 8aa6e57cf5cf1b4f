"""`address: local`, which starts a cluster on this machine for one run."""

import ipaddress
import json
import signal
from contextlib import suppress

import psutil
import pytest

from tests.support.models import tiny_model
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
def test_vllm_keeps_to_the_cpus_of_its_replica_and_its_engine_ends_with_it(workspace, tmp_path):
    workspace.sums(2000)
    small = {"kv_cache_memory_bytes": 64 << 20, "enforce_eager": True}
    model = tiny_model(tmp_path / "model", head_dim=32)  # The narrowest that vLLM's CPU attention takes.
    edge = {"backend": "vllm", "model": model, "replicas": 1, "max_tokens": 64, "engine_args": small}
    process = workspace.write(edge=edge).start("--json")
    wait_for(lambda: workspace.stored_answers() or process.poll() is not None, 280)
    assert process.poll() is None, process.communicate()[1]
    started = psutil.Process(process.pid).children(recursive=True)
    (actor,) = (one for one in started if one.name().startswith("ray::Replica"))
    engine = actor.children(recursive=True)
    (worker,) = (one for one in engine if one.name().startswith("VLLM::Worker"))
    assert worker.environ()["OMP_NUM_THREADS"] == "1"
    assert worker.cpu_affinity() == psutil.Process().cpu_affinity()
    actor.kill()
    wait_for(lambda: not any(map(alive, engine)))
    process.send_signal(signal.SIGINT)
    process.communicate()
    wait_for(lambda: not any(map(alive, started)))
