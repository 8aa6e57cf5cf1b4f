"""The learned router: a linear model of the cloud's gain, held as plain JSON and scored in plain Python."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from console.config.routers import Reads
from console.conversation import NO_CONVERSATION, Conversation
from console.errors import InputError, SettingError
from console.keys import question_key
from console.records import EdgeReply, Side
from console.routers.base import RouterInput
from console.routers.learning.context import Part, context_texts, turn_weights
from console.routers.learning.features import SHAPE_SIZE, reply_signals, shape, terms
from console.routers.learning.sizes import sizes
from console.routers.turns import user_turns
from console.store.stamps import stamp_of
from console.text import read_text

MOST_DEVIATIONS = 4.0
"""A measure counts as no further than this from its mean, so that one odd text cannot swamp the rest."""
SHAPE_GAMMA = 0.5 / SHAPE_SIZE
SEEN_KEY_LENGTH = 12
_LEAST_COST = 0.01
"""Of the mean cost. No request is free, however short it is."""

Number = Annotated[float, Field(ge=-1e12, le=1e12)]
Positive = Annotated[float, Field(ge=1e-12, le=1e12)]


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Vocabulary(_Data):
    terms: dict[str, tuple[Positive, Number]]
    """Each with its inverse document frequency and its weight."""

    def gain(self, text: str) -> float:
        return self.read(text)[0]

    def read(self, text: str) -> tuple[float, float]:
        """Its gain, and its mass: the sum of the squares of its known terms' TF-IDF."""
        total = squares = 0.0
        vocabulary = self.terms
        for term, count in Counter(filter(vocabulary.__contains__, terms(text))).items():
            strength, weight = vocabulary[term]
            if count > 1:
                strength *= 1 + math.log(count)
            total, squares = total + strength * weight, squares + strength * strength
        return total / math.sqrt(squares) if squares else 0.0, squares


class Scale(_Data):
    means: list[Number]
    deviations: list[Positive]

    def standard(self, values: list[float]) -> list[float]:
        return [
            min(max((value - mean) / deviation, -MOST_DEVIATIONS), MOST_DEVIATIONS)
            for value, mean, deviation in zip(values, self.means, self.deviations, strict=True)
        ]


class Shapes(_Data):
    """A question gains by how near its shape is to each of some typical ones."""

    scale: Scale
    landmarks: list[list[Number]]
    weights: list[Number]
    offset: Number

    def gain(self, question: str) -> float:
        point = self.scale.standard(shape(question))
        nearness = (math.exp(-SHAPE_GAMMA * math.dist(point, one) ** 2) for one in self.landmarks)
        return self.offset + sum(near * weight for near, weight in zip(nearness, self.weights, strict=True))


class ReplyModel(_Data):
    vocabulary: Vocabulary
    with_logprobs: bool
    scale: Scale
    weights: list[Number]

    def gain(self, question: str, reply: EdgeReply) -> float:
        signals = self.scale.standard(reply_signals(question, reply, self.with_logprobs))
        weighted = sum(value * weight for value, weight in zip(signals, self.weights, strict=True))
        return self.vocabulary.gain(reply.text) + weighted


class ConversationModel(_Data):
    typical_mass: Positive
    """Of one of the user's turns. A turn with as much counts as a whole question."""
    context: dict[Part, Vocabulary]
    """For each part that varied among the requests that it was fitted on."""

    def gain(self, clues: RouterInput) -> float:
        texts = context_texts(clues.question, clues.conversation) if self.context else {}
        return sum(vocabulary.gain(texts[part]) for part, vocabulary in self.context.items())


class Costs(_Data):
    """What the cloud adds to the bill for a request, as a multiple of what it adds for the mean one."""

    mean_gain: Number
    weights: list[Number]
    """One for each of `sizes`."""
    quantiles: list[Number] = Field(min_length=2)
    """Of `per_dollar`, for the router's own questions."""

    def per_dollar(self, gain: float, clues: RouterInput) -> float:
        cost = sum(size * weight for size, weight in zip(sizes(clues), self.weights, strict=True))
        return (self.mean_gain + gain) / max(cost, _LEAST_COST)


