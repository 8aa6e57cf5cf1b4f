"""Replicas at work, on one real cluster of a head and two nodes that the tests share and leave whole."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import yaml

from console import api
from tests.support.cluster import ADDRESS, CLIENT_ADDRESS, Cluster
from tests.support.gateway import Gateway
from tests.support.judging import logged
from tests.support.models import tiny_model
from tests.support.pilot import console, screen_text, until
from tests.support.workspace import wait_for

pytestmark = [pytest.mark.ray, pytest.mark.cold]


@pytest.fixture(scope="module")
def cluster():
    with Cluster(for_clients=True) as started:
        started.add("first", 2)
        started.add("second", 2)
        yield started


@pytest.fixture
def job(workspace, cluster, tiny_llama):
    def write(router="edge-only", edge=None, address=ADDRESS, **sections):
        edge = {"backend": "huggingface", "model": tiny_llama, "replicas": 2, "max_tokens": 16} | (edge or {})
        return workspace.write(router, edge=edge, cluster={"address": address}, **sections)

    yield write
    workspace.close()
    wait_for(lambda: not cluster.actors, 60)


def test_replicas_share_the_work_and_the_cache_from_outside_the_cluster(job, workspace):
    job(address=CLIENT_ADDRESS)
    edge = workspace.run()["edge"]
    assert {one["node"] for one in edge["replicas"]} == {"first", "second"}
    assert all(one["answered"] and one["tokens_per_s"] for one in edge["replicas"])
    assert sum(one["tokens"] for one in edge["replicas"]) == edge["completion_tokens"]
    assert edge["peak_memory_bytes"] > 10**8
    alone = workspace.run("--set", "edge.replicas=null", "--set", "cluster=null")["edge"]
    assert (alone["cached"], alone["generated"], alone["replicas"]) == (10, 0, [])


def test_a_gateway_keeps_the_cpus_that_it_reserved_through_reloads(job, workspace, cluster):
    job(edge={"replica_cpus": 2})
    gateway = Gateway(workspace)
    (first, second) = gateway.status()["sides"]["edge"]["replicas"]
    assert first["hardware"].endswith("(2 threads)") and second["hardware"].endswith("(2 threads)")
    error = workspace.run("--set", "edge.replica_cpus=1", code=1)["error"]
    assert "2 replicas need 1 CPU each, and other work leaves the cluster only 0 CPUs free" in error

    actors = cluster.actors
    job(edge={"replica_cpus": 2, "max_tokens": 3})
    assert not gateway.reload()["refusal"]
    job(edge={"replicas": 1})
    assert "this job's other replicas hold 4 CPUs" in gateway.reload()["refusal"]
    assert gateway.ask("Hello")[1].usage.completion_tokens <= 3 and cluster.actors == actors


def test_a_gateway_outside_the_cluster_goes_on_while_the_head_is_frozen(job, workspace, cluster):
    job(edge={"replicas": 1}, address=CLIENT_ADDRESS)
    gateway = Gateway(workspace)
    with ThreadPoolExecutor() as pool, cluster.client_servers_frozen():
        reply = pool.submit(gateway.ask, "Hello")
        wait_for(lambda: gateway.status()["sides"]["edge"]["replicas"][0]["in_flight"])
    assert reply.result()[0]["x-cloudedge-route"] == "edge"
    gateway.process.terminate()
    gateway.process.wait()


def test_an_engine_that_a_node_lacks_is_named(job):
    error = job(edge={"backend": "vllm", "replicas": 1}).run(code=1)["error"]
    assert "No module named 'vllm'. Install it in the Python that runs Ray on that node." in error


@pytest.mark.parametrize(("address", "token"), [(ADDRESS, ""), (ADDRESS, "wrong"), (CLIENT_ADDRESS, "wrong")])
def test_a_cluster_that_wants_its_token_says_so(job, address, token):
    assert "RAY_AUTH_TOKEN" in job(address=address).run(code=1, env={"RAY_AUTH_TOKEN": token})["error"]


def test_a_process_that_cannot_reach_a_node_is_told_how_to_join(job, workspace, cluster):
    hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', cluster.folder]
    command = [sys.executable, "-m", "console", "--batch", job().job, "--db", workspace.db]
    done = subprocess.run([*hiding, *command], capture_output=True, text=True)
    assert done.returncode == 1 and "ray://HOST:10001" in done.stderr


@pytest.mark.parametrize("how", ["ctrl-c", "console killed", "worker killed too"])
def test_no_actor_outlives_its_run(job, workspace, cluster, how):
    workspace.sums(2000)
    process = job(edge={"replicas": 1, "max_tokens": 200}).start()
    wait_for(workspace.stored_answers, 120)
    assert len(cluster.actors) == 1
    children = psutil.Process(process.pid).children(recursive=True)
    for child in children if how == "worker killed too" else ():
        child.suspend()  # So that it has no chance to tidy up.
    process.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
    for child in children if how == "worker killed too" else ():
        child.kill()
    wait_for(lambda: not cluster.actors)
    assert workspace.stored_answers() < 2000


@pytest.mark.llama_cpp
def test_llama_cpp_runs_on_replicas_and_a_server_that_dies_is_replaced(job, workspace, cluster, tiny_gguf):
    def servers():
        return [one for node in cluster.nodes for one in node.named("llama-server")]

    workspace.sums(300)
    process = job(edge={"backend": "llamacpp", "model": str(tiny_gguf), "max_tokens": 64}).start("--json")
    wait_for(workspace.stored_answers, 120)
    assert len(servers()) == 2
    servers()[0].kill()
    out, err = process.communicate()
    (run,) = json.loads(out)["runs"]
    assert "was lost: llama-server was killed by signal 9" in err
    assert (run["status"], run["counts"]["error"], workspace.stored_answers()) == ("done", 0, 300)
    assert run["edge"]["in_effect"]["threads"] == 1
    wait_for(lambda: not servers())


def test_tune_writes_a_policy_that_load_serves_on_the_cluster(job, workspace, serve):
    workspace.sums(64)
    job("oracle", edge={"replicas": 1, "max_tokens": 4}, cloud=serve().side())
    tuned = api.tune(workspace.job, max_cloud=0.0, output=workspace.folder / "policy", db=workspace.db)
    assert tuned.to_dict()["verdict"]
    workspace.job = workspace.folder / "policy" / "policy.yaml"
    policy = yaml.safe_load(workspace.job.read_text())
    assert (policy["cluster"], policy["edge"]["replicas"]) == ({"address": ADDRESS}, 1)
    result = workspace.command("load", "--json", "--rate", "4", "--duration", "1")
    (step,) = json.loads(result.stdout)["steps"]
    assert step["answered"] == step["sent"] == 4
    assert f"1 replica on the Ray cluster {ADDRESS}, 1 at a time" in " ".join(result.stderr.split())


async def test_the_console_shows_each_replica_of_a_side_and_of_a_judge(job, workspace, tmp_path):
    model = tiny_model(tmp_path / "model", max_position_embeddings=2048)
    one = {"backend": "huggingface", "model": model, "replicas": 1, "max_tokens": 4}
    workspace.questions(map(logged, range(10)))
    job(edge=one, judge=one, dataset={"grader": "judge"}, address="auto")
    async with console(workspace, size=(80, 24)) as pilot:
        await pilot.press("ctrl+r")
        await until(pilot, lambda: re.search(r"judge 1 +\w+ +ready +0 +20 ", screen_text(pilot.app)), 120)
        rows = [line.split() for line in screen_text(pilot.app).splitlines() if " ready " in line]
    assert {(row[1], row[6]) for row in rows} == {("edge", "10"), ("judge", "20")}
    assert {row[3] for row in rows} <= {"first", "second"}


@pytest.mark.parametrize("address", [ADDRESS, CLIENT_ADDRESS])
def test_doctor_lists_the_nodes(cluster, workspace, address):
    found = api.doctor(cluster=address, db=workspace.db)
    assert not found.problems
    assert {(node.name, node.cpus, node.flaw) for node in found.cluster.nodes} == {
        ("head", 0, None),
        ("first", 2, None),
        ("second", 2, None),
    }
    assert found.replicas.works
