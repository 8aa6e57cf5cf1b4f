"""A dataset row, read but not yet put into a prompt."""

from dataclasses import dataclass

from console.records import OPTION_LETTERS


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

    @property
    def text(self) -> str:
        options = (
            f"{letter}. {choice}" for letter, choice in zip(OPTION_LETTERS, self.choices, strict=False)
        )
        return "\n".join([self.stem, *options])

    @property
    def gist(self) -> tuple[str, frozenset[str]]:
        """The same for a question that is asked again with other spacing, case or order of options."""
        return " ".join(self.stem.casefold().split()), frozenset(choice.casefold() for choice in self.choices)
