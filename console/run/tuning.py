"""Plans `tune`: the run that gets both sides' answers, and the task that works on them."""

from dataclasses import dataclass, replace
from pathlib import Path

from console.analysis.tuned import FEWEST_QUESTIONS
from console.config.document import JobDocument, Override
from console.config.job import Job, Logprobs
from console.config.resolve import RunSpec, resolve
from console.config.routers import BertSettings, CascadeSettings, OracleSettings
from console.config.tuning import Tuning
from console.errors import InputError
from console.pairs import Pair
from console.records import SIDES, CacheMode, Side
from console.run.routing import label_cautions
from console.store.database import Store
from console.store.history import routed_questions
from console.store.location import task_log
from console.tasks import TuneTask
from console.text import counted


@dataclass(frozen=True)
class Subject:
    """What a job gives `tune` to work on."""

    document: JobDocument
    spec: RunSpec
    """An oracle's run, since that asks both sides every question."""
    classifiers: list[BertSettings]
    warnings: list[str]

    def completed(self, asked: Tuning) -> Tuning:
        sides = self.spec.job.sides
        prices, models = ({side: getattr(sides[side], name) for side in SIDES} for name in ("price", "model"))
        return replace(asked, prices=prices, models=models)


def subject_of(document: JobDocument) -> Subject:
    has_router = "router" in document.data or any(
        key.removeprefix("sweep.").startswith(("router", "runs"))
        for key in (*(one.key for one in document.overrides), *_axes(document))
    )
    specs = resolve(document if has_router else document.with_overrides(Override("router.name", "oracle")))
    both = [spec for spec in specs if len(spec.job.sides | spec.idle_sides) == len(SIDES)]
    if not both:
        (absent,) = set(SIDES) - (specs[0].job.sides | specs[0].idle_sides).keys()
        raise InputError(
            f"{document.path} has no {absent}, and `tune` compares both sides. Give it a backend and model."
        )
    described = [(spec.job.dataset, spec.job.sides | spec.idle_sides) for spec in both]
    dataset, sides = described[0]
    varies = any(one != described[0] for one in described)
    warnings = [
        "the sweep varies the dataset or a side, and only its first is tuned. Choose with --set."
    ] * varies
    routers = [spec.job.router for spec in specs]
    logprobs = Logprobs.WANTED if any(isinstance(one, CascadeSettings) for one in routers) else Logprobs.ASKED
    job = Job(both[0].job.name, dataset, OracleSettings(), {side: sides[side] for side in SIDES}, logprobs)
    named = (one.model_copy(update={"threshold": 0.5}) for one in routers if isinstance(one, BertSettings))
    classifiers = list(dict.fromkeys(named))
    warnings += [text for one in classifiers for text in label_cautions(one)]
    spec = RunSpec(job, not_carried=both[0].not_carried, graded_only=True, serve=both[0].serve)
    # As a plain document, so that an Ianvs job's rank files get no row for a run that it does not list.
    plain = JobDocument(**{name: getattr(document, name) for name in JobDocument.__dataclass_fields__})
    return Subject(plain, spec, classifiers, warnings)


def _axes(document: JobDocument) -> list[str]:
    sweep = document.data.get("sweep")
    return [str(key) for key in sweep] if isinstance(sweep, dict) else []


def check(asked: Tuning, questions: int) -> list[str]:
    """Before any answer is paid for. Returns warnings."""
    if asked.train_size and asked.train_size >= questions:
        raise InputError(
            f"--train-size leaves none of the {counted(questions, 'question')} to test on. Lower it."
        )
    if asked.target.kind == "max_cost" and not (
        asked.what_if.prices.get("cloud") or asked.prices.get("cloud")
    ):
        raise InputError(
            "a cost target needs the cloud's price. Set cloud.price, or add --cloud-price IN,OUT."
        )
    if questions < 2 * FEWEST_QUESTIONS:
        return [f"it takes {2 * FEWEST_QUESTIONS} questions to judge a router, and there are {questions}."]
    return []


def check_table(asked: Tuning, pairs: list[Pair], columns: dict[Side, str]) -> None:
    """A what-if that the table gives nothing to change is refused, not ignored."""
    if asked.what_if.changes_latency:
        raise InputError(
            "a table records no latencies, so --rtt-ms and --bandwidth-mbps would change nothing."
        )
    priced = asked.what_if.prices | asked.prices if asked.target.kind == "max_cost" else asked.what_if.prices
    for side in (side for side, price in priced.items() if price or side in asked.what_if.prices):
        if any(pair.attempts[side].completion_tokens is None for pair in pairs):
            raise InputError(
                f"a price needs every one of the {side}'s replies, in a column {columns[side]}_response."
            )


def gathered(store: Store, run_id: int, asked: Tuning, cache_mode: CacheMode) -> tuple[list[Pair], Tuning]:
    """The questions to which a run has both answers, and `asked` with the count of the others."""
    routed = routed_questions(store, run_id, with_text=True)
    pairs = [one.pair for one in routed if one.pair.whole]
    return pairs, replace(asked, left_out=len(routed) - len(pairs), left_out_failed=cache_mode != "only")


def tune_task(
    pairs: list[Pair], asked: Tuning, subject: Subject | None, store: Path, cache_mode: CacheMode
) -> TuneTask:
    return TuneTask(
        pairs, asked, subject.classifiers if subject else [], store, cache_mode, task_log(store, "tune")
    )
