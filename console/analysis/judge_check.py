"""A run's judge, checked against the operator's own verdicts, and what that comes to in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from console.analysis.agreement import FEWEST_PAIRS, MOST_MORE_VERDICTS, Agreement, Conclusion, Share
from console.analysis.blind import decided_pairs
from console.analysis.judging import JudgeCounts
from console.judgments import Preference
from console.records import SIDES, Side
from console.store.database import Store
from console.store.judged import JudgedPair, judged_pairs
from console.store.own_verdicts import own_verdicts
from console.text import counted, percent


@dataclass(frozen=True)
class Losses:
    """One side's replies that are worse than their reference."""

    failed: Share
    """As the judge has it."""
    corrected: float | None
    """An estimate that allows for the judge's mistakes."""


@dataclass(frozen=True)
class JudgeCheck:
    """A reply that equals its reference was never shown to the judge, so it is in none of these figures."""

    seen: JudgeCounts
    """All the pairs of the run."""
    waiting: int
    """The pairs on which the operator can still give a verdict."""
    agreement: Agreement
    losses: Mapping[Side, Losses]

    @classmethod
    def of(cls, pairs: Sequence[JudgedPair], own: Mapping[str, Preference]) -> "JudgeCheck":
        decided = decided_pairs(pairs)
        agreement = Agreement.of((one.judgment, own[key]) for key, one in decided.items() if key in own)
        losses = {}
        for side in SIDES:
            passed = [one.judgment.passed for one in pairs if one.side == side]
            failed = Share(passed.count(False), len(passed) - passed.count(None))
            if failed.value is not None:
                losses[side] = Losses(failed, agreement.corrected(failed.value))
        seen = JudgeCounts()
        for one in pairs:
            seen.add(one.judgment)
        return cls(seen, len(decided) - agreement.verdicts, agreement, losses)

    @property
    def conclusion(self) -> Conclusion:
        return "poor" if self.seen.unreliable else self.agreement.conclusion

    @property
    def more_needed(self) -> int | None:
        return 0 if self.seen.unreliable else self.agreement.more_needed

    @property
    def sentence(self) -> str:
        if self.conclusion == "holds-up":
            return f"The judge holds up. {self._mistakes}"
        if self.conclusion == "too-few-verdicts":
            return (
                f"There are too few verdicts to tell whether the judge is good. {self._lack}{self._next_step}"
            )
        reasons = [self._mistakes] if self.agreement.conclusion == "poor" else []
        if self.seen.unreliable:
            count = f"{self.seen.flipped + self.seen.unreadable:,} of {counted(self.seen.pairs, 'pair')}"
            reasons.append(f"On {count}, its verdict flipped with the order or could not be read.")
        return f"The judge is poor. {' '.join(reasons)} Do not rely on its figures. Use a stronger judge."

    @property
    def _mistakes(self) -> str:
        passed, failed = self.agreement.wrongly_passed, self.agreement.wrongly_failed
        return (
            f"It agreed with you on {percent(self.agreement.agreed.value, 0)} of "
            f"{counted(self.agreement.verdicts, 'pair')}. It passed {passed.count:,} of the {passed.of:,} that "
            f"you found worse, and failed {failed.count:,} of the {failed.of:,} that you found good."
        )

    @property
    def _lack(self) -> str:
        """Where the edge is good, many verdicts can hold few of the replies that test a judge."""
        worse = self.agreement.worse
        if worse.count >= FEWEST_PAIRS or worse.of < 2 * FEWEST_PAIRS:
            return ""
        return (
            f"You found {worse.count:,} of {worse.of:,} replies worse, and it takes {FEWEST_PAIRS} to see "
            "whether the judge catches them. "
        )

    @property
    def _next_step(self) -> str:
        more = self.more_needed
        if more is None:
            return f"At these shares, even {MOST_MORE_VERDICTS:,} more would not settle it."
        advice = f"Give about {more:,} more." if self.agreement.verdicts else f"Give at least {more:,}."
        if more <= self.waiting:
            return advice
        left = f"only {counted(self.waiting, 'pair')}" if self.waiting else "no pair"
        return f"{advice} This run has {left} left, so you may need a run with more questions."

    def to_dict(self) -> dict[str, Any]:
        agreement = self.agreement
        shares = {
            "agreement": agreement.agreed,
            "worse_passed": agreement.wrongly_passed,
            "good_failed": agreement.wrongly_failed,
            "found_worse": agreement.worse,
        }
        losses = {
            side: {"judged": _share_json(one.failed), "corrected_estimate": one.corrected}
            for side, one in self.losses.items()
        }
        return {
            **{name: getattr(self.seen, name) for name in ("pairs", "flipped", "unreadable")},
            "waiting": self.waiting,
            "verdicts": agreement.verdicts,
            **{name: _share_json(share) for name, share in shares.items()},
            "kappa": agreement.kappa,
            "losses": losses,
            **{name: getattr(self, name) for name in ("conclusion", "more_needed", "sentence")},
        }


def _share_json(share: Share) -> dict[str, Any]:
    return {"count": share.count, "of": share.of, "share": share.value, "ci": share.interval}


def judge_check(store: Store, run_id: int) -> JudgeCheck | None:
    """None unless the operator has given a verdict on one of the run's pairs."""
    if not (own := own_verdicts(store)):
        return None
    check = JudgeCheck.of(judged_pairs(store, run_id), own)
    return check if check.agreement.verdicts else None
