"""Whether runs met their requirements, as sentences for the console and batch mode alike."""

import re

from console.analysis.requirements import Check
from console.analysis.summary import Summary
from console.run.state import RunState, SweepState
from console.text import counted

_OF_THE_CLOUD = re.compile(r"cloud\.((ttft|itl|latency|first_text)_s\.\w+|(total_)?tokens_per_s)")
_OF_A_QUESTION = re.compile(r"(subjects\..+\.)?(ttft|latency)_s\.\w+")


def check_lines(state: SweepState, met: bool) -> list[str]:
    """A line for each check that was met, or for each that was not."""
    return [_line(run, check) for run in state.started for check in state.checks_of(run) if check.met == met]


def checks_summary(state: SweepState) -> str:
    checks = state.checks
    if unmet := sum(not check.met for check in checks):
        return f"Requirements NOT MET: {unmet:,} of {counted(len(checks), 'check')} failed."
    if len(state.started) < len(state.runs):
        return "Requirements NOT MET: some runs did not start."
    return f"Requirements met: {counted(len(checks), 'check')} passed."


def _line(run: RunState, check: Check) -> str:
    bound = str(check.requirement).removeprefix(check.figure + check.operator)
    basis = " at an example price" if _is_example_cost(run, check) else ""
    basis += " (simulated)" if _is_simulated(run.summary, check) else ""
    found = f"{check.figure} is {_value_text(check)}{basis}, and must be {check.operator} {bound}"
    unfinished = "" if run.status == "done" else " The run did not finish, so it meets nothing."
    return f"{'met' if check.met else 'NOT MET'}: run {run.id} ({run.label}): {found}.{unfinished}"


def _is_example_cost(run: RunState, check: Check) -> bool:
    figure = "cloud.cost_usd" if check.figure.endswith("cloud_cost_usd") else check.figure
    examples = (f"{role}.cost_usd" for role, one in run.plan.job.models.items() if one.price_is_example)
    return check.value is not None and figure in examples


def _is_simulated(summary: Summary, check: Check) -> bool:
    if check.value is None:
        return False
    if _OF_THE_CLOUD.fullmatch(check.figure):
        return summary.cloud.timings_simulated
    return summary.timings_simulated and bool(_OF_A_QUESTION.fullmatch(check.figure))


def _value_text(check: Check) -> str:
    if check.value is None:
        return "not known"
    if isinstance(check.value, int):
        return str(check.value).lower()
    # Rounded to 0.8, a value of 0.79996 would seem to meet the bound that it missed.
    short, met_by = f"{check.value:.4g}", check.requirement.met_by
    return short if met_by(float(short)) == met_by(check.value) else repr(check.value)
