"""Costs as text. `~` marks an estimate, `<=` an upper bound, and `e.g.` a cost at an example price."""

from console.analysis.leaderboard import Entry
from console.analysis.summary import Summary
from console.planning.plan import Plan
from console.records import ROLES
from console.text import dollars

_FULL_REPLIES = "a token for each prompt byte, full replies"


def cost(usd: float | None, estimated: bool = False, upper_bound: bool = False, example: bool = False) -> str:
    text = dollars(usd, estimated)
    text = f"<={text}" if usd and upper_bound and "<" not in text else text
    return f"e.g. {text}" if usd and example else text


def entry_cost(entry: Entry, usd: float | None) -> str:
    """A cost that rests on a stored run's tokens and prices."""
    return cost(usd, entry.tokens_estimated, entry.cost_is_upper_bound, entry.cost_is_example)


def spend_text(summaries: list[Summary]) -> str:
    spent = [summary.spent_usd for summary in summaries]
    total = None if None in spent else sum(usd or 0.0 for usd in spent)
    return cost(total, upper_bound=any(summary.spent_is_upper_bound for summary in summaries))


def ceiling_sentences(plan: Plan, only_bills: bool = False) -> list[str]:
    """The most that each side can cost. `only_bills` leaves out a cloud that nobody charges for."""
    sentences = []
    for side in ROLES:
        runs = [run for run in plan.runs if side in run.models]
        unpriced = [run.job.models[side] for run in runs if run.models[side].max_cost_usd is None]
        is_example = any(settings.price_is_example for settings in unpriced)
        why = f"{side}.price is {'only an example' if is_example else 'not set'}"
        if ceiling := sum(run.models[side].max_cost_usd or 0.0 for run in runs):
            capped = all(run.job.models[side].max_cost_usd for run in runs if run.models[side].max_cost_usd)
            basis = f"each run stops at {side}.max_cost_usd" if capped else _FULL_REPLIES
            where = "Where it has a price, the" if unpriced else "The"
            sentences.append(f"{where} {side} can cost at most {dollars(ceiling)} ({basis}).")
        if not all(settings.on_this_machine for settings in unpriced):
            own = " If the server is your own, set it to {input: 0, output: 0}." if side != "cloud" else ""
            sentences.append(f"What the {side} will cost is not known: {why}.{own}")
        elif side == "cloud" and not only_bills and (unpriced or not ceiling):
            unknown = f"The most the cloud can cost is n/a: {why}."
            sentences.append(unknown if unpriced else "The cloud will cost nothing.")
    billed = {side for run in plan.runs for side, one in run.models.items() if one.max_cost_usd}
    if len(billed) > 1 and plan.max_cost_usd:
        sentences.append(f"Together they can cost at most {dollars(plan.max_cost_usd)}.")
    return sentences
