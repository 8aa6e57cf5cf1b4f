"""What a judge, or an operator, said of a reply beside its reference."""

from dataclasses import dataclass
from typing import Literal

Preference = Literal["reply", "reference", "tie"]
"""Which of the two is the better."""


@dataclass(frozen=True, slots=True)
class Judgment:
    """A judge's verdicts on one pair, which it saw in both orders. None is a verdict that could not be read."""

    reply_first: Preference | None
    reference_first: Preference | None
    longer: Preference = "tie"
    """Which of the two has more characters."""

    @property
    def unreadable(self) -> bool:
        return self.reply_first is None or self.reference_first is None

    @property
    def flipped(self) -> bool:
        """Each order prefers a different reply, so the judge went by their places."""
        return {self.reply_first, self.reference_first} == {"reply", "reference"}

    @property
    def winner(self) -> Preference | None:
        """The one that wins more orders."""
        if self.unreadable:
            return None
        orders = [self.reply_first, self.reference_first]
        lead = orders.count("reply") - orders.count("reference")
        return "reply" if lead > 0 else "reference" if lead < 0 else "tie"

    @property
    def passed(self) -> bool | None:
        """Whether the reply is as good as the reference."""
        return None if self.unreadable else self.winner != "reference"
