"""The five lines that say what to deploy, for a reader who will look at no table."""

from console.config.tuning import Limits
from console.datasets.traffic import DAY_S
from console.text import counted, duration, percent, percent_at_least
from console.tuning.report import BOUND_CONFIDENCE, CandidateFigures, Monthly, Policy, TuningReport
from console.tuning.rule_text import forced_routes, unknown_quality

_MILLION = 1_000_000
_MEASURES = {"gold": "right", "reference": "agreement with the reference", "judge": "by a model's judgement"}


def answer_lines(report: TuningReport, next_step: str) -> list[str]:
    """`next_step` says how to put the policy to use. Without a policy there is less to say."""
    models, policy = report.examined, report.policy
    assert models
    if policy is None:
        lines = [f"There is no decision yet on {models.edge} and {models.cloud}.", report.sentence]
        if report.verdict == "over-limits":
            return [*lines, _higher_limits(report.limits)]
        return lines + ([_more_questions(report)] if report.questions_needed else [])
    pays = report.verdict in ("route", "edge-only")
    return [
        _deployment(report, policy, models),
        " ".join([_share(policy), *forced_routes(report)]),
        " ".join([_quality(report, policy, models), *unknown_quality(report.rules)]),
        f"{_saving(report, policy)} {_latency(report, policy)}",
        next_step if pays else _what_would_change_it(report),
    ]


def _deployment(report: TuningReport, policy: Policy, models: CandidateFigures) -> str:
    edge, cloud = models.edge, models.cloud
    if report.verdict == "route":
        return (
            f"Deploy {edge} on the edge and {cloud} in the cloud, with the {policy.name} router at threshold "
            f"{policy.threshold:.15g}."
        )
    if report.verdict == "edge-only" and report.rules and report.rules.beyond_edge:
        return f"Deploy {edge} on the edge, with {cloud} only for the requests that it cannot serve."
    if report.verdict == "cloud-only" and report.rules and report.rules.private:
        return f"Routing to {edge} does not pay, so use {cloud}, with {edge} only for the private requests."
    if report.verdict == "edge-only":
        return f"Deploy {edge} on the edge, with no router and without {cloud}."
    if report.verdict == "cloud-only":
        return f"Routing to {edge} does not pay, so use {cloud} alone."
    return (
        f"A router between {edge} and {cloud} does not pay yet, since none is shown to be better than random."
    )


def _share(policy: Policy) -> str:
    if policy.cloud_share in (0, 1):
        return f"{'No' if policy.cloud_share else 'Every'} request stays on the edge."
    rounded = percent(1 - policy.cloud_share, 0)
    share = {"0%": "Under 1%", "100%": "Over 99%"}.get(rounded, rounded)
    if policy.name == "random" and policy.chosen_share < 1:
        return f"Chosen at random, {share.lower()} of the requests can stay on the edge."
    return f"{share} of the requests stay on the edge."


def _quality(report: TuningReport, policy: Policy, models: CandidateFigures) -> str:
    assert report.baseline
    measure, is_own = _MEASURES[report.accuracy_basis], report.baseline.cloud == models.cloud
    if policy.kept is None or policy.kept_at_least is None:
        return f"Quality is {percent(policy.accuracy)} {measure}, and the cloud got nothing right."
    if policy.chosen_share == 1 and is_own and policy.accuracy == report.baseline.figures.accuracy:
        return f"Quality is the cloud's own: {percent(policy.accuracy)} {measure}."
    confidence = report.target.confidence or BOUND_CONFIDENCE
    missed = "" if policy.meets_target else f" That misses the target, to {report.target}."
    return (
        f"Quality is {percent(policy.kept)} of {'the cloud' if is_own else report.baseline.cloud}'s "
        f"({percent(policy.accuracy)} against {percent(report.baseline.figures.accuracy)} {measure}), "
        f"and at least {percent_at_least(policy.kept_at_least)} with {confidence * 100:g}% confidence.{missed}"
    )


