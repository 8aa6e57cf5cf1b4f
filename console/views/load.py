"""A load test's plan and findings, as plain text, for the console and the command alike."""

from collections import Counter
from collections.abc import Iterator

from console.analysis.load_report import LoadReport
from console.analysis.load_search import HIGHEST_RATE, first_failure
from console.analysis.load_steps import Step
from console.operations.load_test import LoadResult
from console.planning.load import LoadPlan
from console.records import Reason, Side
from console.text import clock, counted, dollars, duration, percent
from console.views.costs import cost
from console.views.plan import replicas_text
from console.views.reasons import reasons_text
from console.views.table import Part, Rows

_COLUMNS = [">rate", ">sent", ">good", ">goodput", ">first p95", ">p50", ">p95", ">cloud", "result"]


def plan_lines(plan: LoadPlan) -> list[str]:
    options, requests = plan.options, counted(plan.most_requests, "request")
    sending = clock(plan.most_steps * options.duration_s)
    if options.rates:
        rates = ", ".join(f"{rate:g}" for rate in options.rates)
        steps = (
            f"It sends {rates} requests a second, for {options.duration_s:g} s each: {requests} in {sending}."
        )
    else:
        steps = (
            f"It searches in steps of {options.duration_s:g} s, and ends by {plan.most_steps} steps ({sending} "
            f"of sending), {requests} or {HIGHEST_RATE:g} a second."
        )
    sides = [
        f"{side}: {one.model} on {one.backend}{replicas_text(one, plan.job)}, {one.most_in_flight} at a time, "
        f"up to {counted(one.max_tokens, 'token')} a reply"
        for side, one in plan.sides.items()
    ]
    return [
        f"Load test of {plan.job.name}, routed by {plan.job.router.label}",
        *sides,
        steps,
        f"After each step, it waits up to {options.wait_s:g} s for the replies.",
        _what_is_good(plan),
        *(cost_sentences(plan) or [_without_a_bill(plan)]),
    ]


def _without_a_bill(plan: LoadPlan) -> str:
    if plan.max_cost_usd is None:
        return f"The most the cloud can cost is n/a: {_why_unpriced(plan, 'cloud')}."
    return "It costs nothing."


def _why_unpriced(plan: LoadPlan, side: Side) -> str:
    return f"{side}.price is {'only an example' if plan.sides[side].price_is_example else 'not set'}"


def cost_sentences(plan: LoadPlan) -> list[str]:
    """Empty if no side can bill anything."""
    sentences = []
    for side in plan.billed:
        if (ceiling := plan.ceiling_usd(side)) is None:
            sentences.append(f"What the {side} will cost is not known: {_why_unpriced(plan, side)}.")
        elif ceiling == plan.sides[side].max_cost_usd:
            sentences.append(
                f"The {side} can cost at most {dollars(ceiling)} ({side}.max_cost_usd ends the test)."
            )
        else:
            basis = "every request, a token for each prompt byte, full replies"
            sentences.append(f"The {side} can cost at most {dollars(ceiling)} ({basis}).")
    if len(sentences) > 1 and plan.max_cost_usd:
        sentences.append(f"Together they can cost at most {dollars(plan.max_cost_usd)}.")
    return sentences


def _what_is_good(plan: LoadPlan) -> str:
    return f"A good request gets {plan.options.limits}."


def load_parts(result: LoadResult) -> list[Part]:
    if not result.steps:
        return [spend_sentence(result)] if result.report.requests else []
    table = ("Steps, timed from each request's planned start", step_rows(result.report))
    return [result.report.sentence, table, "", *notes(result)]


def step_rows(report: LoadReport) -> Rows:
    rows = [_row(step) for step in sorted(report.steps, key=lambda step: step.rate)]
    return Rows(_COLUMNS, rows, spare=(">p50", ">sent"))


def _row(step: Step) -> list[str]:
    at_least = ">=" if step.misses["unfinished"] else ""
    causes = [f"{cause}: {count:,}" for cause, count in step.misses.items() if count]
    backlog = [f"{step.backlog} backlog"] if step.backlog else []
    return [
        f"{step.rate:g}",
        f"{step.sent:,}",
        # Rounded down, so that a step that fails never shows 95%.
        f"{100 * step.good // step.sent}%",
        f"{step.goodput:.2f}" if step.goodput < 10 else f"{step.goodput:.1f}",
        *(at_least + duration(wait) for wait in (step.ttft_s.p95, step.latency_s.p50, step.latency_s.p95)),
        percent(step.cloud_share, 0),
        ", ".join(["passed" if step.passed else "FAILED", *backlog, *causes]),
    ]


def notes(result: LoadResult) -> Iterator[str]:
    yield f"{_what_is_good(result.plan)} Goodput is good requests a second."
    if (failed := first_failure(result.steps)) and (side := failed.backlog):
        at_once = counted(result.plan.sides[side].most_in_flight, "request")
        yield f"The {side} gets {at_once} at a time. If it can take more, raise {side}.concurrency."
    if step := next((step for step in (failed, *result.steps) if step and step.first_error), None):
        yield f"The first error at {step.rate:g} a second: {step.first_error}"
    if reasons := reasons_text(sum((Counter(step.reasons) for step in result.steps), Counter[Reason]())):
        yield f"Routes in all steps, by reason: {reasons}."
    yield spend_sentence(result)


def spend_sentence(result: LoadResult) -> str:
    report, plan = result.report, result.plan
    sent = f"It sent {counted(report.requests, 'request')}"
    if result.spent_usd is None:
        unpriced = (side for side, usd in report.spent_usd.items() if usd is None)
        side = next(side for side in unpriced if not plan.sides[side].is_free(side))
        return f"{sent}. What it spent is n/a: {_why_unpriced(plan, side)}."
    spent = cost(result.spent_usd, report.tokens_estimated, report.spent_is_upper_bound)
    sentence = f"{sent}, and spent {spent}."
    if report.cut_off and plan.billed:
        return f"{sentence} That leaves out {report.cut_off:,} that did not finish, and may be billed."
    return sentence
