"""The plan: what a job would reuse, generate, load and cost, worked out before anything starts."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from console.config.dataset import DatasetSettings
from console.config.document import JobDocument
from console.config.identity import Identity, as_imported, identity_of
from console.config.job import Job, Logprobs, by_role
from console.config.resolve import RunSpec, idle_settings, resolve, swept_timing_fields
from console.config.sides import SideSettings
from console.datasets.loading import Dataset, load_dataset
from console.errors import InputError, SettingError
from console.graders.choosing import grader_for
from console.launch.probe import Prober
from console.planning.cautions import not_carried, shared_samples
from console.planning.checks import caution, router_obstacle, run_obstacle
from console.planning.judging import judge_cautions, judge_work, log_cautions
from console.planning.near_miss import NearMiss, nearest_miss
from console.planning.owners import Owners
from console.planning.preview import Preview, grader_counts
from console.planning.prompt_cautions import answers_without_context, overruled_system_prompts
from console.planning.references import ungraded_cautions, with_references
from console.planning.routes import Routes, predict_routes
from console.records import ROLES, CacheMode, Grader, Question, Role, Side, canonical_json
from console.routers.bert import score_key
from console.routers.create import logprobs_for
from console.store.answers import AnswerCache
from console.store.catalog import answers_elsewhere
from console.store.database import Store
from console.store.unsaved import save_leftovers
from console.store.weights import identify
from console.text import counted

_FITS_ANY_MODEL_BYTES = 2048
_IMPORTS_USED = (
    "come from Ianvs, which records no address or dtype, so they match on the other fields. "
    "Their timings are Ianvs' own."
)
_IMPORTS_UNUSED = (
    "Ianvs' answers under these settings are to other prompts. Its cache is keyed by the whole prompt, "
    "which another dataset, dataset.shots or dataset.template changes."
)


@dataclass(frozen=True)
class SidePlan:
    identity: Identity
    asked: int
    cached: int
    shared: int
    """Not cached yet, but answered by then: by an earlier run of the sweep, or as a repeated prompt."""
    to_generate: int
    missing: int
    """Will be errors, under --cache-only."""
    loads: list[str]
    max_cost_usd: float | None
    near_miss: NearMiss | None
    at_most: bool = False
    """The router decides as it runs, so the counts take in every question that it may send here."""
    list_price: dict[str, Any] | None = None
    """What `price: auto` found."""
    from_log: int = 0
    """Questions that the log's replies answer in its place. They are not among those asked."""

    def to_dict(self) -> dict[str, Any]:
        counts = {name: value for name, value in vars(self).items() if name not in ("identity", "near_miss")}
        return counts | {"near_miss": self.near_miss and self.near_miss.to_dict()}


@dataclass(frozen=True)
class Scoring:
    """The work of a router's classifier."""

    cached: int
    to_score: int


@dataclass(frozen=True)
class RunPlan:
    spec: RunSpec
    dataset: Dataset
    sides: dict[Side, SidePlan]
    obstacle: str | None
    """Why the run cannot start."""
    scoring: Scoring | None = None
    judge: SidePlan | None = None

    @property
    def models(self) -> dict[Role, SidePlan]:
        return by_role(self.sides, self.judge)

    @property
    def job(self) -> Job:
        return self.spec.job

    @property
    def loads(self) -> list[str]:
        classifier = self.job.router.paths.values() if self.scoring and self.scoring.to_score else ()
        return [*classifier, *(name for side in self.models.values() for name in side.loads)]

    @property
    def first_question(self) -> Preview:
        return Preview.of(self.job, self.dataset.questions[0])

    @cached_property
    def graders(self) -> dict[Grader, int]:
        """How many questions each grader has."""
        return grader_counts(self.job, self.dataset.questions)

    def to_dict(self) -> dict[str, Any]:
        return {
            "job": self.job.to_dict(),
            "questions": len(self.dataset.questions),
            "first_question": self.first_question.to_dict(),
            "graders": self.graders,
            "dropped": self.spec.dropped,
            "cannot_start": self.obstacle,
            "scoring": self.scoring and asdict(self.scoring),
        } | {role: self.models[role].to_dict() if role in self.models else None for role in ROLES}


