"""What the plan says of a record that holds both sides' replies."""

from collections.abc import Iterator

from console.planning.plan import RunPlan
from console.records import SIDES
from console.text import counted


def pair_notes(run: RunPlan) -> Iterator[str]:
    if not (counts := run.dataset.pairs):
        return
    if unpaired := counts.requests - counts.pairs:
        held = f"The record has both replies for {counts.pairs:,} of {counted(counts.requests, 'request')}"
        private = f" ({counts.private:,} private)" if counts.private else ""
        if counts.only:
            yield (
                f"{held}. The other {unpaired:,}{private} are left out. To use them too, and pay for the "
                "replies that they lack, set dataset.pairs_only to false."
            )
        else:
            yield f"{held}. The others are asked as any log's are, since dataset.pairs_only is false."
    spared = {side: sum(bool(one.stand_in(side)) for one in run.dataset.questions) for side in SIDES}
    parts = [f"the {side} in {counted(count, 'question')}" for side, count in spared.items() if count]
    if parts:
        yield (
            f"Recorded replies stand in for {' and for '.join(parts)}. They were made as each request was "
            "served, so this job's prompt and sampling settings do not change them. A run or `tune` "
            "asks again if you give it --remeasure."
        )
