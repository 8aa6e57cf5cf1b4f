"""Reads a gateway's record of any size in bounded memory: its latest requests, and an even sample of them all."""

import json
import random
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from console.analysis.statistics import ratio
from console.conversation import Conversation, ReplyForm
from console.drift.comparison import WINDOW
from console.drift.observation import Observation, chosen_side, observe
from console.drift.rescoring import Rescorer
from console.records import SIDES, Side

Line = dict[str, Any]

SAMPLE = 5000
MOST_PAIRS = 300


@dataclass
class Stretch:
    """Some of a record's lines, each known by where it starts in the file."""

    requests: int = 0
    private: int = 0
    chosen: Counter[Side | None] = field(default_factory=Counter)
    sample: list[int] = field(default_factory=list)
    latest: deque[int] = field(default_factory=lambda: deque(maxlen=WINDOW))
    edge_pairs: deque[int] = field(default_factory=lambda: deque(maxlen=MOST_PAIRS))
    """The latest that the policy kept on the edge, and that hold the cloud's reply too."""
    _draws: random.Random = field(default_factory=lambda: random.Random(0))

    @property
    def cloud_share(self) -> float | None:
        return ratio(self.chosen["cloud"], self.chosen["cloud"] + self.chosen["edge"])

    @property
    def edge_share(self) -> float | None:
        """Of the requests that are not private."""
        on_edge = self.chosen["edge"] - self.private
        return ratio(on_edge, on_edge + self.chosen["cloud"])

    def add(self, start: int, line: Line) -> None:
        self.requests += 1
        self.private += line.get("reason") == "private"
        self.chosen[chosen := _chosen(line)] += 1
        self.latest.append(start)
        if chosen == line["route"] == "edge" and isinstance(line.get("shadow"), dict):
            self.edge_pairs.append(start)
        # Reservoir sampling, which gives every line so far the same chance.
        if len(self.sample) < SAMPLE:
            self.sample.append(start)
        elif (place := self._draws.randrange(self.requests)) < SAMPLE:
            self.sample[place] = start


class Record:
    def __init__(self, file: BinaryIO, stamp: str) -> None:
        """Reads it to the end, while a gateway may be adding to it. `stamp` is that of the policy."""
        self._file, self.unreadable, start = file, 0, 0
        self.own, self.others = Stretch(), Stretch()
        """The lines that this policy served, and those that any other did."""
        for data in file:
            if line := _parsed(data):
                (self.own if line.get("policy") == stamp else self.others).add(start, line)
            elif data.strip() and not _is_half_written(data):
                self.unreadable += 1
            start += len(data)

    def data_at(self, start: int) -> bytes:
        self._file.seek(start)
        return self._file.readline()

    def observed(self, starts: Iterable[int], rescorer: Rescorer | None = None) -> list[Observation]:
        """A line that has gone since, as when the file was emptied, is left out."""
        lines = (_parsed(self.data_at(start)) for start in sorted(starts))
        return [_observed(line, rescorer) for line in lines if line]


def _is_half_written(data: bytes) -> bool:
    """Such a last line is no fault. A gateway writes no carriage return, so a line with one has been edited."""
    return data.startswith(b'{"at":') and not data.endswith(b"\n") and b"\r" not in data


def _parsed(data: bytes) -> Line | None:
    """None unless it is a request that a gateway answered, in this release or an earlier one."""
    try:
        line = json.loads(data)
    except (ValueError, RecursionError):
        return None
    is_request = isinstance(line, dict) and line.get("route") in SIDES and _is_chat(line.get("sent"))
    return line if is_request else None


def _is_chat(messages: object) -> bool:
    return isinstance(messages, list) and all(map(_is_message, messages))


def _is_message(message: object) -> bool:
    if not (isinstance(message, dict) and "role" in message):
        return False
    content = message.get("content")
    if isinstance(content, list):
        return all(isinstance(part, dict) for part in content)
    return content is None or isinstance(content, str)


def _score(line: Line) -> float | None:
    score = line.get("score")
    return score if isinstance(score, int | float) and 0 <= score <= 1 else None


def _chosen(line: Line) -> Side | None:
    return chosen_side(line["route"], line.get("reason"), _score(line))


def _observed(line: Line, rescorer: Rescorer | None) -> Observation:
    form = ReplyForm.of(line if isinstance(line.get("tools"), list) else line | {"tools": None})
    conversation, text = Conversation.around_question(line["sent"], form)
    question = line["question"] if isinstance(line.get("question"), str) else text.strip()
    session = line["session"] if isinstance(line.get("session"), str) else None
    private = line.get("reason") == "private"
    if rescorer:
        return rescorer.observe(question, conversation, session, private)
    return observe(question, conversation, session, private, _score(line), _chosen(line))
