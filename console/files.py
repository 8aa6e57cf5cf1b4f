"""Writes a file so that a crash leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from console.errors import InputError


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the file's place once the block has ended without a fault."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(file)
    except OSError as error:
        raise InputError(
            f"{file} cannot be written: {error.strerror}. Check its folder and the disk."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def require_new(file: Path) -> None:
    if os.path.lexists(file):
        raise InputError(f"{file} exists already. Name a new file.")


def require_writable(folder: Path) -> None:
    """The folder need not exist yet."""
    nearest = next(one for one in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(one))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK | os.R_OK):
        raise InputError(f"{folder} cannot be written to. Name a folder in a place that you can write to.")
