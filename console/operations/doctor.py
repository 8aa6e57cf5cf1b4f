"""What this machine can run. It puts each choice through the plan's own checks, so the two cannot disagree."""

import platform
from dataclasses import asdict, dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from console.config.base import nested_model
from console.config.cluster import ADDRESS_FORMS, LOCAL_CLUSTER, ClusterSettings
from console.config.llama_cpp import PROGRAM
from console.config.registry import BACKENDS
from console.config.sections import offered_choices
from console.config.speculation import Speculation
from console.errors import InputError, OperatorError
from console.launch.probe import Prober
from console.planning.checks import missing_packages, obstacle
from console.planning.replica_checks import missing_ray
from console.tasks import ClusterFacts, Machine
from console.telemetry.llama_build import Build, find_build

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
    warnings: list[str] = field(default_factory=list)
    """About what works, but not as well as it could."""
    quantizations: list[Finding] = field(default_factory=list)
    """Of our own engine."""
    replicas: Finding | None = None
    cluster: ClusterFacts | None = None
    """Only of one that was named, since no other is ours to contact."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def diagnose(prober: Prober, store: Path | None = None, address: str | None = None) -> Diagnosis:
    """`address` is that of a Ray cluster to look at too."""
    cluster = None if address is None else _cluster_facts(address, prober)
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
            settings = model.model_validate({"model": model.example_model, **fields})
            reason = problems[0] if problems else obstacle(settings, prober)
        return Finding(name, reason is None, reason)

    versions = {"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    build = _llama_cpp()
    versions["llama.cpp"] = build.version if build else None
    return Diagnosis(
        devices=machine.devices,
        versions=versions | ({"vllm": machine.vllm.version} if machine.vllm else {}),
        backends=[on(name, name) for name in BACKENDS.offered],
        methods={
            backend: [on(backend, name, speculation={"method": name}) for name in _methods(backend)]
            for backend in BACKENDS.having("speculation")
        },
        features=[on("vllm", "cuda_graphs", cuda_graphs=True), on("vllm", "ray", executor="ray")],
        problems=problems + _cluster_problems(cluster),
        store=str(store) if store else None,
        warnings=[build.slowness] if build and build.slowness else [],
        quantizations=[on("huggingface", "int8", quantization="int8")],
        replicas=Finding("replicas", not (lack := missing_ray(LOCAL_CLUSTER)), lack),
        cluster=cluster,
    )


def _cluster_facts(address: str, prober: Prober) -> ClusterFacts:
    try:
        settings = ClusterSettings(address=address)
    except ValidationError:
        raise InputError(f"--cluster {ADDRESS_FORMS}.") from None
    if lack := missing_ray(settings):
        return ClusterFacts(settings.address, [], lack)
    return prober.cluster(settings.address)


def _cluster_problems(cluster: ClusterFacts | None) -> list[str]:
    if cluster is None:
        return []
    return [cluster.error] if cluster.error else [f"node {n.name} {n.flaw}" for n in cluster.nodes if n.flaw]


def _methods(backend: str) -> list[str]:
    """Those that every backend is asked about, and then its own."""
    own = nested_model(BACKENDS.model(backend), "speculation") or Speculation
    names = (*offered_choices(Speculation, "method"), *offered_choices(own, "method"))
    return [name for name in dict.fromkeys(names) if name != "none"]


def _llama_cpp() -> Build | None:
    try:
        return find_build(PROGRAM)
    except OperatorError:  # The backend's own line says why.
        return None


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
