"""Finds the stored runs that differ only in how one edge model is quantised and run, and names each."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from console.analysis.summary import Summary
from console.config.folding import flatten
from console.config.model_names import (
    family_name,
    is_full_precision,
    named_parameters,
    named_precision,
    short_name,
)
from console.keys import canonical_json
from console.store.history import StoredRun

# These change the answers whatever the weights are, so runs that differ in one are not compared. The values are
# those of a backend that has no such setting.
_HOW_IT_IS_ASKED: dict[str, Any] = {
    **dict.fromkeys(("system_prompt", "temperature", "top_p", "max_tokens", "stop")),
    "repetition_penalty": 1.0,
    "chat_template_kwargs": {},
    "seed": 0,
}


@dataclass(frozen=True)
class EdgeRun:
    """A finished run that has an edge."""

    run: StoredRun
    summary: Summary

    @property
    def edge(self) -> dict[str, Any]:
        return dict(self.run.job["edge"])

    @property
    def model(self) -> str:
        return str(self.edge["model"])

    @property
    def _dtype(self) -> str | None:
        """As the engine reported it with the answers, so that a cached run knows it too."""
        return next((one.conditions.dtype for one in self.summary.edge.measured), None)

    @property
    def precision(self) -> str:
        """Such as int8, Q4_K_M or float32."""
        named, reported = self.edge.get("quantization") or named_precision(self.model), self._dtype
        if not reported or "float" in reported:
            return named or reported or short_name(self.model)
        # A GGUF file says what it is, as `Q4_K - Medium`. Its name stands only if it says more, as Q4_K_XL does.
        own = re.sub(r" - ([SML])[a-z]+", r"_\1", reported).partition(" ")[0]
        return named if named and own[:2] in named and len(named) >= len(own) else own

    @property
    def is_checkpoint(self) -> bool:
        """As opposed to a file that was converted from one."""
        return "float" in self.precision

    @property
    def is_unquantized(self) -> bool:
        """What a server behind `api` runs is not known, so it is never taken for the original."""
        return "base_url" not in self.edge and (self.is_checkpoint or is_full_precision(self.precision))

    @property
    def is_quantized(self) -> bool:
        if "base_url" in self.edge:
            return not is_full_precision(named_precision(self.model) or "F16")
        return not self.is_unquantized and self.precision != short_name(self.model)


def variant_groups(runs: list[EdgeRun]) -> list[list[EdgeRun]]:
    """Each group has a quantised model and something to compare it with. A repeated run counts by its newest."""
    newest = {_job_key(one.run.job): one for one in sorted(runs, key=lambda one: one.run.id)}
    alike: dict[str, list[EdgeRun]] = defaultdict(list)
    for one in newest.values():
        if one.is_quantized or one.is_unquantized:
            asked = {name: one.edge.get(name, usual) for name, usual in _HOW_IT_IS_ASKED.items()}
            alike[_job_key(one.run.job | {"edge": asked, "graders": one.summary.graders_version})].append(one)
    groups: dict[tuple[str, str], list[EdgeRun]] = defaultdict(list)
    for key, members in alike.items():
        originals = _originals(members)
        for one in members:
            groups[key, _family(one.model, originals)].append(one)
    return [group for group in groups.values() if len(group) > 1 and any(one.is_quantized for one in group)]


def _job_key(job: dict[str, Any]) -> str:
    """Without what is unset, so that a setting which a later release added does not make it another job."""
    return canonical_json(
        {".".join(path): value for path, value in flatten(job).items() if value is not None}
    )


def baseline_of(group: list[EdgeRun]) -> EdgeRun | None:
    """The plainest unquantised run: the original checkpoint, in the widest type, without speculation."""

    def plainness(one: EdgeRun) -> tuple[bool, bool, bool, int]:
        return one.is_checkpoint, "32" in one.precision, one.summary.edge.speculation is None, one.run.id

    return max((one for one in group if one.is_unquantized), key=plainness, default=None)


def names_of(group: list[EdgeRun]) -> list[str]:
    """The precision, and where several runs have the same, the settings that tell them apart."""
    names = []
    for one in group:
        twins = [_settings(other) for other in group if other.precision == one.precision]
        own = _settings(one)
        differing = [name for name in own if any(twin.get(name, own[name]) != own[name] for twin in twins)]
        chosen = ["backend"] if "backend" in differing else differing[:1]
        names.append(" ".join([one.precision, *(_setting_text(name, own[name]) for name in chosen)]).strip())
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} #{one.run.id}" for name, one in zip(names, group, strict=True)
    ]


def _settings(one: EdgeRun) -> dict[str, Any]:
    return {".".join(path): value for path, value in flatten(one.edge).items()}


def _setting_text(name: str, value: Any) -> str:
    if name in ("backend", "model", "speculation.method"):
        return "" if value == "none" else short_name(value)
    return f"{name}={value}"


def _originals(members: list[EdgeRun]) -> list[str]:
    """The models that others may be copies of. A converted file is one only for want of its checkpoint."""
    unquantized = [one for one in members if one.is_unquantized]
    checkpoints = [one for one in unquantized if one.is_checkpoint]
    return list(dict.fromkeys(one.model for one in checkpoints or unquantized))


def _family(model: str, originals: list[str]) -> str:
    """A name that says nothing, as `q4.gguf`, goes with the only original, unless it gives another size."""
    if model in originals:
        return model if named_precision(model) is None else family_name(model)
    if named := [one for one in originals if is_named_after(model, one)]:
        return _family(max(named, key=lambda one: len(family_name(one))), originals)
    if len(originals) == 1 and len({named_parameters(model), named_parameters(originals[0])} - {None}) < 2:
        return _family(originals[0], originals)
    return family_name(model)


def is_named_after(model: str, original: str) -> bool:
    return family_name(original) in family_name(model)
