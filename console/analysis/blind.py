"""A run's pairs as an operator sees them, with nothing that tells the reply from the reference.

The order of the pairs, and the places of the two replies, are drawn from the pair's key. A sheet can therefore be
read back at any time, and in any store that has the run. Sheets depend on these draws, so they never change.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from console.graders.judge import Verdict
from console.judgments import Preference
from console.keys import digest
from console.store.judged import JudgedPair

_CODE_CHARS = 12


@dataclass(frozen=True)
class BlindPair:
    pair: JudgedPair

    @property
    def code(self) -> str:
        """It starts with a word, so that no spreadsheet takes it for a number."""
        return f"pair-{self.pair.key[:_CODE_CHARS]}"

    @property
    def replies(self) -> tuple[str, str]:
        """Reply A and reply B. Some models start every reply with a space, which would give them away."""
        reply, reference = self.pair.reply.strip(), self.pair.reference.strip()
        return (reply, reference) if self._reply_is_a else (reference, reply)

    def preference(self, verdict: Verdict) -> Preference:
        if verdict == "tie":
            return "tie"
        return "reply" if (verdict == "a") == self._reply_is_a else "reference"

    @property
    def _reply_is_a(self) -> bool:
        return int(digest(["place", self.pair.key]), 16) % 2 == 0


def decided_pairs(pairs: Iterable[JudgedPair]) -> dict[str, JudgedPair]:
    """By key, those on which the judge can be right or wrong, because both of its verdicts could be read."""
    return {one.key: one for one in pairs if not one.judgment.unreadable}


def awaiting_verdict(pairs: Iterable[JudgedPair], given: Container[str]) -> list[BlindPair]:
    """In a random order, so that however many the operator goes through, they are a fair sample."""
    waiting = {digest(["order", key]): one for key, one in decided_pairs(pairs).items() if key not in given}
    return [BlindPair(waiting[place]) for place in sorted(waiting)]
