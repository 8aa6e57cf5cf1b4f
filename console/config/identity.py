"""The identity of a side: the settings that decide an answer. With the prompt, it is the cache key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic.fields import FieldInfo

from console.config.base import Neutral, NotIdentity, Settings, mark_of, nested_model
from console.config.sides import SideSettings
from console.config.yaml_text import inline
from console.keys import digest
from console.text import one_line

WEIGHTS = {"model": "weights", "speculation.draft_model": "speculation.weights", "edge.model": "edge.weights"}
"""For each field that can name a local folder, the entry that holds the digest of its files."""
IMPORTED = "imported"
"""The entry that marks answers from Ianvs."""
RECORD_BACKEND = "record"
"""The backend of replies from a gateway's record. No job can name it, so none is served them."""
NOT_RECORDED = ("base_url", "dtype", "trust_remote_code", *WEIGHTS.values())
"""What Ianvs' cache does not say. For any other field that it lacks, the answers had the neutral value."""
GREEDY_BELOW = 1e-5


@dataclass(frozen=True)
class Identity:
    fields: dict[str, Any]
    """By dotted name."""

    @property
    def key(self) -> str:
        return digest(self.fields)

    @property
    def folders(self) -> dict[str, str]:
        """The path of each local folder whose files it holds a digest of, by the field that names the folder."""
        return {field: self.fields[field] for field, entry in WEIGHTS.items() if entry in self.fields}

    @property
    def contents_key(self) -> str:
        """It leaves out those paths. Identities that share it share their answers."""
        folders = self.folders
        return digest({name: value for name, value in self.fields.items() if name not in folders})

    @property
    def short_key(self) -> str:
        """What the operator names it by. It is the same in every store."""
        return self.key[:8]

    @property
    def imported(self) -> bool:
        return IMPORTED in self.fields

    @property
    def from_record(self) -> bool:
        return self.fields.get("backend") == RECORD_BACKEND

    @property
    def other_settings(self) -> str:
        """All but the model and the backend, on one line."""
        rest = {name: value for name, value in self.fields.items() if name not in ("model", "backend")}
        return " ".join(f"{name}={one_line(inline(value), 32)}" for name, value in rest.items())


def as_imported(identity: Identity) -> Identity:
    """The identity under which Ianvs' answers to the same settings are held."""
    fields = {name: value for name, value in identity.fields.items() if name not in NOT_RECORDED}
    if fields.get("temperature", 1) < GREEDY_BELOW:
        del fields["temperature"]
    return Identity(fields | {IMPORTED: "ianvs"})


def deciding_fields(model: type[Settings], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, info in model.model_fields.items():
        if mark_of(info, NotIdentity):
            continue
        if inner := nested_model(model, name):
            yield from deciding_fields(inner, f"{prefix}{name}.")
        else:
            yield prefix + name, info


def identity_of(settings: SideSettings, digests: Mapping[str, str] | None = None) -> Identity:
    """`digests` are those of the side's local folders, by the field that names each."""
    fields, values = {}, settings.model_dump(mode="json")
    for name, info in deciding_fields(type(settings)):
        value: Any = values
        for part in name.split("."):
            value = value[part]
        neutral = mark_of(info, Neutral)
        if not (neutral and value == neutral.value):
            fields[name] = _whole_numbers(value)
    fields |= _whole_numbers(settings.link.identity) if settings.link else {}
    return Identity(fields | {WEIGHTS[name]: found for name, found in (digests or {}).items()})


def _whole_numbers(value: Any) -> Any:
    """1.0 and 1 are one setting, in pass-through mappings too."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
