"""Plans the training of a draft head."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from console.config.document import JobDocument, Override
from console.config.resolve import RunSpec, resolve
from console.config.routers import CloudOnlySettings, EdgeOnlySettings
from console.config.sides import HuggingFaceSettings, LocalSettings
from console.config.speculation import TRAINING_FILE
from console.config.yaml_text import inline
from console.errors import InputError
from console.records import Side, digest
from console.run.draft_checks import local_side
from console.run.near_miss import NearMiss
from console.run.plan import SidePlan, make_plan
from console.store.database import Store
from console.store.location import task_log
from console.tasks import TrainTask
from console.text import counted, percent

_BATCH = 48


@dataclass(frozen=True)
class TrainingPlan:
    task: TrainTask
    side: SidePlan
    warnings: list[str]


def plan_training(
    document: JobDocument, side: Side, kind: str, folder: Path, minutes: float, store: Store
) -> TrainingPlan:
    folder = folder.expanduser().absolute()
    warnings: list[str] = []
    # The job may already name the head that does not exist yet.
    document = document.with_overrides(Override(f"{side}.speculation", None))
    job, (given, *_) = local_side(resolve(document), side, warnings)
    settings = _on_our_engine(given, warnings)
    _check_folder(folder, kind, settings.model)
    router = EdgeOnlySettings() if side == "edge" else CloudOnlySettings()
    plan = make_plan(document, store, specs=[RunSpec(replace(job, router=router, sides={side: settings}))])
    (run,) = plan.runs
    if run.obstacle:
        raise InputError(run.obstacle)
    task = TrainTask(
        settings=settings,
        # Shuffled, since the time may run out before the questions do.
        questions=sorted(run.dataset.questions, key=lambda question: digest(question.text)),
        prompt_style=job.dataset.prompt_style,
        store=store.path,
        log=task_log(store.path, "train-draft"),
        kind=kind,
        folder=folder,
        minutes=minutes,
    )
    warnings += [text for text in plan.cautions if not text.endswith("left ungraded.")]
    warnings += [_miss_text(miss, side) for miss in plan.near_misses]
    return TrainingPlan(task, run.sides[side], warnings)


def _miss_text(miss: NearMiss, side: Side) -> str:
    if any(row.name.startswith((f"{side}.speculation", f"{side}.backend")) for row in miss.differing):
        return f"{miss.headline}: train-draft reads only those of huggingface without speculation."
    return str(miss)


def _on_our_engine(given: LocalSettings, warnings: list[str]) -> HuggingFaceSettings:
    if not isinstance(given, HuggingFaceSettings):
        warnings.append(
            f"training needs hidden states, so it runs on huggingface, without {given.backend}'s own settings."
        )
    values = given.model_dump(include=set(HuggingFaceSettings.model_fields) - {"backend", "speculation"})
    # 1 is the default, which is there for clean timings.
    return HuggingFaceSettings(
        **values | {"concurrency": given.concurrency if given.concurrency > 1 else _BATCH}
    )


def _check_folder(folder: Path, kind: str, model: str) -> None:
    """Before the work, so that an hour is not spent on a head that cannot be written."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK | os.R_OK):
        raise InputError(f"-o {folder} cannot be written. Name a folder in a place that you can write to.")
    if existing != folder or all(file.name.startswith(".") for file in folder.iterdir()):
        return
    try:
        earlier = json.loads((folder / TRAINING_FILE).read_bytes())
        made = earlier["method"], earlier["model"]
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(
            f"-o {folder} holds files that train-draft did not write. Name a new folder."
        ) from None
    if made != (kind, model):
        raise InputError(f"-o {folder} holds the {made[0]} head of {made[1]}. Name another folder.")


def head_text(report: dict[str, Any], document: JobDocument, side: str) -> str:
    replies, held_out = report["replies"], report["held_out"]
    setting = {"method": report["method"].removesuffix("3"), "draft_model": report["folder"]}
    acceptance = ", ".join(percent(share, 0) for share in held_out["acceptance"])
    options = ["--draft", report["folder"], *(["--side", side] if side != "edge" else [])]
    return (
        f"Wrote {report['folder']} after {report['minutes']:.1f} minutes: {report['epochs']:.1f} epochs over "
        f"{counted(report['tokens'], 'token')} of {counted(replies['trained_on'], 'question')}.\n"
        f"On {counted(replies['held_out'], 'held-out question')}, its first, second and third guesses were "
        f"accepted {acceptance} of the time: "
        f"{held_out['tokens_per_pass']:.2f} tokens a pass as a chain of three.\n"
        f"To use it, under {side}, with backend: huggingface or vllm:\n  speculation: {inline(setting)}\n"
        f"To see whether it pays:\n  {document.command('speed', *options)}"
    )
