"""What this machine can run. It puts each choice through the plan's own checks, so the two cannot disagree."""

import platform
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from console.config.registry import BACKENDS
from console.config.sections import offered_choices
from console.config.speculation import Speculation
from console.errors import OperatorError
from console.launch.probe import Prober
from console.planning.checks import missing_packages, obstacle
from console.tasks import Machine

_PACKAGES = ("cloudedge-console", "torch", "transformers", "openai", "vllm", "ray")


@dataclass(frozen=True)
class Finding:
    name: str
    works: bool
    reason: str | None
    """Why not, and how to get it."""


@dataclass(frozen=True)
class Diagnosis:
    devices: dict[str, str]
    versions: dict[str, str | None]
    backends: list[Finding]
    methods: dict[str, list[Finding]]
    """Of speculation, by backend."""
    features: list[Finding]
    """Of vLLM."""
    problems: list[str]
    store: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def diagnose(prober: Prober, store: Path | None = None) -> Diagnosis:
    problems = []
    try:
        machine = prober.machine(with_vllm=True)
    except OperatorError as error:
        machine = Machine({})
        problems.append(str(error))

    def on(backend: str, name: str, **fields: object) -> Finding:
        model = BACKENDS.model(backend)
        if not model.loads_model:
            # A server's address and key belong to a job, not to the machine.
            reason = missing_packages(model.model_construct(backend=backend, model="any"))
        else:
            settings = model.model_validate({"model": "any", **fields})
            reason = problems[0] if problems else obstacle(settings, prober)
        return Finding(name, reason is None, reason)

    versions = {"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    methods = [name for name in offered_choices(Speculation, "method") if name != "none"]
    return Diagnosis(
        devices=machine.devices,
        versions=versions | ({"vllm": machine.vllm.version} if machine.vllm else {}),
        backends=[on(name, name) for name in BACKENDS.offered],
        methods={
            backend: [on(backend, name, speculation={"method": name}) for name in methods]
            for backend in BACKENDS.having("speculation")
        },
        features=[on("vllm", "cuda_graphs", cuda_graphs=True), on("vllm", "ray", executor="ray")],
        problems=problems,
        store=str(store) if store else None,
    )


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
