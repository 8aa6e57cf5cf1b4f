"""What `tune` takes from a job, and what it refuses before any answer is paid for."""

from dataclasses import dataclass, replace

from console.config.document import JobDocument, Override
from console.config.job import Job, Logprobs
from console.config.resolve import RunSpec, resolve
from console.config.routers import BertSettings, CascadeSettings, OracleSettings
from console.config.sweep import expand
from console.config.tuning import TuneOptions
from console.errors import InputError
from console.pairs import Pair
from console.planning.routes import label_cautions
from console.records import SIDES, Side
from console.text import counted
from console.tuning.report import FEWEST_QUESTIONS


@dataclass(frozen=True)
class TuneInputs:
    """What a job gives `tune` to work on."""

    document: JobDocument
    spec: RunSpec
    """An oracle's run, since that asks both sides every question."""
    classifiers: list[BertSettings]
    warnings: list[str]

    def completed(self, asked: TuneOptions) -> TuneOptions:
        sides = self.spec.job.sides
        prices, models = ({side: getattr(sides[side], name) for side in SIDES} for name in ("price", "model"))
        return replace(asked, prices=prices, models=models)


def tune_inputs(document: JobDocument) -> TuneInputs:
    has_router = any("router" in draft.data for draft in expand(document))
    specs = resolve(document if has_router else document.with_overrides(Override("router.name", "oracle")))
    both = [spec for spec in specs if len(spec.described_sides) == len(SIDES)]
    if not both:
        (absent,) = set(SIDES) - specs[0].described_sides.keys()
        unasked = " It is not called for a question whose reply is in a log." if absent == "cloud" else ""
        raise InputError(
            f"{document.path} has no {absent}, and `tune` compares both sides. Give it a backend and model."
            + unasked
        )
    described = [(spec.job.dataset, spec.described_sides, spec.job.judge) for spec in both]
    dataset, sides, judge = described[0]
    warnings = []
    if any(one != described[0] for one in described):
        warnings.append(
            "the sweep varies the dataset or a model, and only its first is tuned. Choose with --set."
        )
    routers = [spec.job.router for spec in specs]
    logprobs = Logprobs.WANTED if any(isinstance(one, CascadeSettings) for one in routers) else Logprobs.ASKED
    job = Job(
        both[0].job.name, dataset, OracleSettings(), {side: sides[side] for side in SIDES}, logprobs, judge
    )
    named = (one.model_copy(update={"threshold": 0.5}) for one in routers if isinstance(one, BertSettings))
    classifiers = list(dict.fromkeys(named))
    warnings += [text for one in classifiers for text in label_cautions(one)]
    spec = RunSpec(job, not_carried=both[0].not_carried, graded_only=True, serve=both[0].serve)
    # As a plain document, so that an Ianvs job's rank files get no row for a run that it does not list.
    plain = JobDocument(**{name: getattr(document, name) for name in JobDocument.__dataclass_fields__})
    return TuneInputs(plain, spec, classifiers, warnings)


def check(asked: TuneOptions, questions: int) -> list[str]:
    """Before any answer is paid for. Returns warnings."""
    if asked.train_size and asked.train_size >= questions:
        raise InputError(
            f"--train-size leaves none of the {counted(questions, 'question')} to test on. Lower it."
        )
    if asked.target.kind == "max_cost" and not (asked.prices | asked.what_if.prices).get("cloud"):
        raise InputError(
            "a cost target needs the cloud's price. Set cloud.price, or add --cloud-price IN,OUT."
        )
    if questions < 2 * FEWEST_QUESTIONS:
        return [f"it takes {2 * FEWEST_QUESTIONS} questions to judge a router, and there are {questions}."]
    return []


def check_table(asked: TuneOptions, pairs: list[Pair], columns: dict[Side, str]) -> None:
    """A what-if that the table gives nothing to change is refused, not ignored."""
    if asked.what_if.changes_latency:
        raise InputError(
            "a table records no latencies, so --rtt-ms and --bandwidth-mbps would change nothing."
        )
    priced = asked.what_if.prices | asked.prices if asked.target.kind == "max_cost" else asked.what_if.prices
    for side in (side for side, price in priced.items() if price or side in asked.what_if.prices):
        if any(pair.attempts[side].completion_tokens is None for pair in pairs):
            raise InputError(
                f"the {side}'s cost cannot be calculated, because some rows have no reply to count tokens in. "
                f"Put every reply in a column named {columns[side]}_response, or tune without a price."
            )
