"""Tells a run that is going on from one whose processes were all killed: a live one holds a file lock."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from console.errors import StoreError
from console.store.database import Store
from console.store.location import run_log

_ABANDONED = (
    "its processes were killed, or the machine went down. Finished answers are kept: run the job again."
)


def claim(store_path: Path, run_id: int) -> FileLock:
    """The system releases it however its holder ends."""
    return FileLock(run_log(store_path, run_id).with_suffix(".lock"), blocking=False, thread_local=False)


def close_abandoned(store: Store) -> None:
    """A worker that outlives its parent still has the last word, since it writes the run's end itself."""
    for (run_id,) in store.rows("SELECT id FROM runs WHERE status = 'running'"):
        # A lock that is held raises TimeoutError.
        with suppress(OSError, StoreError), claim(store.path, run_id), store.writing() as db:
            sql = "UPDATE runs SET status = 'failed', error = ? WHERE id = ? AND status = 'running'"
            db.execute(sql, (_ABANDONED, run_id))
