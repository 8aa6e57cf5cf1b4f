"""What a router is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from console.conversation import NO_CONVERSATION, Conversation
from console.records import EdgeReply, Side
from console.telemetry.pressure import Pressure

UNSCORED = -1.0
"""Where routes are calculated, it stands for an edge reply that is a tool call. It is below every threshold."""


@dataclass(frozen=True, slots=True)
class RouterInput:
    """Holds only what the router declares that it reads. The cloud's reply has no place here."""

    question: str
    reply: EdgeReply | None = None
    pressure: Pressure | None = None
    right: Mapping[Side, bool] | None = None
    """Whether each side answered correctly, which takes the gold answer."""
    conversation: Conversation = NO_CONVERSATION


class Router(Protocol):
    def score(self, clues: RouterInput) -> float:
        """How much the question needs the cloud, from 0 to 1. The threshold is applied afterwards."""
