"""Plans a speed comparison: which model, which methods, which prompts."""

import json
from dataclasses import dataclass
from pathlib import Path

from console.config.document import JobDocument
from console.config.resolve import resolve
from console.config.sides import LocalSettings
from console.config.speculation import NEED_A_CHECKPOINT, TRAINING_FILE, Speculation
from console.datasets.loading import load_dataset, sample
from console.errors import InputError
from console.records import Question, Side
from console.run.checks import obstacle
from console.run.draft_checks import local_side, missing_draft, train_command
from console.run.probe import Prober
from console.store.location import task_log
from console.tasks import SpeedTask
from console.text import counted

DEFAULT_GROUPS = 12


@dataclass(frozen=True)
class SpeedPlan:
    task: SpeedTask
    not_tried: dict[str, str]
    """Methods that cannot run, each with the reason."""
    warnings: list[str]
    side: Side

    @property
    def described(self) -> str:
        settings = self.task.settings
        return (
            f"{settings.model} on {settings.backend}: {counted(len(self.task.questions), 'prompt')}, "
            f"{settings.concurrency} at a time, up to {counted(settings.max_tokens, 'token')} each"
        )


def plan_speed(
    document: JobDocument, side: Side, drafts: list[str], count: int | None, store: Path, prober: Prober
) -> SpeedPlan:
    warnings = list(document.warnings)
    specs = resolve(document)
    job, variants = local_side(specs, side, warnings)
    kind = type(variants[0].speculation)
    plain = variants[0].model_copy(update={"speculation": kind()})
    if reason := obstacle(plain, prober):
        raise InputError(f"{side}: {reason}")
    drafts = [_located(name) for name in drafts]

    methods: list[Speculation] = []
    not_tried: dict[str, str] = {}
    for method in (kind(method="ngram"), kind(method="lookahead"), *(one.speculation for one in variants)):
        settings: LocalSettings = plain.model_copy(update={"speculation": method})
        if reason := obstacle(settings, prober) or missing_draft(document, side, settings):
            not_tried[method.method] = reason
        else:
            methods.append(method)
    for name in NEED_A_CHECKPOINT:
        making = "" if name == "draft_model" else f" To make one: {train_command(document, side, name)}"
        not_tried.setdefault(name, f"it needs a checkpoint, given with --draft.{making}")

    dataset = load_dataset(job.dataset.model_copy(update={"limit": None}))
    folders = [*drafts, *(method.draft_model for method in methods if method.draft_model)]
    questions = _unseen(dataset.questions, folders, warnings)
    if count and count > len(questions):
        warnings.append(f"--questions is {count:,}, and there are only {len(questions):,} to ask.")
    count = count or job.dataset.limit or DEFAULT_GROUPS * plain.concurrency
    task = SpeedTask(
        settings=plain,
        questions=sample(questions, count, job.dataset.seed),
        prompt_style=job.dataset.prompt_style,
        store=store,
        log=task_log(store, "speed"),
        methods=methods,
        drafts=drafts,
    )
    # Nothing is graded here.
    warnings += [text for text in dataset.warnings if not text.endswith("left ungraded.")]
    return SpeedPlan(task, not_tried, warnings, side)


def _located(name: str) -> str:
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder.resolve())
    if name.startswith((".", "~")) or folder.is_absolute() or "/" not in name:
        raise InputError(
            f"--draft {name} is not a folder. Give a head's or a model's folder, or its hub name."
        )
    return name


def _unseen(questions: list[Question], folders: list[str], warnings: list[str]) -> list[Question]:
    """A head does far better on the replies that it was trained on."""
    seen = set()
    for file in (Path(folder) / TRAINING_FILE for folder in folders):
        try:
            seen |= set(json.loads(file.read_bytes())["questions"]) if file.is_file() else set()
        except (OSError, ValueError, LookupError, TypeError):
            warnings.append(f"{file} cannot be read, so questions that the head was trained on may be asked.")
    unseen = [question for question in questions if question.key not in seen]
    if not unseen:
        warnings.append("a head was trained on all of these questions, so its figures flatter it.")
    elif left_out := len(questions) - len(unseen):
        warnings.append(f"{counted(left_out, 'question')} that a head was trained on will not be asked.")
    return unseen or questions
