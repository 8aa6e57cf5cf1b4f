"""How large a dataset may be. Each limit is far above any benchmark, and is checked before the slow work."""

from pathlib import Path

from console.errors import InputError
from console.text import size

MAX_BYTES = 2**30
MAX_ROWS = 1_000_000
MAX_ROW_CHARS = 10_000_000


def check_bytes(path: Path, count: int, fix: str = "Save a sample of it") -> None:
    """Of the file, or of what it unpacks to."""
    if count > MAX_BYTES:
        raise InputError(f"{path} holds {size(count)}, and the limit is {size(MAX_BYTES)}. {fix}.")


def check_rows(path: Path, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows, which is the limit. Save a sample of it.")


def check_row(path: Path, line: int, chars: int) -> None:
    if chars > MAX_ROW_CHARS:
        raise InputError(
            f"{path}:{line}: this row has over {MAX_ROW_CHARS:,} characters. Shorten or remove it."
        )
