"""Expands the modules of an Ianvs algorithm file into every combination of their hyperparameters."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from console.config.sections import unknown
from console.config.sweep import MAX_RUNS
from console.ianvs.files import Node, Places

PARADIGM = "jointinference"


@dataclass(frozen=True)
class ModuleType:
    stock_names: tuple[str, ...] = ()
    """Those that Ianvs ships. With none, the name is a choice of ours, such as a router."""
    hyperparameters: Collection[str] | None = None
    """None leaves them to be checked later."""


@dataclass(frozen=True)
class Module:
    name: Node
    values: dict[str, Node]
    """One for each hyperparameter."""


def listed_modules(file: Node) -> Node:
    file.entries(["algorithm"])
    algorithm = file["algorithm"]
    algorithm.entries(["paradigm_type", "modules"])
    if algorithm["paradigm_type"].text().lower() != PARADIGM:
        raise algorithm["paradigm_type"].error(f"only {PARADIGM}, Ianvs' cloud-edge example, runs here.")
    return algorithm["modules"]


def combinations(
    listed: Node, types: Mapping[str, ModuleType], places: Places, notices: list[str]
) -> list[dict[str, Module]]:
    """Each holds the modules by their type. The last list of values varies fastest."""
    options: dict[str, list[Module]] = {}
    for node in listed.items():
        node.entries(["type", "name", "url", "hyperparameters"])
        if (kind := node["type"].text()) not in types:
            raise node["type"].error(unknown(f"module {kind}", kind, types))
        if kind in options:
            raise node["type"].error("is given twice. Keep one.")
        if (name := node["name"].text()) not in (types[kind].stock_names or [name]):
            notices.append(f"{name} is your own {kind}, and its code is not run.")
        axes = _axes(node, types[kind].hyperparameters, places, notices)
        _require_few(node, [len(values) for values in axes.values()])
        picks = itertools.product(*axes.values())
        options[kind] = [Module(node["name"], dict(zip(axes, one, strict=True))) for one in picks]
    _require_few(listed, [len(modules) for modules in options.values()])
    return [dict(zip(options, one, strict=True)) for one in itertools.product(*options.values())]


def rank_columns(modules: dict[str, Module]) -> dict[str, Any]:
    """As Ianvs' rank files name them."""
    columns = {"paradigm": PARADIGM} | {kind: module.name.value for kind, module in modules.items()}
    for kind, module in modules.items():
        columns |= {f"{kind}-{name}": node.value for name, node in module.values.items()}
    return columns


def _axes(
    module: Node, allowed: Collection[str] | None, places: Places, notices: list[str]
) -> dict[str, list[Node]]:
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
                if not (found := (read := places.read(file, notices)).entries(allowed)):
                    notices.append(f"{read.file} is empty, so Ianvs' own defaults apply.")
                defaults |= {key: [one] for key, one in found.items()}
    return defaults | axes


def _require_few(node: Node, sizes: list[int]) -> None:
    if (count := math.prod(sizes)) > MAX_RUNS:
        raise node.error(f"makes {count:,} cases, and the limit is {MAX_RUNS:,}. Split the job.")