@dataclass(frozen=True)
class Plan:
    document: JobDocument
    runs: list[RunPlan]
    cache_mode: CacheMode
    cautions: list[str]
    near_misses: list[NearMiss]

    @property
    def warnings(self) -> list[str]:
        return [*self.cautions, *map(str, self.near_misses)]

    @property
    def mendable_miss(self) -> NearMiss | None:
        """The first that other settings would turn into a hit."""
        return next((miss for miss in self.near_misses if miss.overrides), None)

    def check(self) -> None:
        """Raises if none of its runs can start."""
        if all(run.obstacle for run in self.runs):
            raise InputError("\n".join(dict.fromkeys(str(run.obstacle) for run in self.runs)))

    def to_dict(self) -> dict[str, Any]:
        """What `--dry-run --json` prints."""
        ceilings = {"max_cloud_cost_usd": self.max_cloud_cost_usd, "max_cost_usd": self.max_cost_usd}
        return {
            "runs": [],
            "plan": [run.to_dict() for run in self.runs],
            **ceilings,
            "warnings": self.warnings,
        }

    @property
    def max_cost_usd(self) -> float | None:
        """Of both sides and the judge. None if one that may be billed has answers to generate, and no price."""
        billed = [
            (run, side) for run in self.runs for side, one in run.job.models.items() if not one.is_free(side)
        ]
        return _total([run.models[side].max_cost_usd for run, side in billed])

    @property
    def max_cloud_cost_usd(self) -> float | None:
        return _total([run.sides["cloud"].max_cost_usd for run in self.runs if "cloud" in run.sides])


def make_plan(
    document: JobDocument,
    store: Store,
    cache_mode: CacheMode = "use",
    prober: Prober | None = None,
    specs: list[RunSpec] | None = None,
    tell: Callable[[str], object] = lambda message: None,
) -> Plan:
    """`specs` stand in for the document's own runs. `tell` hears of a download before it starts."""
    specs = specs or resolve(document)
    save_leftovers(store)
    planner = _Planner(document, store, cache_mode, specs, prober or Prober(), tell)
    runs = [planner.plan_run(spec) for spec in specs]
    cautions = [*document.warnings, *not_carried(document, specs[0]), *idle_settings(specs)]
    cautions += planner.cautions
    if cache_mode != "remeasure":
        cautions += [
            f"{name} is swept but is not part of the cache key, so the runs would share answers and timings. "
            "Add --remeasure to time each."
            for name in swept_timing_fields(specs)
        ]
    # Runs that share a side repeat its near miss. The one that passes over the most is kept.
    misses: dict[str, NearMiss] = {}
    for miss in (side.near_miss for run in runs for side in run.models.values() if side.near_miss):
        key = repr(miss.differing)
        misses[key] = max(misses.get(key, miss), miss, key=lambda found: found.answers)
    return Plan(document, runs, cache_mode, list(dict.fromkeys(cautions)), list(misses.values()))


