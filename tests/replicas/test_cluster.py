"""Replicas at work, on one real cluster of a head and two nodes that the tests share and leave whole."""

import json
import signal

import psutil
import pytest
import yaml

from console import api
from tests.guard.cases import ON_A_CLUSTER
from tests.support.cluster import ADDRESS, CLIENT_ADDRESS, Cluster
from tests.support.gateway import Gateway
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


@pytest.mark.parametrize("address", ["auto", CLIENT_ADDRESS])
def test_replicas_share_the_work_and_the_cache(job, workspace, address):
    job(address=address)
    edge = workspace.run()["edge"]
    assert {one["node"] for one in edge["replicas"]} == {"first", "second"}
    assert all(one["answered"] and one["tokens_per_s"] for one in edge["replicas"])
    assert sum(one["tokens"] for one in edge["replicas"]) == edge["completion_tokens"]
    assert edge["peak_memory_bytes"] > 10**8
    alone = workspace.run("--set", "edge.replicas=null", "--set", "cluster=null")["edge"]
    assert (alone["cached"], alone["generated"], alone["replicas"]) == (10, 0, [])


def test_a_replica_computes_on_the_cpus_that_it_reserved_and_others_cannot_have_them(
    job, workspace, tiny_llama
):
    job(edge={"replica_cpus": 2})
    gateway = Gateway(workspace)
    (first, second) = gateway.status()["sides"]["edge"]["replicas"]
    assert first["hardware"].endswith("(2 threads)") and second["hardware"].endswith("(2 threads)")
    error = workspace.run("--set", "edge.replica_cpus=1", code=1)["error"]
    assert "2 replicas need 1 CPU each, and other work leaves the cluster only 0 CPUs free" in error


@pytest.mark.parametrize(
    ("edge", "cause"),
    [
        (
            {"replicas": 5},
            "5 replicas need 1 CPU each, and the cluster has room for 4: it has 4 CPUs, on 3 nodes",
        ),
        ({"replicas": 1, "replica_cpus": 3}, "1 replica needs 3 CPUs, and the cluster has room for 0"),
        ({"replica_gpus": 0.5}, "need 1 CPU and 0.5 GPU each, and the cluster has room for 0"),
        ({"device": "cuda"}, "it has 4 CPUs and no GPU"),
        ({"backend": "vllm"}, "No module named 'vllm'. Install it in the Python that runs Ray on that node."),
    ],
)
def test_what_the_cluster_lacks_is_named(job, workspace, edge, cause):
    assert cause in job(edge=edge).run(code=1)["error"]


@pytest.mark.parametrize("address", [ADDRESS, CLIENT_ADDRESS])
@pytest.mark.parametrize("token", ["", "wrong"])
def test_a_cluster_that_wants_its_token_says_so(job, address, token):
    assert "RAY_AUTH_TOKEN" in job(address=address).run(code=1, env={"RAY_AUTH_TOKEN": token})["error"]


@pytest.mark.parametrize("field", ON_A_CLUSTER)
def test_each_setting_changes_what_is_asked_of_the_cluster(job, workspace, tiny_gguf, field):
    backend, name = field.split(".")
    edge = {"backend": backend} | ({"model": str(tiny_gguf)} if backend == "llamacpp" else {})
    value, asked = {
        "replicas": (9, "9 replicas"),
        "replica_cpus": (9, "9 CPUs"),
        "replica_gpus": (1, "1 GPU"),
    }[name]
    assert asked in job(edge=edge | {name: value}).run(code=1)["error"]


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
    wait_for(lambda: not cluster.actors, 30)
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
    wait_for(lambda: not servers(), 15)


def test_tune_writes_a_policy_that_load_serves_on_the_cluster(job, workspace, serve):
    workspace.sums(64)
    job("oracle", cloud=serve().side())
    tuned = api.tune(workspace.job, max_cloud=0.0, output=workspace.folder / "policy", db=workspace.db)
    assert tuned.to_dict()["verdict"]
    workspace.job = workspace.folder / "policy" / "policy.yaml"
    policy = yaml.safe_load(workspace.job.read_text())
    assert (policy["cluster"], policy["edge"]["replicas"]) == ({"address": ADDRESS}, 2)
    result = workspace.command("load", "--json", "--rate", "4", "--duration", "3")
    (step,) = json.loads(result.stdout)["steps"]
    assert step["good"] == step["sent"] == 12
    assert f"2 replicas on the Ray cluster {ADDRESS}, 2 at a time" in " ".join(result.stderr.split())


async def test_the_console_shows_each_replica(job, workspace):
    job()
    async with console(workspace, size=(80, 24)) as pilot:
        await pilot.press("ctrl+r")
        await until(pilot, "All done", 120)
        rows = [line.split() for line in screen_text(pilot.app).splitlines() if " ready " in line]
    assert {row[3] for row in rows} == {"first", "second"}
    assert sum(int(row[6]) for row in rows) == 10


def test_doctor_lists_the_nodes(cluster, workspace):
    found = api.doctor(cluster=ADDRESS, db=workspace.db)
    assert {(node.name, node.cpus, node.flaw) for node in found.cluster.nodes} == {
        ("head", 0, None),
        ("first", 2, None),
        ("second", 2, None),
    }
    assert found.replicas.works and not found.problems
