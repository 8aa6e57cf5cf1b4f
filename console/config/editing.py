"""Edits a job the way a form does. Every edit is an override, so the same run can be repeated with `--set`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic.fields import FieldInfo

from console.config.base import Settings, nested_model
from console.config.dataset import DatasetSettings
from console.config.diff import replacing
from console.config.document import JobDocument, Override
from console.config.registry import REGISTRIES
from console.config.sections import foreign_fields, offered_choices, value_at
from console.config.sweep import expand
from console.config.yaml_text import inline


def written_values(document: JobDocument, key: str) -> list[Any]:
    """A field's distinct values over the sweep, as written. None is unset."""
    values: list[Any] = []
    for draft in expand(document):
        if (value := value_at(draft.data, key)) not in values:
            values.append(value)
    return values


def as_typed(key: str, value: Any) -> str:
    """What one would type to give the field this value."""
    if value is None:
        return ""
    bare = isinstance(value, str) and value.isprintable() and not value.startswith(("'", '"'))
    return value if bare and Override(key, value).takes_text and value != "null" else inline(value)


def edit(document: JobDocument, key: str, text: str) -> JobDocument:
    """The document with a field set to what was typed. Blank restores a sweep, or else the default."""
    others = tuple(o for o in document.overrides if o.key != key and not o.key.startswith(f"{key}."))
    document = replace(document, overrides=others)
    wanted = Override.parse(f"{key}={text.strip()}").value
    written = written_values(document, key)
    if written == [wanted] or (wanted is None and len(written) > 1):
        return document
    return document.with_overrides(*replacing(key, written[0], wanted))


def section_models(document: JobDocument, section: str) -> list[type[Settings]]:
    """The settings models that a section takes over the sweep."""
    if section not in REGISTRIES:
        return [DatasetSettings]
    return list(dict.fromkeys(REGISTRIES[section].model(name) for name in _chosen(document, section)))


def _chosen(document: JobDocument, section: str) -> list[str]:
    registry = REGISTRIES[section]
    names = (registry.resolve(name) for name in written_values(document, f"{section}.{registry.key}"))
    return [name for name in names if name]


def fixed_fields(document: JobDocument, section: str) -> set[str]:
    """The dotted keys that the chosen name itself decides, in every run."""
    names = _chosen(document, section) if section in REGISTRIES else []
    presets = [REGISTRIES[section].presets.get(name) for name in names]
    return {f"{section}.{preset.dotted}" for preset in presets if preset and all(presets)}


def without_hidden_fields(document: JobDocument) -> JobDocument:
    """Removes what the chosen backend or router has no field for, since a form no longer shows it."""
    for section, registry in REGISTRIES.items():
        models, hidden = section_models(document, section), fixed_fields(document, section)
        for values in written_values(document, section):
            if models and isinstance(values, dict):
                hidden |= {f"{section}.{name}" for name in foreign_fields(values, models, registry)}
        if document.translated:
            # What its files hold in vain stays, to be reported.
            hidden &= {override.key for override in document.overrides}
        for key in sorted(hidden):
            document = edit(document, key, "")
            if written_values(document, key) != [None]:
                document = document.with_overrides(Override(key, None))
    return document


def form_fields(model: type[Settings], prefix: str) -> Iterator[tuple[str, FieldInfo, tuple[str, ...]]]:
    """Each field that takes a value, nested ones too: its dotted key, its description and its choices."""
    for name, info in model.model_fields.items():
        if inner := nested_model(model, name):
            yield from form_fields(inner, f"{prefix}.{name}")
        else:
            boolean = info.annotation in (bool, bool | None)
            yield f"{prefix}.{name}", info, ("true", "false") if boolean else offered_choices(model, name)