@dataclass
class _Planner:
    document: JobDocument
    store: Store
    cache_mode: CacheMode
    specs: list[RunSpec]
    prober: Prober
    tell: Callable[[str], object]
    cautions: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._datasets: dict[DatasetSettings, Dataset] = {}
        self._coming: dict[str | tuple[str, Logprobs], set[str]] = defaultdict(set)
        """By identity or classifier: what the runs planned so far are sure to answer or score."""
        self._own = {
            (known.contents_key, canonical_json(spec.job.dataset.prompt_style))
            for spec in self.specs
            for identity in (
                *(identify(self.store, settings) for settings in spec.job.models.values()),
                *(identity_of(settings) for settings in spec.idle_sides.values()),
            )
            for known in (identity, as_imported(identity))
        }
        """What the job itself names. The other side's answers, or another run's, are not passed over."""
        self._owners = Owners(self.store, self.specs)

    def plan_run(self, spec: RunSpec) -> RunPlan:
        dataset = self._dataset(spec.job.dataset)
        spec, questions = with_references(spec, dataset.questions)
        dataset = replace(dataset, questions=questions)
        self.cautions += ungraded_cautions(spec, questions)
        if spec.graded_only:
            dataset = _graded(dataset, spec.job)
        before = {key: set(prompts) for key, prompts in self._coming.items()}
        routes = predict_routes(spec.job, dataset.questions, self.store, self.cache_mode)
        self.cautions += routes.cautions
        sides = {side: self._plan_side(spec.job, side, routes, dataset) for side in spec.job.sides}
        judge = self._plan_judge(spec.job, routes)
        self.cautions += [*judge_cautions(spec, questions), *log_cautions(spec.job, questions)]
        self.cautions += overruled_system_prompts(spec.job, dataset)
        for side, plan in sides.items():
            if plan.cached < plan.asked and self.cache_mode != "remeasure":
                self.cautions += answers_without_context(self.store, side, plan.identity, dataset)
        scoring = self._plan_scoring(routes)
        if len(sides) > 1 and len({side.identity.contents_key for side in sides.values()}) == 1:
            self.cautions.append(
                "edge and cloud have the same model and settings, so routing changes nothing."
            )
        planned = by_role(sides, judge)
        generating = {role: spec.job.models[role] for role, plan in planned.items() if plan.to_generate}
        scores = bool(scoring and scoring.to_score)
        obstacle = router_obstacle(spec.job.router, scores, self.document, self.prober)
        obstacle = obstacle or run_obstacle(generating, self.document, self.prober)
        if obstacle:
            # Later runs cannot count on this one's answers.
            self._coming = defaultdict(set, before)
        else:
            self.cautions += [f"{side}: {found}" for side, s in generating.items() if (found := caution(s))]
        return RunPlan(spec, dataset, sides, obstacle, scoring, judge)

    def _plan_scoring(self, routes: Routes) -> Scoring | None:
        if routes.scorer is None:
            return None
        unscored = {score_key(one.text, one.conversation) for one in routes.undecided}
        new = set() if self.cache_mode == "only" else unscored
        if self.cache_mode == "use":
            new = new - self._coming[routes.scorer]
        self._coming[routes.scorer] |= new
        return Scoring(sum(map(len, routes.decided.values())), len(new))

    def _dataset(self, settings: DatasetSettings) -> Dataset:
        if settings not in self._datasets:
            dataset = load_dataset(settings, self.tell)
            self.cautions += dataset.warnings
            self._datasets[settings] = dataset
        return self._datasets[settings]

    def _plan_side(self, job: Job, side: Side, routes: Routes, dataset: Dataset) -> SidePlan:
        asked, certain = routes.reaching(side), routes.decided[side]
        if side == "edge":
            return self._plan_model(job, side, asked, certain)
        # It gives the references wherever the router goes, and a log's replies spare it theirs.
        for_reference = [question for question in dataset.questions if question.compared_with == "cloud"]

        def own(questions: list[Question]) -> list[Question]:
            return [
                q for q in questions if q.compared_with != "cloud" and not q.log_stands_in
            ] + for_reference

        from_log = sum(question.log_stands_in for question in asked)
        plan = self._plan_model(job, side, own(asked), own(certain), self._overflow(job, routes, own(asked)))
        return replace(plan, from_log=from_log)

    def _plan_judge(self, job: Job, routes: Routes) -> SidePlan | None:
        if not (settings := job.judge):
            return None
        work = judge_work(job, routes, self.store, self.cache_mode)
        plan = self._plan_model(job, "judge", work.known, [] if routes.undecided else work.known)
        if not (unknown := len(work.unknown_bytes)):
            return plan
        return replace(
            plan,
            asked=plan.asked + unknown,
            to_generate=plan.to_generate + unknown,
            loads=list(settings.checkpoints.values()),
            max_cost_usd=_max_cost_usd(settings, work.unknown_bytes, plan.max_cost_usd or 0.0),
            at_most=True,
        )

    def _plan_model(
        self,
        job: Job,
        side: Role,
        asked: list[Question],
        sure: list[Question],
        overflow: Sequence[Question] = (),
    ) -> SidePlan:
        """`sure` are those of `asked` that it will certainly get. `overflow` counts only in the cost."""
        settings, only = job.models[side], self.cache_mode == "only"
        if only and not settings.use_cache:
            raise SettingError(
                f"{side}.use_cache", "is false, so --cache-only could answer nothing. Drop one."
            )
        identity = identify(self.store, settings)
        reads_cache = settings.use_cache and self.cache_mode != "remeasure"
        logprobs = logprobs_for(job, side)
        cache = AnswerCache(self.store, identity, logprobs >= Logprobs.WANTED)
        prompts = [question.prompt_key for question in asked]
        held = cache.holds(prompts) if reads_cache else set()
        misses = [question for question in asked if question.prompt_key not in held]
        with_logprobs = self._coming[identity.contents_key, Logprobs.WANTED]
        coming = with_logprobs if logprobs >= Logprobs.WANTED else self._coming[identity.contents_key]
        shared = coming if reads_cache else set()
        new = {} if only else {q.prompt_key: q for q in misses if q.prompt_key not in shared}
        at_most = len(asked) > len(sure)
        certain = new.keys() & {question.prompt_key for question in sure}
        if logprobs >= Logprobs.WANTED and reads_cache:
            self._explain_lack_of_logprobs(job, identity, [q for q in misses if q.prompt_key not in coming])
        self._coming[identity.contents_key] |= certain
        if logprobs >= Logprobs.ASKED or settings.always_has_logprobs:
            with_logprobs |= certain
        self.cautions += shared_samples(side, settings, asked)
        if only and misses:
            count = f"{'up to ' if at_most else ''}{counted(len(misses), 'question')}"
            self.cautions.append(f"{side}: --cache-only leaves {count} unanswered, as errors.")
        near_miss = self._near_miss(job, side, identity, misses) if reads_cache and misses else None
        if reads_cache and cache.has_imports:
            if held != cache.holds(prompts, imported_too=False):
                self.cautions.append(f"{side}: answers of {settings.model} {_IMPORTS_USED}")
            elif asked and not held and not near_miss:
                self.cautions.append(f"{side}: {_IMPORTS_UNUSED}")
        return SidePlan(
            identity=identity,
            asked=len(asked),
            cached=len(asked) - len(misses),
            shared=0 if only else len(misses) - len(new),
            to_generate=len(new),
            missing=len(misses) if only else 0,
            loads=list(settings.checkpoints.values()) if new else [],
            max_cost_usd=_max_cost_usd(
                settings, [settings.prompt_bytes(q) for q in (*new.values(), *overflow)]
            ),
            near_miss=near_miss,
            at_most=at_most,
            list_price=settings.list_price.model_dump(mode="json") if settings.list_price else None,
        )

    def _overflow(self, job: Job, routes: Routes, planned: list[Question]) -> list[Question]:
        """What the cloud may be paid for because the edge cannot hold it, which only asking the edge shows."""
        if len(job.router.sides) == 1 or self.cache_mode == "only":
            return []
        edge, asked = job.sides["edge"], {question.prompt_key for question in planned}
        cloud_cache = AnswerCache(self.store, identify(self.store, job.sides["cloud"]))
        long = {
            question.prompt_key: question
            for question in routes.decided["edge"]
            if question.prompt_key not in asked
            and not question.log_stands_in
            and edge.prompt_bytes(question) > _FITS_ANY_MODEL_BYTES
        }
        held = AnswerCache(self.store, identify(self.store, edge)).holds(list(long))
        held |= cloud_cache.holds(list(long)) if self.cache_mode == "use" else set()
        return [question for key, question in long.items() if key not in held]

    def _explain_lack_of_logprobs(self, job: Job, identity: Identity, misses: list[Question]) -> None:
        prompts = {question.prompt_key for question in misses}
        router = "cascade" if job.router.reads == "gold" else job.router.name
        if held := AnswerCache(self.store, identity).holds(list(prompts)):
            self.cautions.append(
                f"{counted(len(held), 'cached edge answer')} will not be used, because they have no "
                f"log-probabilities, which the {router} router reads. An API is asked for them only then."
            )
        if again := prompts & self._coming[identity.contents_key] - held:
            self.cautions.append(
                f"{counted(len(again), 'edge answer')} will be generated twice, the second time with "
                f"log-probabilities. Put {router} first in the sweep."
            )

    def _near_miss(self, job: Job, side: Role, identity: Identity, misses: list[Question]) -> NearMiss | None:
        style = canonical_json(job.dataset.prompt_style)
        own_identities = {key for key, _ in self._own}
        same_settings = identity.contents_key, as_imported(identity).key
        candidates = []
        for other in answers_elsewhere(self.store, misses, logprobs_for(job, side) >= Logprobs.WANTED):
            other_style = style if other.same_prompts else canonical_json(other.style)
            key = other.identity.contents_key
            if key in same_settings:
                passed_over = other_style == style or (identity.contents_key, other_style) not in self._own
            else:
                ours = self._owners.may_offer(other.identity, side, identity)
                passed_over = ours and key not in own_identities
            if passed_over:
                candidates.append(other)
        return nearest_miss(side, job, identity, candidates)


def _graded(dataset: Dataset, job: Job) -> Dataset:
    graded = [one for one in dataset.questions if grader_for(one, job.dataset.grader) != "none"]
    if not graded:
        raise SettingError(
            "dataset",
            "no question is graded, so no router can be judged. Give each an answer, or name a judge.",
        )
    return replace(dataset, questions=graded)


def _total(costs_usd: list[float | None]) -> float | None:
    return None if None in costs_usd else sum(usd or 0.0 for usd in costs_usd)


def _max_cost_usd(settings: SideSettings, prompts_bytes: list[int], besides_usd: float = 0.0) -> float | None:
    if not prompts_bytes:
        return 0.0
    if settings.price is None:
        return None
    ceilings = (settings.price.ceiling_usd(size, settings.max_tokens) for size in prompts_bytes)
    return min(besides_usd + sum(ceilings), settings.max_cost_usd or math.inf)
