"""A cached config against the settings in Set up, or against another config, field by field."""

from dataclasses import dataclass
from typing import Any

from textual.content import Content

from console.config.base import NotIdentity, mark_of
from console.config.diff import FieldDiff, compare, overrides_to_match
from console.config.document import Override
from console.config.identity import Identity
from console.config.sides import SideSettings
from console.records import Side
from console.store.catalog import CachedConfig
from console.text import counted
from console.tui.drawing import MUTED, diff_lines, lines, literal
from console.views.run import when


@dataclass(frozen=True)
class Baseline:
    """What configs are compared with. A pinned config has no side or settings."""

    identity: Identity
    side: Side | None = None
    settings: SideSettings | None = None

    def overrides(self, config: CachedConfig) -> list[Override] | None:
        if self.side is None or self.settings is None:
            return None
        return overrides_to_match(self.side, config.identity, self.identity, self.settings)


def config_diff(
    config: CachedConfig,
    against: Baseline,
    written_with: dict[str, Any] | None,
    every_field: bool,
    width: int,
) -> Content:
    """`written_with` is the side's section in the last run that added to the config."""
    rows = compare(config.identity, against.identity)
    ignored = _ignored(against.settings, written_with)
    shown = [
        row for row in (*rows, *ignored) if every_field or row.differs or row.name in ("model", "backend")
    ]
    names = ("cached", "yours" if against.side else "pinned")
    notes = []
    if hidden := len(rows) + len(ignored) - len(shown):
        notes.append(f"  and {counted(hidden, 'more field')}: a shows all")
    if overrides := against.overrides(config):
        notes.append(f"ctrl+t takes the cached settings: {' '.join(map(str, overrides))}")
    notes.append(f"Id {config.identity.short_key}. Newest answer: {when(config.newest_at)}.")
    if config.identity.imported:
        notes.append("Imported from Ianvs, which records no address or dtype.")
    table = diff_lines(shown, width, names, {row.name for row in ignored})
    return lines(
        _verdict(config, against, sum(row.differs for row in rows)), table, literal("\n".join(notes), MUTED)
    )


def _ignored(settings: SideSettings | None, written_with: dict[str, Any] | None) -> list[FieldDiff]:
    """The fields that are outside the cache key."""
    if settings is None:
        return []
    current, then = settings.model_dump(mode="json"), written_with or {}
    return [
        FieldDiff(name, then.get(name, "n/a"), current[name], then.get(name, current[name]) != current[name])
        for name, info in type(settings).model_fields.items()
        if mark_of(info, NotIdentity)
    ]


def _verdict(config: CachedConfig, against: Baseline, differing: int) -> Content:
    answers, fields = counted(config.answers, "answer"), counted(differing, "field")
    if against.side is None:
        text = f"It differs from the pinned config in {fields}." if differing else "This is the pinned one."
        return literal(text, "bold")
    if differing:
        return literal(
            f"MISS in {fields}, so the {against.side} will not use {answers}.", "bold $text-warning"
        )
    return literal(f"HIT: the same settings, so the {against.side} can use {answers}.", "bold $text-success")
