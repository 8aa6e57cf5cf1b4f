"""Dialogs: a question before something costly, and a text in full."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from console.errors import OperatorError
from console.records import Answer
from console.run.tables import when
from console.text import duration
from console.tui.drawing import literal


class Confirm(ModalScreen[None]):
    AUTO_FOCUS = "#yes"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "accept", "Yes"),
        Binding("escape,n", "dismiss", "No"),
    ]

    def __init__(self, title: str, text: str, verb: str, then: Callable[[], object]) -> None:
        super().__init__()
        self._heading, self._text, self._verb, self._then = title, text, verb, then

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog panel") as dialog:
            dialog.border_title = literal(self._heading)
            yield Static(literal(self._text))
            with HorizontalGroup():
                yield Button(f"{self._verb} (y)", id="yes", variant="primary", compact=True)
                yield Button("Back (esc)", compact=True)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        await self.run_action("accept" if event.button.id == "yes" else "dismiss")

    def action_accept(self) -> None:
        self.dismiss()
        self.app.call_later(self._then)


class AskFile(ModalScreen[None]):
    """Stays open, with the reason, until `then` takes the file without an error."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back")]

    def __init__(self, title: str, suggested: str, then: Callable[[Path], object]) -> None:
        super().__init__()
        self._heading, self._suggested, self._then = title, suggested, then

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog panel", can_focus=False) as dialog:
            dialog.border_title, dialog.border_subtitle = literal(self._heading), "enter saves, esc goes back"
            yield Input(self._suggested, compact=True)
            yield Static()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self._then(Path(os.path.expanduser(event.value.strip())).absolute())  # noqa: PTH111
        except OperatorError as error:
            self.query_one(Static).update(literal(f"! {error}", "$text-error"))
        else:
            self.dismiss()


class Detail(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q", "dismiss", "Close")]

    def __init__(self, title: str, sections: Mapping[str, str | None]) -> None:
        super().__init__()
        self._heading, self._sections = title, sections

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog panel") as dialog:
            dialog.border_title = literal(self._heading)
            dialog.border_subtitle = "esc closes"
            for name, text in self._sections.items():
                if text is not None:
                    yield Static(literal(name), classes="heading")
                    yield Static(literal(text), classes="section")


def answer_sections(answer: Answer) -> dict[str, str]:
    usage, timing = answer.usage, answer.timing
    tokens = f"{usage.prompt_tokens:,} tokens in, {usage.completion_tokens:,} out"
    if drafts := answer.drafts:
        tokens += f", {drafts.accepted:,} of {drafts.drafted:,} drafted tokens accepted"
    return {
        "Reply": answer.text or "(empty)",
        "Measured": (
            f"{tokens}{' (estimated)' if usage.estimated else ''}; finished by {answer.finish_reason}\n"
            f"first token {duration(timing.ttft_s)}, whole reply {duration(timing.latency_s)}\n"
            f"{answer.conditions}; {when(answer.created_at)}"
        ),
    }