def _saving(report: TuningReport, policy: Policy) -> str:
    assert report.baseline
    before, after = report.baseline.figures.cost_per_1000_usd, policy.cost_per_1000_usd
    if policy.chosen_share == 1 and before == after:
        return "It saves nothing."
    if before is None or after is None:
        return "The saving is not known, since that needs the cloud's price and its token counts."
    monthly, estimated = report.monthly, report.tokens_estimated
    thousands = (monthly.requests if monthly else _MILLION) / 1000
    saved, bill = (_amount(usd * thousands, estimated) for usd in (abs(before - after), before))
    period = "a month" if monthly else "on a million requests"
    change = f"saves {saved} of {bill} {period}" if after <= before else f"adds {saved} to {bill} {period}"
    basis = [_volume(monthly)] if monthly else []
    if report.price_is_example or report.simulates_cost:
        basis.append("at an example price" if report.price_is_example else "at a simulated price")
    if not report.price_is_example and policy.cloud_share < 1 and report.edge_is_free:
        basis.append("with the edge counted as free")
    energy = f", and its GPUs use {monthly.energy_kwh:,.3g} kWh" if monthly and monthly.energy_kwh else ""
    return f"It {', '.join([change, *basis])}{energy}."


def _amount(usd: float, estimated: bool) -> str:
    """As a bill is spoken of: in cents, and from a hundred in whole dollars."""
    if 0 < usd < 0.005:
        return "less than a cent"
    amount = f"${usd:,.0f}" if round(usd, 2) >= 100 else f"${usd:.2f}"
    return f"about {amount}" if estimated and usd else amount


def _volume(monthly: Monthly) -> str:
    volume = f"for {counted(monthly.requests, 'request')}"
    if monthly.log_span_s is None:
        return volume
    return f"{volume} (the rate in {_span(monthly.log_span_s)} of the log's timestamps)"


def _span(seconds: float) -> str:
    units = (("day", DAY_S), ("hour", 3600), ("minute", 60))
    unit, unit_s = next((one for one in units if seconds >= 2 * one[1]), ("second", 1))
    return counted(max(round(seconds / unit_s), 1), unit)


def _latency(report: TuningReport, policy: Policy) -> str:
    assert report.baseline
    before, after = report.baseline.figures.latency_p95_s, policy.latency_p95_s
    name = "The simulated p95 latency" if report.simulates_latency else "The p95 latency"
    if before is None or after is None:
        return f"{name} is {'not known' if after is None else duration(after)}."
    if duration(before) == duration(after):
        return f"{name} stays at {duration(after)}."
    return f"{name} {'rises' if after > before else 'falls'} from {duration(before)} to {duration(after)}."


def _what_would_change_it(report: TuningReport) -> str:
    assert report.edge and report.cloud
    if report.questions_needed:
        return _more_questions(report)
    edge_usd, cloud_usd = report.edge.cost_per_1000_usd, report.cloud.cost_per_1000_usd
    if edge_usd and cloud_usd is not None and edge_usd >= cloud_usd:
        return "An edge that costs less than the cloud would change that."
    advice = "More questions are unlikely to change that. Try a stronger edge model"
    curve = next((one.curve for one in report.routers if one.name == report.best), None)
    if report.target.kind != "keep" or not curve or (kept := curve[len(curve) * 3 // 4].kept) is None:
        return f"{advice}."
    share = percent(1 - curve[len(curve) * 3 // 4].cloud_share, 0) if report.rules else "a quarter"
    example = f"with {share} of the requests on the edge, quality is {percent(kept, 0)}"
    return f"{advice}, or a lower target: {example}."


def _higher_limits(limits: Limits) -> str:
    flags = {"--max-latency": limits.latency_p95_s, "--max-memory": limits.edge_memory_gib}
    given = " or ".join(flag for flag, limit in flags.items() if limit is not None)
    return f"Another model, or a higher {given}, would change that."


def _more_questions(report: TuningReport) -> str:
    assert report.questions_needed
    held = report.fit_questions if report.cross_fitted else report.fit_questions + report.held_out_questions
    if not report.routers:
        return f"It takes at least {counted(report.questions_needed - held, 'more question')}."
    # Two digits are as many as the estimate deserves.
    more = int(float(f"{report.questions_needed - held:.2g}"))
    return f"About {more:,} more questions of the same kind would change that, if the best router's lead is real."
