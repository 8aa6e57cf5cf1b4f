"""Adds up a run's events into its figures."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from console.analysis.judging import JudgeCounts, JudgeSummary
from console.analysis.labels import LabelCounts, commonest_confusions, label_summaries
from console.analysis.side_tally import SideTally, TokenTally
from console.analysis.speculative import SpeculativeSummary, is_speculative
from console.analysis.statistics import Spread, ratio, spread, wilson_interval
from console.analysis.summary import SubjectSummary, Summary
from console.config.job import Job
from console.config.price import Price
from console.events import (
    AnswerStored,
    BackendReady,
    Event,
    MemoryPeaked,
    OutcomesReached,
    ReplicasRead,
    Retrying,
    RouterReady,
)
from console.records import (
    BEYOND_THE_EDGE,
    GRADERS_VERSION,
    ROLES,
    SIDES,
    STATUSES,
    Outcome,
    Reason,
    Role,
    Side,
    Status,
)
from console.text import one_line


@dataclass
class _Outcomes:
    """Of the whole run, or of one subject."""

    statuses: Counter[Status] = field(default_factory=Counter)
    routes: Counter[Side] = field(default_factory=Counter)
    latencies_s: list[float] = field(default_factory=list)
    untimed: int = 0
    """Replies from a log that has no times."""
    cloud: TokenTally = field(default_factory=TokenTally)

    def add(self, outcome: Outcome, cloud_price: Price | None) -> None:
        self.statuses[outcome.status] += 1
        if outcome.route:
            self.routes[outcome.route] += 1
        if not (served := outcome.answer or outcome.recorded):
            return
        if (latency_s := outcome.latency_s) is None:
            self.untimed += 1
        else:
            self.latencies_s.append(latency_s)
        if outcome.route == "cloud" and served.usage:
            self.cloud.add(served.usage, cloud_price)

    @property
    def latency_s(self) -> Spread:
        """Unknown if any is, since the edge's alone would pass for the whole."""
        return spread([] if self.untimed else self.latencies_s)

    @property
    def graded(self) -> int:
        return self.statuses.total() - self.statuses["ungraded"]

    @property
    def edge_ratio(self) -> float | None:
        return ratio(self.routes["edge"], self.routes.total())


