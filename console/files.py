"""Writes a file so that a crash leaves the old one whole, and clears the drafts that killed processes left."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from console.errors import InputError

_SCRATCH_PREFIX = ".cloudedge-scratch-"
_CLAIMED = "claimed-by-cloudedge-console"
_CONTENTS = "contents"


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A path to write to, which takes the file's place once the block has ended without a fault."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(file.parent) as folder:
            draft = folder / "draft"
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(file)
    except OSError as error:
        raise InputError(
            f"{file} cannot be written: {error.strerror}. Check its folder and the disk."
        ) from error


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder for the length of the block, hidden in `parent` or in the system's temporary folder.

    If this process is killed, the next one that needs such a folder in the same place removes it. A file lock
    tells the two cases apart, because a process id can be reused, or belong to another container.
    """
    clear_abandoned(parent)
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=parent))
    try:
        with ExitStack() as held:
            # On a disk that has no locks the folder stays unclaimed, so no other process ever removes it.
            with suppress(OSError, NotImplementedError):
                held.enter_context(_lock(scratch))
                (scratch / _CLAIMED).touch()
            (scratch / _CONTENTS).mkdir()
            yield scratch / _CONTENTS
    finally:
        _remove(scratch)


def clear_abandoned(parent: Path | None = None) -> None:
    """Removes the scratch folders there that were claimed, and whose lock nobody holds any more."""
    with suppress(OSError):
        for scratch in list((parent or Path(tempfile.gettempdir())).glob(f"{_SCRATCH_PREFIX}*")):
            # A lock that is held raises TimeoutError, which is an OSError.
            with suppress(OSError, NotImplementedError):
                if _is_our_own(scratch):
                    with _lock(scratch):
                        pass
                    _remove(scratch)


def _is_our_own(scratch: Path) -> bool:
    same_user = not hasattr(os, "geteuid") or scratch.lstat().st_uid == os.geteuid()
    return same_user and not scratch.is_symlink() and (scratch / _CLAIMED).exists()


def _lock(scratch: Path) -> AbstractContextManager[object]:
    from filelock import FileLock  # It takes a tenth of a second to import, and most commands write no file.

    return FileLock(scratch / "lock", blocking=False, thread_local=False)


def _remove(scratch: Path) -> None:
    # The claim goes last, so that a removal that is cut short is finished by the next one.
    shutil.rmtree(scratch / _CONTENTS, ignore_errors=True)
    shutil.rmtree(scratch, ignore_errors=True)


def require_new(file: Path) -> None:
    if os.path.lexists(file):
        raise InputError(f"{file} exists already. Name a new file.")


def require_writable(folder: Path) -> None:
    """The folder need not exist yet."""
    nearest = next(one for one in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(one))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK | os.R_OK):
        raise InputError(f"{folder} cannot be written to. Name a folder in a place that you can write to.")
