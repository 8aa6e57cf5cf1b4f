"""A form for one section of the job, built from its settings models."""

import os
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo
from textual import on
from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup
from textual.message import Message
from textual.suggester import Suggester
from textual.widgets import Collapsible, Input, Label, Select, Static

from console.config.dataset import NAMED_DATASETS
from console.config.document import JobDocument
from console.config.editing import as_typed, fixed_fields, form_fields, section_models, written_values
from console.config.registry import REGISTRIES
from console.tui.drawing import MUTED, literal

_ALWAYS_SHOWN = (
    "backend",
    "name",
    "path",
    "model",
    "base_url",
    "api_key_env",
    "max_tokens",
    "limit",
    "shots",
    "threshold",
    "file",
    "cloud_label",
    "speculation.method",
    "speculation.draft_model",
)


class _PathSuggester(Suggester):
    def __init__(self, key: str) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._names = NAMED_DATASETS if key == "dataset.path" else ()

    async def get_suggestion(self, value: str) -> str | None:
        folder, start = os.path.split(value)
        try:
            names = sorted(entry.name for entry in Path(folder).expanduser().iterdir())
        except (OSError, RuntimeError, ValueError):
            names = []
        options = [
            *self._names,
            *(value + name[len(start) :] for name in names if name.startswith(start)),
        ]
        return next((option for option in options if start and option.startswith(value)), None)


class FieldRow(VerticalGroup):
    class Edited(Message):
        def __init__(self, row: "FieldRow", text: str) -> None:
            super().__init__()
            self.row, self.text = row, text

    def __init__(self, key: str, info: FieldInfo, choices: tuple[str, ...], values: list[Any]) -> None:
        super().__init__(id=key.replace(".", "-"))
        self.key, self.about = key, info.description or ""
        self._choices = choices
        self._text = as_typed(key, values[0]) if len(values) == 1 else ""
        self._blank = _blank_text(key, info, values)

    def compose(self) -> ComposeResult:
        with HorizontalGroup():
            yield Label(
                literal(self.key.partition(".")[2].removesuffix(".method").removeprefix("speculation."))
            )
            if self._choices:
                chosen = next((name for name in self._choices if name.lower() == self._text.lower()), "")
                self._text = chosen
                options = [(literal(name), name) for name in self._choices]
                blank = [(literal(self._blank, MUTED), "")] if self._blank else []
                yield Select(blank + options, value=chosen, allow_blank=False, compact=True)
            else:
                suggester = _PathSuggester(self.key) if self.key.endswith((".path", ".draft_model")) else None
                yield Input(self._text, placeholder=self._blank, suggester=suggester, compact=True)
        yield Static(classes="field-error")

    @on(Input.Changed)
    @on(Select.Changed)
    def _changed(self, event: Input.Changed | Select.Changed) -> None:
        event.stop()
        # Both widgets also report their first value.
        if str(event.value) != self._text:
            self._text = str(event.value)
            self.post_message(self.Edited(self, self._text))

    def show_error(self, reason: str | None) -> None:
        self.set_class(reason is not None, "-invalid")
        self.query_one(".field-error", Static).update(literal(f"! {reason}" if reason else ""))
        for folded in self.ancestors if reason else ():
            if isinstance(folded, Collapsible):
                folded.collapsed = False


class SectionForm(VerticalGroup):
    def __init__(self, section: str, document: JobDocument) -> None:
        super().__init__(id=section, classes="panel")
        self.section = section
        self.border_title = section.capitalize()
        self._document = document
        registry = REGISTRIES.get(section)
        self.chooser = f"{section}.{registry.key}" if registry else None
        """The field that decides which others there are."""

    def compose(self) -> ComposeResult:
        if self.chooser:
            registry = REGISTRIES[self.section]
            values = [registry.resolve(name) for name in written_values(self._document, self.chooser)]
            summaries = " ".join(f"{name}: {summary}" for name, summary in registry.offered.items())
            yield FieldRow(self.chooser, FieldInfo(description=summaries), tuple(registry.offered), values)
        yield VerticalGroup(*self._fields(), classes="fields")

    async def show_fields(self, document: JobDocument) -> None:
        """Rebuilds all but the chooser, which keeps the focus."""
        self._document = document
        fields = self.query_one(".fields")
        async with fields.batch():
            await fields.remove_children()
            await fields.mount_all(self._fields())

    async def reload(self, document: JobDocument) -> None:
        self._document = document
        await self.recompose()

    def _fields(self) -> list[FieldRow | Collapsible]:
        hidden = {self.chooser, *fixed_fields(self._document, self.section)}
        fields = {
            key: (info, choices)
            for model in section_models(self._document, self.section)
            for key, info, choices in form_fields(model, self.section)
            if key not in hidden
        }
        values = {key: written_values(self._document, key) for key in fields}
        rows = [FieldRow(key, *fields[key], values[key]) for key in fields]
        shown = [row for row in rows if row.key.partition(".")[2] in _ALWAYS_SHOWN]
        folded = [row for row in rows if row not in shown]
        if not folded:
            return [*shown]
        changed = sum(values[row.key] != [None] for row in folded)
        return [*shown, Collapsible(*folded, title=f"more ({changed} set)" if changed else "more")]


def _blank_text(key: str, info: FieldInfo, values: list[Any]) -> str:
    """What applies while the field is left blank."""
    if len(values) > 1:
        return "sweep: " + ", ".join(as_typed(key, value) or "unset" for value in values)
    default = None if info.is_required() else info.get_default(call_default_factory=True)
    return "unset" if default in (None, (), {}) else f"{as_typed(key, default)} (default)"
