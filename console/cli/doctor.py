"""`cloudedge-console doctor`: what this machine can run, and how to get the rest."""

import json
from argparse import Namespace

from console.cli import exits
from console.launch.probe import Prober
from console.operations.doctor import Finding, diagnose
from console.text import printable


def run(arguments: Namespace) -> int:
    found = diagnose(Prober(), arguments.db)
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
        for warning in found.warnings:
            print(printable(f"Warning: {warning}"), end="\n\n")
        print(f"Store: {printable(str(arguments.db))}")
    return exits.FAILED if found.problems else exits.DONE


def _verdicts(findings: list[Finding], backend: Finding | None = None) -> dict[str, str]:
    if backend and not backend.works:
        return {finding.name: f"no: needs the {backend.name} backend" for finding in findings}
    return {finding.name: "yes" if finding.works else f"no: {finding.reason}" for finding in findings}


def _section(title: str, rows: dict[str, str]) -> None:
    # Not a Rich table, which would wrap the commands that are there to be copied.
    print(title, *(printable(f"  {name:<19}{text}") for name, text in rows.items()), "", sep="\n")
