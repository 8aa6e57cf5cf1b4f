"""Weighs every candidate on the same questions, against the same cloud, and chooses the one to deploy."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from console.analysis.outcome_matrix import Vector
from console.analysis.rulings import kept_of
from console.config.tuning import Candidate, TuneOptions
from console.pairs import Pair
from console.text import counted, duration, size
from console.tuning.contenders import Classified, Contender
from console.tuning.conversations import Asked, groups_of
from console.tuning.drift_figures import tuned_on
from console.tuning.report import FEWEST_QUESTIONS, Baseline, CandidateFigures, RuleCounts, TuningReport
from console.tuning.rule_text import not_left_to_a_router
from console.tuning.search import Choices, RouterSearch, preference
from console.tuning.splitting import split
from console.tuning.verdict import Finding, too_few, too_few_in_all, too_many_failed

OnRouter = Callable[[str], object]


def tune(
    pairs: list[Pair],
    asked: TuneOptions,
    classified: Classified | None = None,
    on_router: OnRouter = lambda name: None,
) -> TuningReport:
    """For one edge and one cloud."""
    return choose([Candidate(pairs, asked)], classified, on_router)


def choose(
    candidates: list[Candidate], classified: Classified | None = None, on_router: OnRouter = lambda name: None
) -> TuningReport:
    candidates = list(map(_checked_for_failures, candidates))
    usable = [one for one in candidates if not one.problem]
    if not usable:
        first = next(one for one in candidates if one.verdict)
        assert first.verdict and first.problem
        return TuningReport.without_policy(candidates, first.verdict, first.problem)
    asked, pairs = usable[0].asked, usable[0].pairs
    shared = [place for place in range(len(pairs)) if all(one.pairs[place].whole for one in usable)]
    groups = groups_of([Asked(one.question, one.conversation, one.session) for one in _at(pairs, shared)])
    fit_on, held_out = split(groups, asked.train_size or len(shared), asked.seed)
    order = fit_on + held_out
    places, groups = [shared[at] for at in order], [groups[at] for at in order]
    usable = _graded_alike([_narrowed(one, places) for one in usable])
    # Edges differ in what they can serve, so one may leave a router too few questions where another does not.
    findings = [_too_few(one, groups, len(fit_on)) for one in usable]
    if all(findings) and (finding := findings[0]):
        lacking = 2 * FEWEST_QUESTIONS - _decidable_groups(usable[0].pairs, groups)
        return replace(
            TuningReport.without_policy(candidates, *finding),
            fit_questions=len(fit_on),
            held_out_questions=len(held_out) if asked.train_size else len(fit_on),
            cross_fitted=not asked.train_size,
            questions_needed=len(shared) + lacking if lacking > 0 else None,
        )
    enough = [one for one, finding in zip(usable, findings, strict=True) if not finding]
    report = _Comparison(enough, len(fit_on), groups).report(classified or [], on_router)
    weighed, remaining = iter(report.candidates), iter(findings)

    def listed(one: Candidate) -> CandidateFigures:
        if not one.problem and (finding := next(remaining)):
            one = replace(one, verdict=finding[0], problem=finding[1])
        return CandidateFigures.of(one) if one.problem else next(weighed)

    return replace(report, candidates=list(map(listed, candidates)))


class _Comparison:
    def __init__(self, candidates: list[Candidate], fit_size: int, groups: list[str]) -> None:
        """Each candidate's first `fit_size` pairs are those to fit on."""
        self._candidates, self._asked = candidates, candidates[0].asked
        self._groups = groups
        marks = [_cloud_marks(one) for one in candidates]
        self._best_cloud = int(np.argmax([own.sum() for own in marks]))
        best = marks[self._best_cloud]
        self._searches = [
            RouterSearch(
                one.pairs[:fit_size],
                one.pairs[fit_size:],
                one.asked,
                groups,
                None if (own == best).all() else best,
            )
            for one, own in zip(candidates, marks, strict=True)
        ]

    def report(self, classified: Classified, on_router: OnRouter) -> TuningReport:
        tried: list[list[Contender]] = [[] for _ in self._searches]
        for search, routers in zip(self._searches, tried, strict=True):
            for router in search.candidates(classified):
                on_router(router.name)
                routers.append(router)
        choices = Choices(len(tried), sum(map(len, tried)))
        reports = [
            search.decide(routers, choices) for search, routers in zip(self._searches, tried, strict=True)
        ]
        figures = list(map(self._figures, self._candidates, reports))
        place = self._preferred(reports, figures)
        search, cloud_alone = self._searches[place], reports[self._best_cloud].cloud
        assert cloud_alone
        report = replace(
            reports[place],
            routers=[*(search.figures(way) for one in tried[place] for way in one.ways), *search.baselines()],
            skipped=search.skipped(),
            baseline=Baseline(self._candidates[self._best_cloud].name("cloud"), cloud_alone),
            candidates=figures,
            chosen=figures[place] if reports[place].policy else None,
            examined=figures[place],
            tuned_on=tuned_on(reports[place], self._candidates[place].pairs, self._groups, tried[place]),
        )
        if left_out := self._candidates[place].asked.left_out:
            note = f"Left out, for lack of both answers: {counted(left_out, 'question')}."
            report = replace(report, sentence=f"{report.sentence} {note}")
        if report.chosen and report.chosen.left_out:
            return self._labelled(_over_limits(report, report.chosen))
        return self._labelled(report)

    def _preferred(self, reports: list[TuningReport], listed: list[CandidateFigures]) -> int:
        """The best of those that may be chosen. Of two that cost the same, the smaller edge wins.

        Where no edge is used, the advice is about the one that came nearest, which is the most accurate.
        """
        by_cost = all(one.policy.cost_per_1000_usd is not None for one in reports if one.policy)

        def rank(place: int) -> tuple[object, ...]:
            policy, edge, figures = reports[place].policy, reports[place].edge, listed[place]
            if policy is None or edge is None:
                return (True,)
            return (
                False,
                figures.left_out is not None,
                not policy.meets_target,
                preference(policy, self._asked.target, by_cost),
                -(edge.accuracy or 0.0) if policy.chosen_share == 1 else 0.0,
                figures.edge_memory_bytes or np.inf,
                -(policy.accuracy or 0.0),
            )

        return min(range(len(reports)), key=rank)

    def _figures(self, candidate: Candidate, report: TuningReport) -> CandidateFigures:
        if (policy := report.policy) is None:
            return CandidateFigures.of(replace(candidate, verdict=report.verdict, problem=report.sentence))
        return replace(
            CandidateFigures.of(candidate),
            verdict=report.verdict,
            router=policy.name,
            cloud_share=policy.cloud_share,
            accuracy=policy.accuracy,
            kept=policy.kept,
            kept_at_least=policy.kept_at_least,
            cost_per_1000_usd=policy.cost_per_1000_usd,
            latency_p95_s=policy.latency_p95_s,
            left_out=self._why_left_out(candidate, report),
        )

    def _why_left_out(self, candidate: Candidate, report: TuningReport) -> str | None:
        limits, policy, memory_bytes = self._asked.limits, report.policy, candidate.edge_memory_bytes
        assert policy
        if report.verdict == "cloud-only" and self._asked.target.kind == "keep" and not policy.meets_target:
            if report.rules and report.rules.private:
                return (
                    "With its edge on private requests, it is not shown to keep enough of the best accuracy."
                )
            return "Its cloud is not shown to keep enough of the best cloud's accuracy."
        if limits.too_slow(policy.latency_p95_s):
            if policy.latency_p95_s is None:
                return "Its latency is not known."
            return f"Its p95 latency is {duration(policy.latency_p95_s)}, above {limits.latency_p95_s:g} s."
        if policy.cloud_share < 1 and limits.too_large(memory_bytes):
            if memory_bytes is None:
                return "Its edge's memory is not known."
            shared = " with another model in its process" if candidate.memory_is_upper_bound else ""
            return f"Its edge takes {size(memory_bytes)}{shared}, above {limits.edge_memory_gib:g} GiB."
        return None

    def _labelled(self, report: TuningReport) -> TuningReport:
        what_if = self._asked.what_if
        attempts = (
            attempt for one in self._candidates for pair in one.pairs for attempt in pair.attempts.values()
        )
        return replace(
            report,
            simulated=what_if.described,
            simulates_cost=bool(what_if.prices),
            simulates_latency=what_if.changes_latency,
            tokens_estimated=any(attempt.estimated for attempt in attempts),
            limits=self._asked.limits,
        )


