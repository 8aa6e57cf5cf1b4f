"""Downloads a public dataset from the Hugging Face hub, once."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from console.errors import SettingError


@dataclass(frozen=True)
class _Source:
    repository: str
    patterns: tuple[str, ...]


_SOURCES = {
    "mmlu": _Source("cais/mmlu", ("all/test-*.parquet", "all/dev-*.parquet")),
    "gsm8k": _Source("openai/gsm8k", ("main/test-*.parquet", "main/train-*.parquet")),
    "gpqa": _Source("Idavidrein/gpqa", ("gpqa_diamond.csv",)),
}
_OWN_COPY = "set dataset.path to a copy of your own"


def fetch_dataset(name: str, on_download: Callable[[str], object]) -> Path:
    """Its folder. Once that is whole, the hub is not asked again."""
    from huggingface_hub import errors, snapshot_download

    source = _SOURCES[name]

    def snapshot(offline: bool) -> Path | None:
        patterns = list(source.patterns)
        folder = Path(
            snapshot_download(
                source.repository, repo_type="dataset", allow_patterns=patterns, local_files_only=offline
            )
        )
        return folder if all(any(folder.glob(pattern)) for pattern in patterns) else None

    try:
        if folder := snapshot(offline=True):
            return folder
    except FileNotFoundError:
        pass
    on_download(f"Downloading {source.repository} from the Hugging Face hub, this once.")
    page = f"https://huggingface.co/datasets/{source.repository}"
    try:
        if folder := snapshot(offline=False):
            return folder
        reason = f"no longer holds {' and '.join(source.patterns)}, or its download broke off. Try again, or"
    except errors.GatedRepoError:
        reason = f"is gated. Accept its terms at {page} and set HF_TOKEN, or"
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError):
        reason = f"is not on the hub. Check {page}, HF_ENDPOINT and HF_TOKEN, or"
    except Exception as error:  # The client, its transport and the disk each have errors of their own.
        cause = error.strerror if isinstance(error, OSError) and error.strerror else "the hub is out of reach"
        reason = f"cannot be downloaded: {cause}. Check the network and HF_HUB_OFFLINE, or"
    raise SettingError("dataset.path", f"{source.repository} {reason} {_OWN_COPY}.")
