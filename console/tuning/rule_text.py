"""Says in plain words how the rules bear on a decision."""

from console.text import counted, percent
from console.tuning.report import RuleCounts, TuningReport


def forced_routes(report: TuningReport) -> list[str]:
    """Sentences that follow the share that stays on the edge."""
    if not (rules := report.rules):
        return []
    sentences, of_all = [], f"of the {counted(rules.questions, 'request')}"
    if rules.private:
        sentences.append(
            f"Private text keeps {rules.private:,} {of_all} there, so the cloud's figures are those of the cloud "
            "wherever the rules allow."
        )
    if rules.beyond_edge:
        later = ", or an earlier turn of theirs" if rules.later_turns else ""
        sentences.append(
            f"The cloud takes {rules.beyond_edge:,} {of_all} at any threshold, since the edge cannot serve "
            f"them{later}."
        )
    if rules.later_turns:
        sentences.append("A conversation that has moved to the cloud stays there.")
    if report.target.kind == "max_cloud" and report.edge and report.edge.cloud_share > report.target.value:
        sentences.append(
            f"No policy can {report.target}, since the least is {percent(report.edge.cloud_share)}."
        )
    return sentences


def unknown_quality(rules: RuleCounts | None) -> list[str]:
    if not (rules and rules.private_ungraded):
        return []
    return [
        f"That leaves out {counted(rules.private_ungraded, 'private request')}, whose quality is not known."
    ]


def not_left_to_a_router(rules: RuleCounts) -> str:
    return (
        f"Not counted, since no router decides them: {rules.private:,} that are private, and "
        f"{rules.beyond_edge:,} that are beyond the edge."
    )
