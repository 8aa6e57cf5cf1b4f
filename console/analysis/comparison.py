"""Two stored runs side by side: what changed in their settings, and what that did."""

from dataclasses import dataclass

from console.analysis.leaderboard import Entry
from console.analysis.paired import SIGNIFICANT, Paired, paired
from console.config.diff import FieldDiff
from console.config.tuning import WhatIf
from console.records import SIDES
from console.store.database import Store
from console.store.history import results
from console.text import counted


@dataclass(frozen=True)
class RunComparison:
    first: Entry
    second: Entry
    paired: Paired
    what_if: WhatIf

    @property
    def title(self) -> str:
        return f"Run {self.second.id} against run {self.first.id}"

    @property
    def differing(self) -> list[FieldDiff]:
        """A side that only one of them uses is one row, and so is a field that only one router or backend has."""
        first, second = self.first.settings, self.second.settings
        lone = {side for side in SIDES if (side in self.first.run.job) != (side in self.second.run.job)}
        return [
            FieldDiff(name, first.get(name), second.get(name), True)
            for name in first | second
            if first.get(name) != second.get(name)
            # A run stored by an earlier release lacks the newer settings, which is as if they were empty.
            and not ((name not in first or name not in second) and (first | second)[name] in ([], {}))
            and (name.partition(".")[0] not in lone or name.partition(".")[2] == "model")
        ]

    @property
    def sentence(self) -> str:
        found, first, second = self.paired, self.first.id, self.second.id
        if found.difference is None or found.difference_ci is None or found.p_value is None:
            return "They have no graded question in common, so their accuracies cannot be compared."
        low, high = (100 * bound for bound in found.difference_ci)
        figures = f"{100 * found.difference:+.1f} points [{low:+.1f}, {high:+.1f}]"
        chance = "p < 0.001" if found.p_value < 0.001 else f"p = {found.p_value:.3f}"
        verdict = "more accurate" if found.difference > 0 else "less accurate"
        verdict = verdict if found.p_value < SIGNIFICANT else "not surely different"
        if any(one.summary and one.summary.judge for one in (self.first, self.second)):
            verdict += " (model-judged)"
        return (
            f"Run {second} is {verdict}: {figures} on {counted(found.questions, 'shared question')}, {chance}. "
            f"It alone got {found.only_second_right:,} right, and run {first} alone {found.only_first_right:,}."
        )


def compare(store: Store, first: Entry, second: Entry, what_if: WhatIf | None = None) -> RunComparison:
    return RunComparison(
        first, second, paired(results(store, first.id), results(store, second.id)), what_if or WhatIf()
    )
