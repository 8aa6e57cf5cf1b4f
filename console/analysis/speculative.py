"""What the edge's drafts did in a run of the speculative router."""

from dataclasses import dataclass

from console.analysis.statistics import ratio
from console.config.job import Job
from console.config.routers import SpeculativeSettings
from console.records import Drafts, Role


@dataclass(frozen=True)
class SpeculativeSummary:
    """Of fresh and cached answers alike. The field names are those of the JSON output."""

    rounds: int
    """Each is one pass of the cloud's model. An answer's first reads its prompt."""
    drafted: int
    accepted: int
    bytes_up: int
    bytes_down: int
    break_even_rtt_ms: float | None
    """An estimate of the whole round trip, real and simulated, below which this beats plain streaming.

    It is 0 where there is none, and None until some answer has had a second round.
    """
    acceptance: float | None
    passes_per_token: float | None
    """Plain decoding takes 1."""
    rounds_ahead: int
    """Those whose draft was ready when the verdict before it came."""
    answers: int

    @classmethod
    def of(cls, total: Drafts | None, answers: int, tokens: int) -> "SpeculativeSummary":
        total = total or Drafts(0, 0, 0)
        # Streaming pays for an answer's first round trip too. Only the later ones use up the time saved.
        later_rounds = total.passes - answers
        return cls(
            rounds=total.passes,
            drafted=total.drafted,
            accepted=total.accepted,
            bytes_up=total.bytes_up,
            bytes_down=total.bytes_down,
            break_even_rtt_ms=max(1000 * total.spare_s / later_rounds, 0.0) if later_rounds > 0 else None,
            acceptance=ratio(total.accepted, total.drafted),
            passes_per_token=ratio(total.passes, tokens),
            rounds_ahead=total.made_ahead,
            answers=answers,
        )


def is_speculative(job: Job) -> bool:
    return isinstance(job.router, SpeculativeSettings)


def only_drafts(job: Job, role: Role) -> bool:
    """Such an edge has no answers of its own to count. Under `rules.private` it may have some."""
    return role == "edge" and is_speculative(job) and not job.rules.private
