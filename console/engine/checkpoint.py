"""Finds a model's files: in a folder, in the hub's cache, or by downloading them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download, snapshot_download

from console.errors import BackendError
from console.store.hub import download_failure, progress_bar

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
# In order of preference. Repositories often hold the same weights in several forms.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin", "medusa_lm_head.*")
_ADAPTER_CONFIG = "adapter_config.json"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    commit: str | None = None


def fetch(
    model: str,
    revision: str | None = None,
    with_code: bool = False,
    on_download: Callable[[float | None], object] = lambda share: None,
    check: Callable[[Checkpoint], object] = lambda checkpoint: None,
) -> Checkpoint:
    """A model that is already here is used without asking the hub, so later runs need no network.

    `on_download` hears None as a download starts, and then the share of it that has come. `check` can
    refuse the model from its config.json, before the weights are downloaded.
    """
    if Path(model).is_absolute():
        if not any(any(Path(model).glob(weights)) for weights in _WEIGHTS):
            _refuse_adapter(model, Path(model))
        return _checked(Checkpoint(model, Path(model)), check)
    code = ["*.py"] if with_code else []
    patterns, bar = [*_SMALL_FILES, *code], progress_bar(on_download)
    try:
        if folder := _snapshot(model, revision, patterns, None):
            return _checked(Checkpoint(model, folder, commit=folder.name), check)
        on_download(None)
        commit = _commit_of_config(model, revision) or revision
        configs = _download(model, commit, ["config.json", _ADAPTER_CONFIG, *code], bar)
        _checked(Checkpoint(model, configs), check)
        folder = _snapshot(model, commit, patterns, bar)
    except (errors.HFValidationError, errors.HfHubHTTPError, OSError) as error:
        raise BackendError(f"{model} cannot be downloaded: {download_failure(error)}") from error
    if folder is None:
        _refuse_adapter(model, configs)
        raise BackendError(f"{model} has no safetensors or PyTorch weights. Choose a transformers model.")
    return Checkpoint(model, folder, commit=folder.name)


def _checked(checkpoint: Checkpoint, check: Callable[[Checkpoint], object]) -> Checkpoint:
    name, folder = checkpoint.name, checkpoint.folder
    if not (folder / "config.json").is_file():
        _refuse_adapter(name, folder)
        raise BackendError(
            f"{name} has no config.json. Give a transformers model, such as the folder that save_pretrained "
            "wrote. For a GGUF file, use backend: llamacpp."
        )
    check(checkpoint)
    return checkpoint


def _refuse_adapter(name: str, folder: Path) -> None:
    """For a folder that lacks a whole model. One that has a merged model beside its adapter is fine."""
    if (folder / _ADAPTER_CONFIG).is_file():
        raise BackendError(
            f"{name} is a PEFT adapter, such as a LoRA, and not a whole model. Merge it into its base model "
            "with peft's merge_and_unload, save the result and its tokenizer with save_pretrained, and give "
            "that folder."
        )


def cannot_load(checkpoint: Checkpoint, error: Exception) -> BackendError:
    if "trust_remote_code" in str(error):
        return BackendError(
            f"{checkpoint.name} needs to run its own Python code. If you trust it, set trust_remote_code: true."
        )
    if "does not recognize this architecture" in str(error):
        return BackendError(
            f"{checkpoint.name} has an architecture that the installed transformers does not know. "
            "Upgrade transformers, or serve the model with another engine and use backend: api."
        )
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return BackendError(f"{checkpoint.name} cannot be loaded as a text-generation model: {cause}")


def _commit_of_config(model: str, revision: str | None) -> str | None:
    """The commit that every file is then taken from, or None if the repository has no config.json.

    A branch can move between two downloads, and a mirror of the hub can report a newer commit than it holds.
    """
    try:
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except errors.RemoteEntryNotFoundError:
        return None


def _snapshot(model: str, revision: str | None, patterns: list[str], bar: type[Any] | None) -> Path | None:
    """Without a `bar`, only what is here already."""
    for weights in _WEIGHTS:
        try:
            found = _download(model, revision, [*patterns, weights], bar)
        except FileNotFoundError:
            if bar is None:
                continue
            raise
        if any(found.glob(weights)):
            return found
    return None


def _download(model: str, revision: str | None, patterns: list[str], bar: type[Any] | None) -> Path:
    found = snapshot_download(
        model,
        revision=revision,
        allow_patterns=patterns,
        ignore_patterns=["*/*"],
        local_files_only=bar is None,
        tqdm_class=bar,
    )
    return Path(found)
