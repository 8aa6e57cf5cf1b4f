"""Opens the SQLite file, and turns its faults into messages. A file that is not ours is never written to."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from console.errors import StoreError

LOCK_TIMEOUT_S = 30.0

_ANOTHER_FILE = "Name another file with --db."
_FAULTS = {
    sqlite3.SQLITE_NOTADB: ("is not a store.", _ANOTHER_FILE),
    sqlite3.SQLITE_CORRUPT: ("is damaged. Recover a copy with sqlite3's .recover command.", _ANOTHER_FILE),
    sqlite3.SQLITE_FULL: ("cannot grow, because the disk is full.", "Free some space and run the job again."),
    sqlite3.SQLITE_IOERR: ("met a disk error.", "Check that the disk has room and works, then run again."),
    sqlite3.SQLITE_READONLY: ("is read-only.", f"Make it and its folder writable. Or: {_ANOTHER_FILE}"),
    sqlite3.SQLITE_CANTOPEN: ("cannot be opened.", f"It must be in a writable folder. {_ANOTHER_FILE}"),
    sqlite3.SQLITE_BUSY: ("is locked by another program.", "Close that program and run the job again."),
}


class Store:
    """One connection, for one thread."""

    def __init__(self, path: Path, create: bool = True) -> None:
        """With `create` off, a missing store reads as an empty one and no file is made."""
        # Imported here because it brings numpy with it, and the console opens a store only once it has painted.
        from sqlite_utils import Database

        self.path = path
        try:
            on_disk = create or path.exists()
            if on_disk:
                path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._error(f"cannot be made: {error.strerror}.") from error
        with self._explained():
            connection = sqlite3.connect(path if on_disk else ":memory:", timeout=LOCK_TIMEOUT_S)
            self.db = Database(connection, execute_plugins=False)
            try:
                self._prepare()
            except BaseException:
                connection.close()
                raise

    def _prepare(self) -> None:
        from console.store.migrations import APPLICATION_ID, known_names, migrations

        owner, tables = self.rows(
            "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        )[0]
        if owner != APPLICATION_ID and (owner or tables):
            raise self._error("is another program's database, not a store.")
        if any(applied.name not in known_names() for applied in migrations.applied(self.db)):
            raise self._error("was written by a newer release. Upgrade cloudedge-console.")
        self._enable_wal()
        # Under WAL this survives any crash of the process; only a power cut can lose the last commits.
        self.db.execute("PRAGMA synchronous = NORMAL")
        # A checkpoint waits for the disk, and so does every request in flight. This is one in 40 MB, not 4.
        self.db.execute("PRAGMA wal_autocheckpoint = 10000")
        self.db.execute("PRAGMA foreign_keys = ON")
        if migrations.pending(self.db):
            # The lock comes first, so that two processes cannot both find the same migration pending.
            with self.writing():
                migrations.apply(self.db)

    def _enable_wal(self) -> None:
        # SQLite does not wait for the lock that this needs, and two first runs may start together.
        deadline = time.monotonic() + LOCK_TIMEOUT_S
        while True:
            try:
                self.db.enable_wal()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """A list, because a half-read cursor would pin the connection to an old snapshot."""
        try:
            return self.db.conn.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction. It takes the write lock at once, since a deferred one fails instead of waiting."""
        connection = self.db.conn
        with self._explained():
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.DatabaseError) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return self._error(*_FAULTS.get(code, (f"cannot be used: {error}.",)))

    def _error(self, reason: str, advice: str = _ANOTHER_FILE) -> StoreError:
        return StoreError(f"{self.path} {reason} {advice}").with_reason(reason)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()