def _over_limits(report: TuningReport, best: CandidateFigures) -> TuningReport:
    sentence = (
        f"No candidate is within the limits. The best is {best.edge} with {best.cloud}. {best.left_out}"
    )
    return replace(
        report,
        verdict="over-limits",
        sentence=sentence,
        policy=None,
        chosen=None,
        fitted=None,
        questions_needed=None,
    )


def _checked_for_failures(candidate: Candidate) -> Candidate:
    asked, answered = candidate.asked, sum(pair.whole for pair in candidate.pairs)
    if (
        candidate.problem
        or not asked.left_out_failed
        or not (finding := too_many_failed(asked.left_out, answered))
    ):
        return candidate
    return replace(candidate, verdict=finding[0], problem=finding[1])


def _narrowed(candidate: Candidate, places: list[int]) -> Candidate:
    """To the questions that every candidate has answered."""
    left_out = candidate.asked.left_out + sum(pair.whole for pair in candidate.pairs) - len(places)
    return replace(
        candidate, pairs=kept_of(candidate.pairs, places), asked=replace(candidate.asked, left_out=left_out)
    )


def _graded_alike(candidates: list[Candidate]) -> list[Candidate]:
    """A private question counts in quality only if it has a grade for every candidate."""
    ungraded = {at for one in candidates for at, pair in enumerate(one.pairs) if pair.private_and_ungraded}

    def without_grade(pair: Pair) -> Pair:
        return replace(pair, attempts={"edge": replace(pair.attempts["edge"], right=None)})

    def alike(pairs: list[Pair]) -> list[Pair]:
        return [without_grade(pair) if at in ungraded else pair for at, pair in enumerate(pairs)]

    return [replace(one, pairs=alike(one.pairs)) for one in candidates] if ungraded else candidates


def _too_few(candidate: Candidate, groups: list[str], fit_size: int) -> Finding | None:
    parts = slice(fit_size), slice(fit_size, None)
    first, second = (_decidable_groups(candidate.pairs[part], groups[part]) for part in parts)
    if candidate.asked.train_size:
        finding = too_few(first, second) if min(first, second) < FEWEST_QUESTIONS else None
    else:
        finding = too_few_in_all(first) if first < 2 * FEWEST_QUESTIONS else None
    if finding and (rules := RuleCounts.of(candidate.pairs)) and (rules.private or rules.beyond_edge):
        return finding[0], f"{finding[1]} {not_left_to_a_router(rules)}"
    return finding


def _decidable_groups(pairs: list[Pair], groups: list[str]) -> int:
    return len({group for pair, group in zip(pairs, groups, strict=True) if pair.decidable})


def _cloud_marks(candidate: Candidate) -> Vector:
    """Of the cloud wherever the rules allow."""
    marks = [pair.attempts[pair.forced or "cloud"].right or 0.0 for pair in candidate.pairs]
    return np.array(marks, dtype=float)


def _at(pairs: list[Pair], places: list[int]) -> list[Pair]:
    return [pairs[place] for place in places]
