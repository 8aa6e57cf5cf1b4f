"""Applies a job's rules to the answers that `tune` has gathered."""

from dataclasses import replace

from console.analysis.rulings import forced_side, forced_to, in_conversations
from console.analysis.trace import same_models
from console.pairs import Pair
from console.planning.plan import RunPlan
from console.privacy.create import detector_for
from console.routing.sessions import previous_turns
from console.store.database import Store
from console.store.history import Routed, StoredRun, routed_questions, stored_runs


def under_rules(routed: list[Routed], plan: RunPlan) -> list[Routed]:
    """`routed` are the outcomes of the plan's run of the oracle."""
    pairs = [forced_to(forced_side(one, by_oracle=True), one.pair) for one in routed]
    if plan.job.rules.sticky:
        pairs = in_conversations(pairs, previous_turns(plan.dataset.questions))
    if detector := detector_for(plan.job.rules):
        # A harmless request can get a reply that holds private text, and a router would keep that reply's words.
        pairs = [_with_reply(one, detector.masked(one.reply.text)) if one.reply else one for one in pairs]
    return [
        one if pair is one.pair else replace(one, pair=pair) for one, pair in zip(routed, pairs, strict=True)
    ]


def _with_reply(pair: Pair, text: str) -> Pair:
    assert pair.reply
    return replace(pair, reply=replace(pair.reply, text=text))


def with_known_refusals(routed: list[Routed], store: Store, run: StoredRun) -> list[Routed]:
    """A refusal is not cached, so under --cache-only it is a miss. An earlier oracle's run shows it."""
    if all(one.status != "error" for one in routed):
        return routed
    refused = {
        (one.key, one.gold): one
        for other in stored_runs(store)
        if other.id != run.id and _asked_the_same(other, run)
        for one in routed_questions(store, other.id, with_text=True)
        if one.status != "error" and forced_side(one, by_oracle=True) == "cloud"
    }
    return [
        refused.get((one.key, one.gold), one) if one.status == "error" and one.reason != "private" else one
        for one in routed
    ]


def _asked_the_same(other: StoredRun, run: StoredRun) -> bool:
    prompts = [one.job["dataset"] | {"limit": None} for one in (other, run)]
    return other.job["router"] == run.job["router"] and prompts[0] == prompts[1] and same_models(other, run)
