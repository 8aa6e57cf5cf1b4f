"""The check on a judge, as plain text, for the console and the command alike."""

from console.analysis.agreement import Share
from console.analysis.judge_check import JudgeCheck
from console.operations.check_judge import CheckResult, Imported
from console.text import NOT_AVAILABLE, counted, percent
from console.views.table import Part, Rows


def check_title(result: CheckResult) -> str:
    return f"The judge of run {result.run}" + (f": {result.judge}" if result.judge else "")


def imported_text(imported: Imported) -> str:
    changed = f", and changed {imported.changed:,} that you had given before" if imported.changed else ""
    return f"Stored {counted(imported.new, 'new verdict')}{changed}."


def check_parts(check: JudgeCheck) -> list[Part]:
    """The figures behind the check's sentence."""
    seen, agreement, kappa = check.seen, check.agreement, check.agreement.kappa
    counts = (
        f"It saw {counted(seen.pairs, 'pair')}: {seen.flipped:,} flipped, {seen.unreadable:,} unreadable, "
        f"{agreement.verdicts:,} with your verdict."
    )
    if not agreement.verdicts:
        return [counts]
    shares = {
        "agreement on pass or fail": agreement.agreed,
        "worse replies that it passed": agreement.wrongly_passed,
        "good replies that it failed": agreement.wrongly_failed,
    }
    against = [[name, *_cells(share)] for name, share in shares.items()]
    against.append(["Cohen's kappa", "", NOT_AVAILABLE if kappa is None else f"{kappa:.2f}", ""])
    losses = [["by your verdicts", *_cells(agreement.worse)]]
    for side, one in check.losses.items():
        losses.append([f"{side}, model-judged", *_cells(one.failed)])
        losses.append([f"{side}, corrected (an estimate)", "", percent(one.corrected, 0), ""])
    columns = ["", ">pairs", ">share", ">95% interval"]
    return [
        counts,
        ("The judge against your verdicts", Rows(columns, against)),
        ("Judged replies that are worse than their reference", Rows(columns, losses)),
    ]


def _cells(share: Share) -> list[str]:
    interval = "{:.0%} to {:.0%}".format(*share.interval) if share.interval else NOT_AVAILABLE
    return [f"{share.count:,} of {share.of:,}", percent(share.value, 0), interval]
