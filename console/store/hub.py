"""What every download of a model from the hub shares. The libraries are slow to import, so that waits."""

from collections.abc import Callable
from typing import Any

_SMALL_BYTES = 20_000_000


def progress_bar(tell: Callable[[float], object]) -> type[Any]:
    """A `tqdm_class` that draws nothing, and tells the share that has come."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        """The hub counts files, bytes on the wire, and bytes written. Only the last has a true total."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            self._counts = options.get("unit") == "B" and "Downloading" not in options.get("desc", "")
            self._bytes = self._percent = 0
            super().__init__(*arguments, **options | {"disable": True})

        def update(self, n: int = 1) -> None:
            self._bytes += n or 0
            # The total grows as each file starts, and the small ones may all finish first.
            sized = self._counts and (self.total or 0) > _SMALL_BYTES
            if sized and (percent := 100 * self._bytes // self.total) != self._percent:
                self._percent = percent
                tell(percent / 100)

    return Bar


def download_failure(error: Exception) -> str:
    import httpx2
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return "it is gated. Accept its terms on huggingface.co and set HF_TOKEN."
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such revision. Check `revision`."
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return "the hub has no such model. Check the name, or set HF_TOKEN if it is private."
    if isinstance(error, errors.LocalEntryNotFoundError | errors.HfHubHTTPError | httpx2.HTTPError):
        return "the hub is unreachable or refused it. Check the name and the network, or give a local copy."
    return f"{str(error).rstrip('.')}."
