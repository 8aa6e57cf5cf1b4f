"""`cloudedge-console doctor`: what this machine can run, and how to get the rest."""

import json
from argparse import Namespace

from console.cli import exits
from console.launch.probe import Prober
from console.operations.doctor import Diagnosis, Finding, diagnose
from console.text import counted, printable


def run(arguments: Namespace) -> int:
    found = diagnose(Prober(), arguments.db, arguments.cluster)
    if arguments.json:
        print(json.dumps(found.to_dict(), indent=2))
    else:
        backends = {backend.name: backend for backend in found.backends}
        _section("Devices", found.devices or {"n/a": " ".join(found.problems)})
        _section("Versions", {name: version or "not installed" for name, version in found.versions.items()})
        _section("Backends", _verdicts(found.backends))
        for name, methods in found.methods.items():
            _section(f"Speculation, on {name}", _verdicts(methods, backends[name]))
        _section("Quantization, on huggingface", _verdicts(found.quantizations, backends["huggingface"]))
        _section("Also on vllm", _verdicts(found.features, backends["vllm"]))
        _section("Ray", _verdicts([found.replicas] if found.replicas else []) | _cluster_rows(found))
        for warning in found.warnings:
            print(printable(f"Warning: {warning}"), end="\n\n")
        print(f"Store: {printable(str(arguments.db))}")
    return exits.FAILED if found.problems else exits.DONE


def _verdicts(findings: list[Finding], backend: Finding | None = None) -> dict[str, str]:
    if backend and not backend.works:
        return {finding.name: f"no: needs the {backend.name} backend" for finding in findings}
    return {finding.name: "yes" if finding.works else f"no: {finding.reason}" for finding in findings}


def _cluster_rows(found: Diagnosis) -> dict[str, str]:
    if not (cluster := found.cluster):
        hint = "not checked: to check one, add --cluster auto, or its address"
        return {"cluster": hint} if found.replicas and found.replicas.works else {}
    if cluster.error:
        return {"cluster": f"no: {cluster.error}"}
    rows = {"cluster": f"yes: {cluster.address}, with {counted(len(cluster.nodes), 'node')}"}
    for number, node in enumerate(cluster.nodes, 1):
        about = f"{node.name} (CPUs: {node.cpus:g}, GPUs: {node.gpus:g})"
        rows[f"node {number}"] = f"no: {about} {node.flaw}" if node.flaw else f"yes: {about}"
    return rows


def _section(title: str, rows: dict[str, str]) -> None:
    # Not a Rich table, which would wrap the commands that are there to be copied.
    print(title, *(printable(f"  {name:<19}{text}") for name, text in rows.items()), "", sep="\n")
