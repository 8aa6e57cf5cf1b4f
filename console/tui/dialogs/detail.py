"""Text and tables in full, to scroll and to copy."""

from collections.abc import Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from console.records import Answer, Outcome
from console.text import duration, printable
from console.tui.dialogs.base import Dialog
from console.tui.drawing import literal, shortened
from console.views.run import when


class Detail(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,enter,q", "dismiss", "Close"),
        Binding("y", "copy", "Copy"),
    ]

    def __init__(self, title: str, sections: Mapping[str, str | None], at_end: bool = False) -> None:
        super().__init__()
        self._heading, self._at_end = title, at_end
        self._sections = {name: text for name, text in sections.items() if text is not None}

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog panel") as dialog:
            dialog.border_title = literal(self._heading)
            dialog.border_subtitle = "y copies, esc closes"
            for name, text in self._sections.items():
                yield Static(literal(name), classes="heading")
                yield Static(literal(shortened(text)), classes="section")

    def on_mount(self) -> None:
        if self._at_end:
            self.query_one(VerticalScroll).scroll_end(animate=False)

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(printable("\n\n".join(map("\n".join, self._sections.items()))))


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


def outcome_detail(outcome: Outcome) -> Detail:
    routed = outcome.route and outcome.score is not None
    sections = {
        "Question": outcome.question,
        "Route": f"{outcome.route}, on a score of {outcome.score:.3f}" if routed else None,
        "The edge's discarded reply": outcome.discarded.text if outcome.discarded else None,
        "Error": outcome.error,
        **(answer_sections(outcome.answer) if outcome.answer else {}),
        "Read as": outcome.prediction,
        "Gold": outcome.gold,
    }
    return Detail(f"{outcome.id}: {outcome.status}", sections)
