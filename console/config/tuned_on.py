"""The section `tuned_on` of a policy: figures of its tuning set, which `drift` compares traffic with.

`tune` writes it. It holds no text, and it changes no route and no answer.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from console.config.base import Settings

WORD_BUCKETS = 256

Share = Annotated[float, Field(ge=0, le=1)]
Independent = Annotated[float, Field(ge=1)]
"""How many independent requests a figure is worth. The turns of a conversation count for about one."""
Quantiles = Annotated[tuple[Annotated[float, Field(ge=0, le=1e12)], ...], Field(min_length=2)]
"""At even steps, from the least value to the greatest."""


class TunedLengths(Settings):
    independent: Independent
    characters: Quantiles


class TunedWording(Settings):
    sketch: str = Field(pattern=rf"^[0-9a-f]{{{2 * WORD_BUCKETS}}}$")
    """The mean of the questions' sketches, as a signed byte for each bucket."""
    scale: Share
    """What a byte of 1 stands for."""
    spread: float = Field(ge=0, le=2)
    """The mean squared distance of a question's sketch from that mean."""
    noise: float = Field(ge=0, le=10)
    """The squared distance that chance puts between that mean and the true one."""
    freedom: float = Field(ge=1)
    """The number of directions in which the sketches vary."""


class TunedScores(Settings):
    independent: Independent
    unseen: Quantiles
    """Each question's score by a fit that had left it out."""
    seen: Quantiles | None = None
    """Their scores by the router that is served, if it was fitted on them. A repeated question gets that one."""
    scored: Share
    """The share of the requests that get a score."""
    first_turns_only: bool = False
    """Under `rules.sticky`, whether a later turn gets a score depends on the earlier scores."""


class TunedRouting(Settings):
    key: str
    """A digest of the router and the rules, apart from the threshold. It shows whether they were edited."""
    threshold: Share | None = None
    independent: Independent
    cloud_share: Share | None = None
    """None if only a record's pairs were tuned on, under rules that send other requests another way."""
    scores: TunedScores | None = None


class TunedQuality(Settings):
    basis: Literal["gold", "reference", "judge"]
    judge: str | None = None
    against_the_cloud: bool
    """Whether the cloud's own replies were the references, as they are for shadow pairs."""
    kept: float = Field(ge=0)
    promised: float = Field(ge=0)
    """The share of the cloud's quality that the policy keeps at least."""


class TunedOn(Settings):
    requests: int = Field(ge=1)
    lengths: TunedLengths | None = None
    wording: TunedWording | None = None
    """Neither counts private requests, so both are missing if nearly all were private."""
    routing: TunedRouting
    quality: TunedQuality | None = None


@dataclass(frozen=True)
class Expectation:
    """What the figures lead one to expect of a policy's traffic, allowing for edits since it was tuned."""

    tuned: TunedOn
    stamp: str
    """It marks the lines of a record that were served under this policy."""
    scores: TunedScores | None = None
    cloud_share: float | None = None
    repeated_cloud_share: float | None = None
    """What the tuning set itself would get. A fitted router is surer of the questions that it has seen."""
    edit: str | None = None
    """What has been edited or cannot be compared, and what follows from that."""
