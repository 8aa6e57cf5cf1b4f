"""Gets a GGUF model onto this machine."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import httpx2
from huggingface_hub import errors, hf_hub_download

from console.config.llama_cpp import on_the_hub
from console.errors import BackendError, InputError
from console.store.gguf_files import flaw_in_file, hub_files, local_parts
from console.store.hub import download_failure, progress_bar


def fetch_gguf(
    model: str,
    revision: str | None = None,
    on_download: Callable[[float | None], object] = lambda share: None,
) -> list[Path]:
    """The model's parts, of which most have one. Those that are here already are used without the network."""
    parts = local_parts(model, revision)
    if not parts and on_the_hub(model):
        on_download(None)
        parts = _download(model, revision, on_download)
    if flaw := flaw_in_file(parts[0] if parts else Path(model)):
        raise BackendError(flaw)
    assert parts
    return parts


def _download(model: str, revision: str | None, on_download: Callable[[float], object]) -> list[Path]:
    try:
        listed = hub_files(model, revision)
    except InputError as error:
        raise BackendError(str(error)) from error
    parts: list[Path] = []
    bar = progress_bar(lambda share: on_download((len(parts) + share) / len(listed.digests)))
    for name, expected in listed.digests.items():
        try:
            file = Path(hf_hub_download(listed.repository, name, revision=revision, tqdm_class=bar))
        except (errors.HfHubHTTPError, httpx2.HTTPError, OSError) as error:
            raise BackendError(f"{model} cannot be downloaded: {download_failure(error)}") from error
        with file.open("rb") as contents:
            found = hashlib.file_digest(contents, "sha256").hexdigest()
        if found != expected:
            # Kept, it would be taken for the model from now on, and so would the blob that it links to.
            for path in {file.resolve(), file}:
                path.unlink()
            raise BackendError(f"{name} is not the file that the hub listed for {model}. Run the job again.")
        parts.append(file)
    return parts
