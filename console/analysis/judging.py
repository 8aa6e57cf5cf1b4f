"""How a run's judge behaved. The field names are those of the JSON output."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from console.judgments import Judgment
from console.replica_reading import ReplicaReading
from console.text import counted, percent

_MOST_UNSOUND = 1 / 3
# From this many pairs on, a share this high is a habit of the judge's and not chance.
_ENOUGH_PAIRS, _NEARLY_ALWAYS = 20, 0.9


@dataclass(frozen=True)
class JudgeSummary:
    model: str
    pairs: int
    """Those that the judge saw, each in both orders. A reply that equals its reference is not among them."""
    flipped: int
    unreadable: int
    cost_usd: float | None
    """Of all their verdicts, cached or not."""
    unreliable: bool = False
    ties: int = 0
    """Pairs that were a tie in both orders."""
    longer_won: int = 0
    shorter_won: int = 0
    generated: int = 0
    cached: int = 0
    tokens_estimated: bool = False
    failed: int = 0
    """Questions that are errors because the judge gave no answer. They are not among `pairs`."""
    cost_is_example: bool = False
    replicas: list[ReplicaReading] = field(default_factory=list)

    @property
    def warnings(self) -> Iterator[str]:
        if self.unreliable:
            yield self.why_unreliable
        if self.pairs >= _ENOUGH_PAIRS and self.ties >= _NEARLY_ALWAYS * self.pairs:
            yield (
                f"the judge called {self.ties:,} of {counted(self.pairs, 'pair')} a tie, and a tie passes. "
                "It may not be telling replies apart, so compare it with your own verdicts: "
                "cloudedge-console check-judge"
            )

    @property
    def why_unreliable(self) -> str:
        counts = f"{self.flipped:,} flipped with the order, and {self.unreadable:,} had no verdict"
        fix = "Use a stronger judge"
        if self.unreadable > self.flipped:
            fix += ", or raise judge.max_tokens if its replies were cut off"
        return (
            f"the judge is unreliable: of {counted(self.pairs, 'pair')}, {counts}. That is "
            f"{percent((self.flipped + self.unreadable) / self.pairs, 0)}, and the limit is a third, so the "
            f"model-judged figures say little about the replies. {fix}."
        )


@dataclass
class JudgeCounts:
    pairs: int = 0
    flipped: int = 0
    unreadable: int = 0
    ties: int = 0
    longer_won: int = 0
    shorter_won: int = 0
    failed: int = 0

    def add(self, judgment: Judgment) -> None:
        self.pairs += 1
        self.flipped += judgment.flipped
        self.unreadable += judgment.unreadable
        self.ties += judgment.reply_first == judgment.reference_first == "tie"
        if judgment.winner in ("reply", "reference") and judgment.longer != "tie":
            self.longer_won += judgment.winner == judgment.longer
            self.shorter_won += judgment.winner != judgment.longer

    @property
    def unreliable(self) -> bool:
        return self.pairs > 0 and (self.flipped + self.unreadable) / self.pairs > _MOST_UNSOUND
