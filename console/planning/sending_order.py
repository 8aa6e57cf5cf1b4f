"""The order in which a load test sends a dataset's requests."""

import random
from collections import deque
from dataclasses import replace
from itertools import islice

from console.records import Question
from console.routing.sessions import previous_turns

# So many take turns. With fewer, a turn would often be due before the reply to the last one had begun. With
# many more, a short test would send nothing but first turns.
_OPEN_CONVERSATIONS = 32


def in_sending_order(questions: list[Question], seed: int, sticky: bool = False) -> list[Question]:
    """Shuffled, since a dataset that is sorted by subject would give each step different work.

    Under `sticky`, the conversations are shuffled, and each keeps its turns in order.
    """
    if not sticky:
        return random.Random(seed).sample(questions, len(questions))
    conversations = _conversations(questions)
    waiting = iter(random.Random(seed).sample(conversations, len(conversations)))
    taking_turns, ordered = deque(islice(waiting, _OPEN_CONVERSATIONS)), []
    while taking_turns:
        turns = taking_turns.popleft()
        ordered.append(turns.popleft())
        taking_turns.extend([turns] if turns else islice(waiting, 1))
    return ordered


def _conversations(questions: list[Question]) -> list[deque[Question]]:
    """Each gets a name. Known only by its opening, it would be taken for itself of the lap before."""
    conversations: list[list[Question]] = []
    ending_at: dict[int | None, list[Question]] = {}
    for position, previous in previous_turns(questions).items():
        # Where two go on from one request, such as "Hello", the second is a conversation of its own.
        if not (turns := ending_at.pop(previous, [])):
            conversations.append(turns)
        turns.append(questions[position])
        ending_at[position] = turns
    return [
        deque(replace(one, session=str(number)) if one.session or len(turns) > 1 else one for one in turns)
        for number, turns in enumerate(conversations)
    ]
