"""The settings under `rules`, which come ahead of the router in a run and in the gateway alike."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator

from console.config.base import Settings

PrivateKind = Literal["card", "iban", "email", "phone", "secret"]
Text = Annotated[str, Field(min_length=1)]


class PrivateSettings(Settings):
    detect: tuple[PrivateKind, ...] = get_args(PrivateKind)
    """The kinds of text to look for: any of card, iban, email, phone and secret."""
    patterns: tuple[Text, ...] = ()
    """Your own regular expressions, in RE2's syntax. Write each in single quotes."""


class RuleSettings(Settings):
    private: PrivateSettings | None = None
    """A request that holds private text stays on the edge. `true` looks for every kind that is built in."""
    sticky: bool = False
    """A conversation stays on its side. It may move up to the cloud once, between two of the user's turns."""

    @field_validator("private", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any) -> Any:
        return ({} if value else None) if isinstance(value, bool) else value

    @property
    def any_is_on(self) -> bool:
        return self.private is not None or self.sticky


NO_RULES = RuleSettings()
