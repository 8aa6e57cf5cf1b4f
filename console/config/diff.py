"""Compares a cached identity with the current settings, and says which overrides would close the gap."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import starmap
from typing import Any

from console.config.base import Neutral, mark_of
from console.config.document import Override
from console.config.identity import IMPORTED, NOT_RECORDED, WEIGHTS, Identity, as_imported, deciding_fields
from console.config.link import LINK_SECTIONS
from console.config.llama_cpp import on_the_hub
from console.config.registry import BACKENDS
from console.config.sections import foreign_fields
from console.config.sides import SideSettings
from console.config.yaml_text import inline
from console.records import Role
from console.text import one_line


@dataclass(frozen=True)
class FieldDiff:
    """One field on both sides of a comparison. None is unset, or not a field of that backend."""

    name: str
    cached: Any
    current: Any
    differs: bool


def shown(value: Any, width: int = 200) -> str:
    return "unset" if value is None else one_line(inline(value), width)


def compare(cached: Identity, current: Identity) -> list[FieldDiff]:
    """Every identity field of either, the differing ones first."""
    if cached.imported or current.imported:
        cached, current = as_imported(cached), as_imported(current)
    old, new = _with_neutrals(cached), _with_neutrals(current)
    rows = [
        FieldDiff(name, old.get(name), new.get(name), _differs(name, cached, current))
        for name in new | old
        if not (cached.imported and name in (IMPORTED, *NOT_RECORDED))
    ]
    return sorted(rows, key=lambda row: not row.differs)


def _differs(name: str, cached: Identity, current: Identity) -> bool:
    """Two paths to the same files are no difference."""
    same_files = name in cached.folders and not _differs(WEIGHTS[name], cached, current)
    return not same_files and cached.fields.get(name) != current.fields.get(name)


def differences(cached: Identity, current: Identity) -> list[FieldDiff]:
    return [row for row in compare(cached, current) if row.differs]


def diff_json(differing: Iterable[FieldDiff], overrides: Iterable[Override] | None) -> dict[str, Any]:
    return {
        "fields": {row.name: {"cached": row.cached, "yours": row.current} for row in differing},
        "set": None if overrides is None else [override.argument for override in overrides],
    }


def distance(cached: Identity, current: Identity) -> tuple[bool, int]:
    """Sorts configs nearest first. The same model under other settings is nearer than another model."""
    return _differs("model", cached, current), len(differences(cached, current))


def _with_neutrals(identity: Identity) -> dict[str, Any]:
    model = BACKENDS.models.get(identity.fields["backend"])
    fields = {}
    for name, info in deciding_fields(model) if model else ():
        neutral = mark_of(info, Neutral)
        fields[name] = neutral.value if neutral else None
    return fields | identity.fields


def overrides_to_match(
    side: Role, cached: Identity, current: Identity, settings: SideSettings
) -> list[Override] | None:
    """The `--set`s that give `settings` the cached identity, or None when no setting can."""
    model = BACKENDS.models.get(cached.fields["backend"])
    if model is None:
        return None
    settable = dict(deciding_fields(model))
    differing = {row.name: row for row in differences(cached, current)}
    weights_changed = any(entry in differing and field not in differing for field, entry in WEIGHTS.items())
    elsewhere = any(field in differing and not _can_be_loaded(name) for field, name in cached.folders.items())
    own = {name for name in cached.fields if not name.startswith(LINK_SECTIONS)}
    if weights_changed or elsewhere or own - {IMPORTED, *WEIGHTS.values(), *settable}:
        return None
    overrides = [
        override
        for row in differing.values()
        for override in replacing(f"{side}.{row.name}", row.current, row.cached)
        if row.name in settable
    ]
    overrides += _link_overrides(differing, cached)
    preset = BACKENDS.presets.get(settings._preset or "")
    if preset and differing.keys() & {"backend", preset.dotted}:
        # The job's own name for the backend fixes a field, so both are spelt out.
        fixed = {f"{side}.{name}": _with_neutrals(cached).get(name) for name in ("backend", preset.dotted)}
        overrides = [*starmap(Override, fixed.items()), *(one for one in overrides if one.key not in fixed)]
    foreign = foreign_fields(settings.model_dump(exclude_unset=True), [model], BACKENDS)
    return overrides + [Override(f"{side}.{name}", None) for name in sorted(foreign)]


def _link_overrides(differing: dict[str, FieldDiff], cached: Identity) -> list[Override]:
    wanted = {name: row.cached for name, row in differing.items() if name.startswith(LINK_SECTIONS)}
    wanted.pop(WEIGHTS["edge.model"], None)
    if "router.name" in wanted:
        wanted["router.name"] = wanted["router.name"] or "cloud-only"
    if "edge.model" not in cached.fields:  # The edge can stay in the job, unused.
        wanted = {name: value for name, value in wanted.items() if not name.startswith("edge.")}
    return list(starmap(Override, wanted.items()))


def name_in_the_job(side: Role, entry: str) -> str:
    """Of an entry of that side's identity."""
    return entry if entry.startswith(LINK_SECTIONS) else f"{side}.{entry}"


def replacing(key: str, current: Any, wanted: Any) -> list[Override]:
    """`--set` merges mappings, so a key that only the current one has must be removed by name."""
    if not (isinstance(current, dict) and isinstance(wanted, dict)):
        return [Override(key, wanted)]
    return [
        override
        for name in current | wanted
        if current.get(name) != wanted.get(name)
        for override in replacing(f"{key}.{name}", current.get(name), wanted.get(name))
    ]


def _can_be_loaded(name: str) -> bool:
    """A folder, a GGUF file, or a GGUF model on the hub."""
    return os.path.exists(name) or bool(on_the_hub(name))  # noqa: PTH110
