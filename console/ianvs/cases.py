"""Expands an Ianvs algorithm file into its cases, each as Ianvs wrote it and as a run of ours."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from console.config.folding import Flat
from console.config.registry import BACKENDS, ROUTERS
from console.config.sections import unknown
from console.config.sweep import MAX_RUNS
from console.config.yaml_text import KeyPath
from console.ianvs import hyperparameters
from console.ianvs.cache_blocks import located
from console.ianvs.files import Node, Places
from console.ianvs.hyperparameters import API_NAMES, DEFAULTS, FIELDS, PROVIDERS, meant

ROUTER_MODULE = "hard_example_mining"
SECTIONS = {"edgemodel": "edge", "cloudmodel": "cloud", ROUTER_MODULE: "router"}
_MODULES = ("dataset_processor", *SECTIONS)
_STOCK_NAMES = {
    "dataset_processor": "OracleRouterDatasetProcessor",
    "edgemodel": "EdgeModel",
    "cloudmodel": "CloudModel",
}
_BERT_MODEL, _BERT_TASK = "routellm/bert", "text-classification"
_PARADIGM = "jointinference"


@dataclass(frozen=True)
class Module:
    name: Node
    values: dict[str, Node]
    """One for each hyperparameter."""


@dataclass(frozen=True)
class Case:
    algorithm: str
    modules: dict[str, Module]
    """By type."""

    def fields(self, places: Places) -> tuple[Flat, dict[KeyPath, str]]:
        """The run, and where each field was written."""
        flat: Flat = {("name",): self.algorithm}
        origins: dict[KeyPath, str] = {}
        for kind, module in self.modules.items():
            if (section := SECTIONS.get(kind)) is None:
                continue
            own = _router_defaults(module) if kind == ROUTER_MODULE else _model_defaults(section, module)
            origins[(section,)] = module.name.where
            for name, node in module.values.items():
                field = API_NAMES.get(name) or field_for(kind, name)
                origins[section, *field.split(".")] = node.where
                if name not in API_NAMES and (name, node.value) != ("task", _BERT_TASK):
                    is_model = name.endswith("model")
                    own[field] = located(node.value, places.root) if is_model else meant(name, node.value)
            if isinstance(own.get("file"), str):
                own["file"] = str(places.find(own["file"]))
            flat |= {(section, *field.split(".")): value for field, value in own.items()}
        return flat, origins

    def columns(self) -> dict[str, Any]:
        """As Ianvs' rank files name them."""
        columns = {"paradigm": _PARADIGM} | {kind: module.name.value for kind, module in self.modules.items()}
        for kind, module in self.modules.items():
            columns |= {f"{kind}-{name}": node.value for name, node in module.values.items()}
        return columns


def field_for(kind: str, name: str) -> str:
    return name if kind == ROUTER_MODULE else FIELDS[name]


def read_cases(name: str, file: Node, places: Places, notices: list[str]) -> list[Case]:
    file.entries(["algorithm"])
    algorithm = file["algorithm"]
    algorithm.entries(["paradigm_type", "modules"])
    if algorithm["paradigm_type"].text().lower() != _PARADIGM:
        raise algorithm["paradigm_type"].error(f"only {_PARADIGM}, Ianvs' cloud-edge example, runs here.")
    options: dict[str, list[Module]] = {}
    for node in algorithm["modules"].items():
        node.entries(["type", "name", "url", "hyperparameters"])
        if (kind := node["type"].text()) not in _MODULES:
            raise node["type"].error(unknown(f"module {kind}", kind, _MODULES))
        if kind in options:
            raise node["type"].error("is given twice. Keep one.")
        if node["name"].text() != _STOCK_NAMES.get(kind, node["name"].value):
            notices.append(f"{node['name'].value} is your own {kind}, and its code is not run.")
        axes = _axes(node, kind, places, notices)
        if kind == ROUTER_MODULE and ROUTERS.resolve(node["name"].value) == "bert":
            _check_bert(axes, notices)
        _require_few(node, [len(values) for values in axes.values()])
        combinations = itertools.product(*axes.values())
        options[kind] = [Module(node["name"], dict(zip(axes, one, strict=True))) for one in combinations]
    if ROUTER_MODULE not in options:
        raise algorithm["modules"].error(f"has no {ROUTER_MODULE} module. Add one, such as EdgeOnly.")
    _require_few(algorithm["modules"], [len(modules) for modules in options.values()])
    return [Case(name, dict(zip(options, one, strict=True))) for one in itertools.product(*options.values())]