class LearnedRouter(_Data):
    format: Literal[1, 2, 3]
    models: dict[Side, str]
    """The pair that it was fitted to."""
    quantiles: list[Number] = Field(min_length=2)
    """Of the gains predicted for its own questions, each by a fit that had left that question out."""
    vocabulary: Vocabulary
    shapes: Shapes
    reply: ReplyModel | None
    fitted_on: list[str]
    """The `seen_key` of each of its questions."""
    conversations: ConversationModel | None = None
    """Format 1 has none, and reads only the last message from the user."""
    costs: Costs | None = None
    """Only format 3 has them, and it ranks by gain for each dollar."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if any(part and part.quantiles != sorted(part.quantiles) for part in (self, self.costs)):
            raise ValueError("its quantiles are out of order")
        if (self.format == 1) != (self.conversations is None) or (self.format == 3) == (self.costs is None):
            raise ValueError("its parts are not those of its format")
        self.score(RouterInput("", EdgeReply("")))  # Raises if any list has the wrong length.
        return self

    @property
    def reads(self) -> Reads:
        return "answer" if self.reply else "question"

    @property
    def reads_logprobs(self) -> bool:
        return self.reply is not None and self.reply.with_logprobs

    def gain(self, clues: RouterInput) -> float:
        """How much more likely the cloud is to be right than the edge, less the mean of that."""
        model = self.conversations
        turns = user_turns(clues.question, clues.conversation) if model else [clues.question]
        gains, masses = zip(*map(self.vocabulary.read, turns), strict=True)
        weights = turn_weights(list(masses), model.typical_mass) if model else [1.0]
        weighted = zip(turns, gains, weights, strict=True)
        gain = sum(weight * (own + self.shapes.gain(turn)) for turn, own, weight in weighted)
        gain += model.gain(clues) if model else 0.0
        if self.reply is None:
            return gain
        assert clues.reply is not None
        # The reply to "yes, do that" is an answer to the turn that carries the weight.
        return gain + self.reply.gain(turns[weights.index(max(weights))], clues.reply)

    def score(self, clues: RouterInput) -> float:
        return self.priced(self.rank(self.gain(clues)), clues)

    def rank(self, gain: float) -> float:
        """The share of its own questions that gain less, so a threshold of 0.7 sends about 30% to the cloud."""
        return _share_below(gain, self.quantiles)

    def gain_at(self, rank: float) -> float:
        """The inverse of `rank`."""
        knots, place = self.quantiles, rank * (len(self.quantiles) - 1)
        below = min(int(place), len(knots) - 2)
        return knots[below] + (place - below) * (knots[below + 1] - knots[below])

    def priced(self, rank: float, clues: RouterInput) -> float:
        """From a rank by gain to the score. With costs, that is the share that gain less for each dollar."""
        if self.costs is None:
            return rank
        return _share_below(self.costs.per_dollar(self.gain_at(rank), clues), self.costs.quantiles)


def _share_below(value: float, knots: list[float]) -> float:
    low, high, last = bisect_left(knots, value), bisect_right(knots, value), len(knots) - 1
    if low < high:
        return (low + high - 1) / 2 / last
    if low in (0, last + 1):
        return float(low > 0)
    return (low - 1 + (value - knots[low - 1]) / (knots[low] - knots[low - 1])) / last


def seen_key(question: str, conversation: Conversation = NO_CONVERSATION) -> str:
    return question_key(question, conversation)[:SEEN_KEY_LENGTH]


def load_learned(file: str) -> LearnedRouter:
    try:
        return _load(Path(file), stamp_of(Path(file)))
    except OSError as error:
        problem = f"{file} cannot be read: {error.strerror}."
    except InputError as error:
        problem = str(error)
    except ValidationError as error:
        newer = any(one["loc"] == ("format",) and one["type"] == "literal_error" for one in error.errors())
        problem = f"{file} is {'from a newer release' if newer else 'not a fitted router, or is damaged'}."
    raise SettingError("router.file", f"{problem} Name the .json file that `tune -o DIR` wrote.")


@lru_cache(maxsize=4)
def _load(file: Path, stamp: str) -> LearnedRouter:
    return LearnedRouter.model_validate_json(read_text(file, []))
