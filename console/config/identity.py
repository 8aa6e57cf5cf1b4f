"""The identity of a side: the settings that decide an answer. With the prompt, it is the cache key."""

from dataclasses import dataclass
from typing import Any

from console.config.base import Neutral, NotIdentity, Settings, mark_of
from console.config.sides import SideSettings
from console.records import digest

WEIGHTS = "weights"
"""The identity's one entry that is not a setting: the digest of a local model folder."""


@dataclass(frozen=True)
class Identity:
    fields: dict[str, Any]

    @property
    def key(self) -> str:
        return digest(self.fields)


def identity_of(settings: SideSettings, weights: str | None = None) -> Identity:
    return Identity(_deciding_fields(settings) | ({WEIGHTS: weights} if weights else {}))


def _deciding_fields(settings: Settings) -> dict[str, Any]:
    fields = {}
    for name, value in settings.model_dump(mode="json").items():
        info = type(settings).model_fields[name]
        neutral = mark_of(info, Neutral)
        if mark_of(info, NotIdentity) or (neutral and value == neutral.value):
            continue
        fields[name] = _whole_numbers(value)
    return fields


def _whole_numbers(value: Any) -> Any:
    """1.0 and 1 are one setting, in pass-through mappings too."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
