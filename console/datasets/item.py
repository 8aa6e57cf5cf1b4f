"""A dataset row, read but not yet put into a prompt."""

from dataclasses import dataclass, field

from console.conversation import NO_CONVERSATION, Conversation
from console.records import OPTION_LETTERS, Reference


@dataclass(slots=True)
class Item:
    id: str
    stem: str
    choices: tuple[str, ...]
    subject: str | None
    golds: tuple[str, ...]
    """Every accepted answer; for a multiple-choice question, the letter."""
    solution: str | None = None
    """The worked answer, where the file has one."""
    around: tuple[str, str] | None = None
    """What goes ahead of and behind it, where the file holds finished prompts."""
    context: str = ""
    detail: str = ""
    """Alpaca's `input`, which follows the question."""
    conversation: Conversation = NO_CONVERSATION
    has_history: bool = False
    """Its other turns come from columns beside the question's, which `columns.context: []` leaves out."""
    recorded: Reference | None = None
    session: str | None = None
    asked_at: float | None = None
    private: bool = False
    pair: tuple[Reference, ...] = ()
    fields: dict[str, str | None] = field(default_factory=dict)
    """The text for each of the template's fields, or None where it stands for the question or its options."""

    @property
    def asked(self) -> str:
        """The question with its context, and without its options."""
        if not (self.context or self.detail):
            return self.stem
        return "\n\n".join(filter(None, (self.context, "\n".join(filter(None, (self.stem, self.detail))))))

    @property
    def options(self) -> list[str]:
        return [f"{letter}. {choice}" for letter, choice in zip(OPTION_LETTERS, self.choices, strict=False)]

    @property
    def text(self) -> str:
        return "\n".join([self.asked, *self.options])

    @property
    def gist(self) -> tuple[str, frozenset[str]]:
        """The same for a question that is asked again with other spacing, case or order of options."""
        asked = " ".join([self.asked, *filter(None, self.fields.values())])
        return " ".join(asked.casefold().split()), frozenset(choice.casefold() for choice in self.choices)
