"""What `drift` found, as lines and a table."""

from console.operations.drift import DriftResult
from console.text import counted, percent
from console.views.live_drift import share_text
from console.views.table import Headline, Part, Rows


def drift_parts(result: DriftResult) -> list[Part]:
    parts: list[Part] = [Headline(result.sentence), *(f"\n{text}" for text in result.findings)]
    if result.signals:
        rows = [
            [
                one.name,
                f"{one.requests:,}",
                f"{one.difference:.3f}",
                f"{one.limit:.3f}",
                "yes" if one.drifted else "no",
            ]
            for one in result.signals
        ]
        parts.append(("", Rows(["signal", ">requests", ">difference", ">limit", "drifted"], rows)))
    parts += ["", f"Cloud share: {share_text(result.cloud_share, result.expected_cloud_share)}."]
    if (quality := result.quality) and quality.promised is not None:
        parts.append(
            f"Quality: {percent(quality.kept)} of the cloud's by a model's judgement of "
            f"{counted(quality.pairs, 'pair')}, and at least {percent(quality.promised)} promised."
        )
        if any(one.name == "quality" and one.difference > 0 and not one.drifted for one in result.signals):
            parts.append(
                "That shortfall is within its limit, so it is no finding. More pairs narrow the limit."
            )
    return [*parts, *result.notes]
