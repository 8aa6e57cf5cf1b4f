"""Has a run answer the turns of each conversation one after another, as a gateway would have met them."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field

from console.records import Question
from console.routing.sessions import Standing, previous_turns


@dataclass(slots=True)
class Turn:
    previous: "Turn | None" = None
    _standing: asyncio.Future[Standing] = field(default_factory=asyncio.Future)

    async def earlier(self) -> Standing:
        """Where its conversation stands, once the turn before it has been answered."""
        return await asyncio.shield(self.previous._standing) if self.previous else Standing()

    def settle(self, standing: Standing) -> None:
        self._standing.set_result(standing)


def in_turns(questions: list[Question], sticky: bool) -> Iterator[tuple[int, Question, Turn | None]]:
    """Each with its position. A turn comes after the one that it waits for."""
    if not sticky:
        yield from ((position, question, None) for position, question in enumerate(questions))
        return
    turns: dict[int, Turn] = {}
    for position, previous in previous_turns(questions).items():
        turns[position] = Turn(None if previous is None else turns[previous])
        yield position, questions[position], turns[position]
