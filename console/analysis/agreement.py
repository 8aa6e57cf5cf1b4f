"""How often a judge agrees with an operator on which replies pass, and what follows from that.

A reply passes unless the reference is better, which is what a run counts. A tie is therefore a pass, whoever
gives it, and so is a pair on which the judge flipped.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Literal

from console.analysis.statistics import ratio, wilson_interval
from console.judgments import Judgment, Preference

Conclusion = Literal["poor", "too-few-verdicts", "holds-up"]

MOST_MISTAKES = 1 / 3
"""A judge is poor if it gets more than this share of the worse replies wrong, or of the good ones."""
FEWEST_PAIRS = 10
"""A share of fewer pairs decides nothing. Two mistakes in two would otherwise condemn a judge."""
MOST_MORE_VERDICTS = 1000


@dataclass(frozen=True)
class Share:
    count: int
    of: int

    @property
    def value(self) -> float | None:
        return ratio(self.count, self.of)

    @property
    def interval(self) -> tuple[float, float] | None:
        return wilson_interval(self.count, self.of)


@dataclass(frozen=True)
class Agreement:
    """The pairs that have both verdicts. The operator says whether a reply is good or worse."""

    good_passed: int = 0
    good_failed: int = 0
    worse_passed: int = 0
    worse_failed: int = 0

    @classmethod
    def of(cls, verdicts: Iterable[tuple[Judgment, Preference]]) -> "Agreement":
        """A pair whose judgment could not be read is left out, as it is from a run's accuracy."""
        cells = Counter((own != "reference", judgment.passed) for judgment, own in verdicts)
        return cls(cells[True, True], cells[True, False], cells[False, True], cells[False, False])

    @property
    def verdicts(self) -> int:
        return sum(astuple(self))

    @property
    def agreed(self) -> Share:
        return Share(self.good_passed + self.worse_failed, self.verdicts)

    @property
    def worse(self) -> Share:
        return Share(self.worse_passed + self.worse_failed, self.verdicts)

    @property
    def wrongly_passed(self) -> Share:
        """Of the worse replies. These are the losses that a run does not show."""
        return Share(self.worse_passed, self.worse.count)

    @property
    def wrongly_failed(self) -> Share:
        """Of the good replies."""
        return Share(self.good_failed, self.good_passed + self.good_failed)

    @property
    def kappa(self) -> float | None:
        """Cohen's: 1 is full agreement, and 0 is that of a judge that fails as many replies, but at random."""
        total, failed, worse = self.verdicts, self.good_failed + self.worse_failed, self.worse.count
        by_chance = failed * worse + (total - failed) * (total - worse)
        return ratio(total * self.agreed.count - by_chance, total**2 - by_chance)

    def corrected(self, failed_share: float) -> float | None:
        """Estimates the share of worse replies from the share that the judge failed, as Rogan and Gladen do.

        It divides by how much more often the judge fails a worse reply than a good one. Unless their intervals
        show that it does so at all, the quotient is noise, and there is no estimate.
        """
        caught, flagged = Share(self.worse_failed, self.worse.count), self.wrongly_failed
        if not caught.interval or not flagged.interval or caught.interval[0] <= flagged.interval[1]:
            return None
        catches, flags = caught.count / caught.of, flagged.count / flagged.of
        return min(max((failed_share - flags) / (catches - flags), 0.0), 1.0)

    @property
    def conclusion(self) -> Conclusion:
        return self._conclusion(1.0)

    @property
    def more_needed(self) -> int | None:
        """How many more verdicts, in tens, would bring a conclusion if the shares stayed as they are.

        It is None if even the most that anyone would give would not. A kind of reply that has not been seen yet
        is taken to come next, and to be judged rightly.
        """
        if self.conclusion != "too-few-verdicts":
            return 0
        good_passed = self.good_passed if self.wrongly_failed.of else 1
        worse_failed = self.worse_failed if self.wrongly_passed.of else 1
        seen = Agreement(good_passed, self.good_failed, self.worse_passed, worse_failed)
        for more in range(10, MOST_MORE_VERDICTS + 1, 10):
            if seen._conclusion((self.verdicts + more) / seen.verdicts) != "too-few-verdicts":
                return more
        return None

    def _conclusion(self, scale: float) -> Conclusion:
        """As if every count were `scale` times as large."""
        disagreed = Share(self.verdicts - self.agreed.count, self.verdicts)
        overall, *by_kind = (
            _bounds(share, scale) for share in (disagreed, self.wrongly_passed, self.wrongly_failed)
        )
        if any(low > MOST_MISTAKES for low, _ in (overall, *by_kind)):
            return "poor"
        return "holds-up" if all(high < MOST_MISTAKES for _, high in by_kind) else "too-few-verdicts"


def _bounds(share: Share, scale: float) -> tuple[float, float]:
    enough = share.of * scale >= FEWEST_PAIRS
    return (enough and wilson_interval(share.count * scale, share.of * scale)) or (0.0, 1.0)
