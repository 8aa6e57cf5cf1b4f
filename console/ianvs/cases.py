"""The cases of Ianvs' query-routing example, each as Ianvs wrote it and as a run of ours."""

from dataclasses import dataclass
from typing import Any

from console.config.folding import Flat
from console.config.registry import BACKENDS, ROUTERS
from console.config.sections import unknown
from console.config.yaml_text import KeyPath
from console.ianvs import hyperparameters
from console.ianvs.cache_blocks import located
from console.ianvs.files import Node, Places
from console.ianvs.hyperparameters import API_NAMES, DEFAULTS, FIELDS, PROVIDERS, meant
from console.ianvs.modules import Module, ModuleType, combinations, listed_modules, rank_columns

ROUTER_MODULE = "hard_example_mining"
SECTIONS = {"edgemodel": "edge", "cloudmodel": "cloud", ROUTER_MODULE: "router"}
_TYPES = {
    "dataset_processor": ModuleType(("OracleRouterDatasetProcessor",), ()),
    "edgemodel": ModuleType(("EdgeModel",), (*FIELDS, *API_NAMES)),
    "cloudmodel": ModuleType(("CloudModel",), (*FIELDS, *API_NAMES)),
    ROUTER_MODULE: ModuleType(),
}
_BERT_MODEL, _BERT_TASK = "routellm/bert", "text-classification"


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
        return rank_columns(self.modules)


def field_for(kind: str, name: str) -> str:
    return name if kind == ROUTER_MODULE else FIELDS[name]


def read_cases(name: str, file: Node, places: Places, notices: list[str]) -> list[Case]:
    listed = listed_modules(file)
    found = combinations(listed, _TYPES, places, notices)
    if ROUTER_MODULE not in found[0]:
        raise listed.error(f"has no {ROUTER_MODULE} module. Add one, such as EdgeOnly.")
    for kind, module in (pair for modules in found for pair in modules.items()):
        if kind == ROUTER_MODULE and ROUTERS.resolve(module.name.value) == "bert":
            _check_bert(module, notices)
        if (provider := module.values.get("api_provider")) and provider.text().lower() not in PROVIDERS:
            raise provider.error(unknown(f"provider {provider.value}", provider.value, PROVIDERS))
    return [Case(name, modules) for modules in found]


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


def _check_bert(module: Module, notices: list[str]) -> None:
    if (task := module.values.get("task")) and task.value != _BERT_TASK:
        raise task.error(f"should be {_BERT_TASK}, as in Ianvs.")
    notices.append(
        "BERTRouter sends a question to the cloud when RouteLLM's classifier expects the strong model to win. "
        "Ianvs keeps those on the edge, and counts max_length in characters, not tokens, so routes will differ."
    )


def _router_defaults(module: Module) -> dict[str, Any]:
    is_bert = ROUTERS.resolve(module.name.value) == "bert"
    return {"name": module.name.value} | ({"model": _BERT_MODEL} if is_bert else {})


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
