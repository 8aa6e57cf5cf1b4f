"""Moves answers between stores. A run can use the store meanwhile."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from console.errors import StoreError
from console.files import replacing, scratch_folder
from console.store.copying import StoreCopy, attached
from console.store.database import Store
from console.store.pieces import write_in_pieces

_SOURCE_LOCK_TIMEOUT_S = 5.0
_PAGES_AT_ONCE = 2000


@dataclass(frozen=True)
class Merged:
    added: int
    already_held: int
    conflicts: int
    """Of those added, the ones to a prompt that had another text under the same settings. Both are kept."""
    runs: int


def merge(store: Store, source: Path) -> Merged:
    """If it is cut short, the store is sound, and merging the same source again adds the rest."""
    with _snapshot(source) as snapshot, attached(store, snapshot):
        copy = StoreCopy(store, None)
        write_in_pieces(store, copy.steps())
    return Merged(copy.added, copy.offered - copy.added, copy.conflicts, copy.runs)


def export_store(store: Store, config_ids: list[int] | None, file: Path) -> int:
    """With None, everything, runs included. The number of answers."""
    with replacing(file) as draft, Store(draft) as new, attached(new, store.path):
        # One transaction sees the store at one moment. `writing` would also take the write lock of that store.
        new.rows("BEGIN DEFERRED")
        copy = StoreCopy(new, config_ids)
        for _ in copy.steps():
            pass
        new.rows("COMMIT")
    return copy.added


@contextmanager
def _snapshot(source: Path) -> Iterator[Path]:
    """A copy, so that the source is never written to, even to migrate it, and may be in use."""
    with scratch_folder() as folder:
        copy = folder / "store.db"
        try:
            _back_up(source, copy)
        except sqlite3.DatabaseError as error:
            raise StoreError(_why_not_copied(source, error)) from error
        try:
            with Store(copy):
                pass
        except StoreError as error:
            raise StoreError(f"{source} {error.reason}") from error
        yield copy


def _back_up(source: Path, copy: Path) -> None:
    address = f"{source.absolute().as_uri()}?mode=ro"
    with (
        closing(sqlite3.connect(address, _SOURCE_LOCK_TIMEOUT_S, uri=True)) as theirs,
        closing(sqlite3.connect(copy)) as ours,
    ):
        # Outside a read transaction, `backup` waits for a lock for ever, and starts again after every write.
        theirs.execute("BEGIN")
        theirs.execute("SELECT count(*) FROM sqlite_master").fetchall()
        # Python acts on Ctrl-C only when it is called back.
        theirs.backup(ours, pages=_PAGES_AT_ONCE, progress=lambda *_: None)


def _why_not_copied(source: Path, error: sqlite3.DatabaseError) -> str:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY:
            return f"{source} is locked by another program. Close that program and merge again."
        case sqlite3.SQLITE_FULL:
            return f"the temporary folder has no room for a copy of {source}. Set TMPDIR to one that has."
    hint = "For an Ianvs cache.json, use `cache import`." if source.is_file() else "Check the path."
    return f"{source} cannot be read as a store: {error}. {hint}"
