"""Why requests went where they did, for wherever routing is shown."""

from collections.abc import Mapping

from console.analysis.summary import Summary
from console.records import REASONS, Reason


def reasons_text(reasons: Mapping[Reason, int]) -> str | None:
    """None if the router decided every route."""
    if not any(count for reason, count in reasons.items() if reason != "score"):
        return None
    return ", ".join(f"{reason} {reasons[reason]:,}" for reason in REASONS if reasons.get(reason))


def reason_notes(run_id: int | None, summary: Summary | None) -> list[str]:
    if summary is None:
        return []
    notes = [f"Run {run_id}'s routes, by reason: {text}."] if (text := reasons_text(summary.reasons)) else []
    if summary.later_turns:
        notes.append(
            f"Run {run_id} held conversations on their side, so random routing and other thresholds cannot be "
            "worked out from it. `tune` gives them."
        )
    return notes