class Tally:
    def __init__(self, job: Job, questions: int) -> None:
        self._job = job
        self._questions = questions
        self._all = _Outcomes()
        self._subjects: dict[str, _Outcomes] = defaultdict(_Outcomes)
        self._sides = {role: SideTally(job.models.get(role)) for role in ROLES}
        self._cloud_price = self._sides["cloud"].price
        for side, settings in job.sides.items():
            self._sides[side].speculation.method = (
                "drafts from the edge"
                if settings.link and settings.link.drafting
                else settings.speculation_method
            )
        self._ttft_s: list[float] = []
        self._router_s: list[float] = []
        self._router_in_effect: dict[str, Any] | None = None
        self._reasons: Counter[Reason] = Counter()
        self._labels: LabelCounts = Counter()
        self._judged, self._has_references = JudgeCounts(), False
        self._ttft_unknown = False
        self._paired = 0
        self._paired_right: Counter[Side] = Counter()
        self._forced = _Outcomes()
        """Those that random routing would have sent the same way."""
        self._sessions: set[str] = set()
        self._later_turns = 0

    @property
    def reached(self) -> int:
        return self._all.statuses.total()

    def generated(self, side: Role) -> int:
        return self._sides[side].fresh.answers

    def overstates_cost(self, side: Role) -> bool:
        """Whether the side's cost, or its part of the new spend, is only an upper bound."""
        own = self._sides[side]
        return own.overstated(own.used) or own.overstated(own.fresh)

    def apply(self, event: Event) -> None:
        match event:
            case OutcomesReached():
                for outcome in event.outcomes:
                    self._add(outcome)
            case AnswerStored():
                side = self._sides[event.side]
                side.fresh.add(event.usage, side.billed_price)
                side.speculation.add(event.drafts, event.usage)
                side.busy.add(event.created_at - event.timing.latency_s, event.created_at)
            case MemoryPeaked():
                self._sides[event.side].memory = event
            case ReplicasRead():
                self._sides[event.side].replicas = event.replicas
            case Retrying():
                self._sides[event.side].retries += 1
            case BackendReady():
                self._sides[event.side].in_effect = event.in_effect or None
            case RouterReady():
                self._router_in_effect = event.in_effect

    def _add(self, outcome: Outcome) -> None:
        self._all.add(outcome, self._cloud_price)
        if outcome.subject:
            self._subjects[outcome.subject].add(outcome, self._cloud_price)
        if outcome.reason:
            self._reasons[outcome.reason] += 1
        if outcome.label is not None:
            self._labels[one_line(outcome.label), outcome.prediction] += 1
        for side, cached in outcome.cached.items():
            self._sides[side].cached += cached
        if outcome.route and outcome.answer:
            self._sides[outcome.route].use(outcome.answer, outcome.cached.get(outcome.route, False))
        if outcome.reference:
            self._add_comparison(outcome)
        if outcome.discarded:
            self._sides["edge"].use(outcome.discarded, outcome.cached.get("edge", False))
            self._sides["edge"].discarded += 1
        if (ttft_s := outcome.ttft_s) is not None:
            self._ttft_s.append(ttft_s)
        if outcome.score is not None:
            self._router_s.append(outcome.router_s)
        if self._job.rules.sticky and len(self._job.router.sides) > 1:
            self._count_turn(outcome)
        if outcome.reason in ("private", *BEYOND_THE_EDGE):
            self._forced.add(outcome, None)
        elif len(outcome.right) == len(SIDES):
            self._paired += 1
            for side, right in outcome.right.items():
                self._paired_right[side] += right

    def _count_turn(self, outcome: Outcome) -> None:
        has_a_reply = any(turn["role"] == "assistant" for turn in outcome.conversation.messages(""))
        self._later_turns += outcome.session in self._sessions if outcome.session else has_a_reply
        self._sessions.update(filter(None, [outcome.session]))

    def _add_comparison(self, outcome: Outcome) -> None:
        self._has_references = True
        if recorded := outcome.recorded:
            self._sides["cloud"].use_recorded(recorded)
            self._ttft_unknown |= recorded.ttft_s is None
        for judgment in outcome.judgments.values():
            self._judged.add(judgment)
        self._judged.failed += (outcome.error or "").startswith("judge: ")
        judge = self._sides["judge"]
        judge.cached += outcome.verdicts_cached
        for usage in outcome.verdict_usage:
            judge.used.add(usage, judge.price)

    def _judge_summary(self) -> JudgeSummary | None:
        judge = self._sides["judge"]
        if judge.settings is None:
            return None
        return JudgeSummary(
            judge.settings.model,
            **vars(self._judged),
            cost_usd=judge.used.cost_usd(judge.price),
            unreliable=self._judged.unreliable,
            generated=judge.fresh.answers,
            cached=judge.cached,
            tokens_estimated=judge.used.estimated,
            cost_is_example=judge.settings.price_is_example,
            replicas=judge.replicas,
        )

    def summary(self) -> Summary:
        counts = {status: self._all.statuses[status] for status in STATUSES}
        cloud = self._sides["cloud"]
        drafts = cloud.speculation
        speculative = SpeculativeSummary.of(drafts.total, drafts.answers, drafts.tokens)
        return Summary(
            questions=self._questions,
            counts=counts | {"pending": self._questions - self.reached},
            accuracy=ratio(counts["correct"], self._all.graded),
            accuracy_ci=wilson_interval(counts["correct"], self._all.graded),
            random_accuracy=self._random_accuracy(),
            edge_ratio=self._all.edge_ratio,
            cloud_cost_usd=self._all.cloud.cost_usd(self._cloud_price),
            spent_usd=self._spent_usd(),
            edge=self._sides["edge"].summary(),
            cloud=cloud.summary(),
            subjects={name: self._subject(self._subjects[name]) for name in sorted(self._subjects)},
            ttft_s=spread([] if self._ttft_unknown else self._ttft_s),
            latency_s=self._all.latency_s,
            router_s=spread(self._router_s),
            router_in_effect=self._router_in_effect,
            spent_is_upper_bound=any(
                side.overstated(side.fresh) for side in self._sides.values() if side.billed_price
            ),
            graders_version=GRADERS_VERSION,
            reasons=dict(self._reasons),
            labels=label_summaries(self._labels),
            confusions=commonest_confusions(self._labels),
            accuracy_basis="judge" if self._job.judge else "reference" if self._has_references else "gold",
            judge=self._judge_summary(),
            later_turns=self._later_turns,
            speculative=speculative if is_speculative(self._job) else None,
            timings_simulated=cloud.is_behind_a_network and bool(cloud.measured),
        )

    def _subject(self, outcomes: _Outcomes) -> SubjectSummary:
        return SubjectSummary(
            questions=outcomes.statuses.total(),
            accuracy=ratio(outcomes.statuses["correct"], outcomes.graded),
            accuracy_ci=wilson_interval(outcomes.statuses["correct"], outcomes.graded),
            edge_ratio=outcomes.edge_ratio,
            latency_s=outcomes.latency_s,
            cloud_cost_usd=outcomes.cloud.cost_usd(self._cloud_price),
        )

    def _random_accuracy(self) -> float | None:
        routes, forced = self._all.routes - self._forced.routes, self._forced
        edge, graded = ratio(routes["edge"], routes.total()), self._paired + forced.graded
        if edge is None or self._later_turns or not self._paired or graded < self._all.graded:
            return None
        drawn = edge * self._paired_right["edge"] + (1 - edge) * self._paired_right["cloud"]
        return (drawn + forced.statuses["correct"]) / graded

    def _spent_usd(self) -> float | None:
        costs = [
            self._sides[side].fresh.cost_usd(settings.billed_price)
            for side, settings in self._job.models.items()
            if not settings.is_free(side)
        ]
        return None if None in costs else sum((usd or 0.0 for usd in costs), 0.0)
