"""A form for one section of the job, built from its settings models."""

from pydantic.fields import FieldInfo
from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup
from textual.widget import Widget
from textual.widgets import Button, Collapsible

from console.config.document import JobDocument
from console.config.editing import (
    fixed_fields,
    form_fields,
    form_values,
    idle_fields,
    is_shown,
    section_models,
    written_values,
)
from console.config.registry import BACKENDS, REGISTRIES
from console.errors import SettingError
from console.planning.checks import not_installed
from console.tui.keys import ARROWS_MOVE_FOCUS
from console.tui.widgets.field_row import FieldRow

_UNFOLDED = {
    *("path", "limit", "shots"),
    *("model", "base_url", "api_key_env", "max_tokens", "speculation.method", "speculation.draft_model"),
    *("threshold", "file", "cloud_label", "confidence"),
    *("private", "private.detect", "private.patterns", "sticky"),
    *("address", "wait_s"),
    *("drafter", "num_tokens", "draft_ahead"),
    *("rtt_ms", "jitter_ms", "uplink_mbps", "downlink_mbps"),
}
_DECIDING = ("speculation.method", "private", "replicas")
"""The fields that decide which others of their section have a use."""


class SectionForm(VerticalGroup):
    BINDINGS = ARROWS_MOVE_FOCUS

    def __init__(self, section: str, document: JobDocument) -> None:
        super().__init__(id=section, classes="panel")
        self.section = section
        self.border_title = "Network (simulated)" if section == "network" else section.capitalize()
        self._show(document)
        registry = REGISTRIES.get(section)
        self._chooser = f"{section}.{registry.key}" if registry else None
        """The field that decides which others there are."""

    def _show(self, document: JobDocument) -> None:
        self._document = document
        self.display = is_shown(document, self.section)

    def compose(self) -> ComposeResult:
        if not self.display:
            return
        if self._chooser:
            registry = REGISTRIES[self.section]
            values = [registry.resolve(name) for name in written_values(self._document, self._chooser)]
            summaries = " ".join(f"{name}: {summary}" for name, summary in registry.offered.items())
            lacking = {name: not_installed(name) or "" for name in registry.offered if registry is BACKENDS}
            yield FieldRow(
                self._chooser, FieldInfo(description=summaries), tuple(registry.offered), values, lacking
            )
        yield VerticalGroup(*self._body(), classes="fields")

    async def follow(self, document: JobDocument, edited: str) -> None:
        """After an edit anywhere. The field that has the focus is never rebuilt."""
        self._show(document)
        # Emptying a panel's only field, to type another value, must not take the panel away.
        self.display |= edited.startswith(f"{self.section}.")
        if self.display and not self.children:
            await self.recompose()
        elif edited == self._chooser:
            fields = self.query_one(".fields")
            async with fields.batch():
                await fields.remove_children()
                await fields.mount_all(self._body())
        elif edited in ("router.name", *(f"{self.section}.{name}" for name in _DECIDING)):
            idle = idle_fields(document, self.section)
            for row in self.query(FieldRow):
                row.display = row.key not in idle
        elif edited == f"{self.section}.price":
            # Choosing `auto` drops the rates that were typed, so their rows are made again.
            await self.query(FieldRow).filter(".-rate").remove()
            rates = [row for row in self._rows(folded=True) if row.has_class("-rate")]
            await self.query_one(".folded").mount_all(rates, after=f"#{self.section}-price")

    async def reload(self, document: JobDocument) -> None:
        self._show(document)
        await self.recompose()

    def _fields(self, folded: bool) -> dict[str, tuple[FieldInfo, tuple[str, ...]]]:
        hidden = {self._chooser, *fixed_fields(self._document, self.section)}
        return {
            key: (info, choices)
            for model in section_models(self._document, self.section)
            for key, info, choices in form_fields(model, self.section)
            if key not in hidden and folded != (key.partition(".")[2] in _UNFOLDED)
        }

    def _rows(self, folded: bool) -> list[FieldRow]:
        idle = idle_fields(self._document, self.section)
        rows = [
            FieldRow(key, *one, form_values(self._document, key)) for key, one in self._fields(folded).items()
        ]
        for row in rows:
            row.display = row.key not in idle
            row.set_class(row.key.startswith(f"{self.section}.price."), "-rate")
        return rows

    def _body(self) -> list[Widget]:
        body: list[Widget] = [*self._rows(folded=False)]
        if self.section == "dataset":
            actions = {"Browse…": "screen.browse", "Preview prompts": "screen.prompts"}
            buttons = (Button(text, action=action, compact=True) for text, action in actions.items())
            body.append(HorizontalGroup(*buttons, classes="actions"))
        if folded := self._fields(folded=True):
            changed = sum(form_values(self._document, key) != [None] for key in folded)
            title = f"more ({changed} set)" if changed else "more"
            body.append(Collapsible(VerticalGroup(classes="folded"), title=title))
        return body

    async def on_collapsible_expanded(self) -> None:
        """Most fields are never opened, and building them all would double the time to start."""
        if (folded := self.query_one_optional(".folded")) and not folded.children:
            await folded.mount_all(self._rows(folded=True))

    async def show_error(self, error: SettingError | None) -> None:
        is_folded = error and error.field in self._fields(folded=True)
        if is_folded and (more := self.query_one_optional(Collapsible)):
            more.collapsed = False
            await self.on_collapsible_expanded()
        for row in self.query(FieldRow):
            row.show_error(error.reason if error and error.field == row.key else None)
