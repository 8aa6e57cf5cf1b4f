"""What `speed` found, as plain text, for the console and the command alike."""

from typing import Any

from console.analysis.speed import FEWEST_GROUPS, MethodSpeed, SpeedReport
from console.config.yaml_text import inline
from console.run.speed import SpeedPlan
from console.run.tables import Part, Rows
from console.text import NOT_AVAILABLE, duration, percent, rate

_COLUMNS = ["method", ">tok/s", ">speed-up [95%]", ">tok/pass", ">accepted", ">first token", ">same text"]


def not_tried(plan: SpeedPlan, report: SpeedReport | None) -> dict[str, str]:
    tried = {method.speculation["method"] for method in report.methods} if report else set()
    tried |= {name.split()[0] for name in report.failed} if report else set()
    return {name: reason for name, reason in plan.not_tried.items() if name not in tried}


def setting(report: SpeedReport | None) -> dict[str, Any] | None:
    """The `speculation` to use, if there were prompts enough to choose."""
    return (
        next((one.speculation for one in report.methods if one.name == report.use), None) if report else None
    )


def parts(plan: SpeedPlan, report: SpeedReport) -> list[Part]:
    rows = [_row(method, report.questions) for method in report.methods]
    notes = [
        f"{method.name} carried its window in {percent(method.window_share, 0)} of its passes."
        for method in report.methods
        if method.window_share is not None
    ]
    notes += [f"{name} was not tried: {reason}" for name, reason in not_tried(plan, report).items()]
    if any(method.identical < report.questions for method in report.methods):
        notes.append(
            "Some text differs: a wider pass can round a near-tie the other way, and vLLM samples anew."
        )
    return [("Speed, prompts included", Rows(_COLUMNS, rows)), *notes, "", _verdict(plan, report)]


def _verdict(plan: SpeedPlan, report: SpeedReport) -> str:
    if (chosen := setting(report)) is None:
        return (
            f"Too few prompts to choose: an interval needs {FEWEST_GROUPS} batches. Give it more questions."
        )
    verdict = "No method is surely faster than none." if report.use == "none" else f"Use {report.use}."
    fields = f"  backend: {plan.task.settings.backend}\n  speculation: {inline(chosen)}"
    return f"{verdict} In the job, under {plan.side}:\n{fields}"


def _row(method: MethodSpeed, questions: int) -> list[str]:
    interval = " [{:.2f}, {:.2f}]".format(*method.speedup_ci) if method.speedup_ci else ""
    return [
        method.name,
        rate(method.tokens_per_s),
        f"{method.speedup:.2f}x{interval}",
        NOT_AVAILABLE if method.tokens_per_pass is None else f"{method.tokens_per_pass:.2f}",
        percent(method.acceptance, 0),
        duration(method.ttft_s),
        f"{method.identical}/{questions}",
    ]