def check_mode(mode: Node, cases: list[Case]) -> None:
    """Ianvs reads this and never applies it. Here it must agree with what the router reads."""
    before, after = "mining-then-inference", "inference-then-mining"
    if mode.text(before) not in (before, after):
        raise mode.error(unknown(f"mode {mode.value}", mode.value, (before, after)))
    for name in filter(None, (ROUTERS.resolve(case.modules[ROUTER_MODULE].name.value) for case in cases)):
        router = ROUTERS.model(name)
        if mode.value == after and len(router.sides) > 1 and router.reads in ("question", "device"):
            raise mode.error(f"the {name} router decides before any inference. Set it to {before}.")
        if mode.value == before and router.reads == "answer":
            raise mode.error(f"the {name} router reads the edge's answer. Set it to {after}.")


def _check_bert(axes: dict[str, list[Node]], notices: list[str]) -> None:
    for task in axes.get("task", []):
        if task.value != _BERT_TASK:
            raise task.error(f"should be {_BERT_TASK}, as in Ianvs.")
    notices.append(
        "BERTRouter sends a question to the cloud when RouteLLM's classifier expects the strong model to win. "
        "Ianvs keeps those on the edge, and counts max_length in characters, not tokens, so routes will differ."
    )


def _router_defaults(module: Module) -> dict[str, Any]:
    is_bert = ROUTERS.resolve(module.name.value) == "bert"
    return {"name": module.name.value} | ({"model": _BERT_MODEL} if is_bert else {})


def _axes(module: Node, kind: str, places: Places, notices: list[str]) -> dict[str, list[Node]]:
    allowed = None if kind == ROUTER_MODULE else [*FIELDS, *API_NAMES] if kind in SECTIONS else []
    defaults: dict[str, list[Node]] = {}
    axes: dict[str, list[Node]] = {}
    for entry in module["hyperparameters"].items():
        for name, node in entry.entries(
            None if allowed is None else [*allowed, "other_hyperparameters"]
        ).items():
            node.entries(["values"])
            if name in axes or not (values := node["values"].items()):
                raise node.error("is given twice. Keep one." if name in axes else "needs a list of values.")
            if name != "other_hyperparameters":
                axes[name] = values
                continue
            # Files of defaults, not an axis.
            for file in values:
                defaults |= {key: [one] for key, one in places.read(file, notices).entries(allowed).items()}
    for provider in (defaults | axes).get("api_provider", []):
        if provider.text().lower() not in PROVIDERS:
            raise provider.error(unknown(f"provider {provider.value}", provider.value, PROVIDERS))
    return defaults | axes


def _require_few(node: Node, sizes: list[int]) -> None:
    if (count := math.prod(sizes)) > MAX_RUNS:
        raise node.error(f"makes {count:,} cases, and the limit is {MAX_RUNS:,}. Split the job.")


def _model_defaults(section: str, module: Module) -> dict[str, Any]:
    written = {name: node.value for name, node in module.values.items()}
    backend = written.get("backend", "huggingface" if section == "edge" else "api")
    fields = {"backend": backend, "system_prompt": hyperparameters.SYSTEM_PROMPT, **DEFAULTS}
    if section == "edge":
        # For every backend, so that it holds when --set changes the backend.
        fields["gpu_memory_utilization"] = hyperparameters.VLLM_MEMORY_SHARE
    if BACKENDS.resolve(backend) == "api" or written.keys() & set(API_NAMES):
        fields |= hyperparameters.api_fields(written)
    return fields
