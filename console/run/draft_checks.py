"""What speculation needs of a job: a local model, and for some methods a checkpoint."""

from console.config.document import JobDocument
from console.config.job import Job
from console.config.resolve import RunSpec
from console.config.sides import ApiSettings, LocalSettings, SideSettings
from console.config.speculation import NEED_A_CHECKPOINT
from console.errors import InputError
from console.records import Side


def missing_draft(document: JobDocument, side: Side, settings: SideSettings) -> str | None:
    method = settings.speculation_method
    if not isinstance(settings, LocalSettings) or method not in NEED_A_CHECKPOINT:
        return None
    if settings.speculation.draft_model:
        return None
    if method == "draft_model":
        return "speculation.draft_model is not set. Name a smaller model with the same tokenizer."
    return (
        f"{method} needs a head that was trained for {settings.model}. Name a published one in "
        f"speculation.draft_model, or make one and add --set {side}.speculation.draft_model={method}-head:\n"
        f"  {train_command(document, side, method)}"
    )


def train_command(document: JobDocument, side: Side, method: str) -> str:
    options = ["--method", "eagle3" if method == "eagle" else method, "-o", f"{method}-head"]
    return document.command("train-draft", *options, *(["--side", side] if side != "edge" else []))


def local_side(specs: list[RunSpec], side: Side, warnings: list[str]) -> tuple[Job, list[LocalSettings]]:
    """The first run with a local model on that side, and its settings under each speculation of the sweep."""
    described = [(spec.job, (spec.job.sides | spec.idle_sides).get(side)) for spec in specs]
    local = [(job, settings) for job, settings in described if isinstance(settings, LocalSettings)]
    if not local:
        remote = any(isinstance(settings, ApiSettings) for _, settings in described)
        reason = (
            f"is behind api, where {ApiSettings.refusals['speculation']}" if remote else "is not in the job"
        )
        raise InputError(f"{side} {reason}. Give it backend: huggingface or vllm.")
    job, first = local[0]
    rest = first.model_dump(exclude={"speculation"})
    alike = [
        one
        for other, one in local
        if (other.dataset, one.model_dump(exclude={"speculation"})) == (job.dataset, rest)
    ]
    if len(alike) < len(local):
        warnings.append(
            f"the sweep varies the dataset or {side}, and only its first is used. Choose with --set."
        )
    return job, alike
