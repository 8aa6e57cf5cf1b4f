"""Opens the SQLite file, and turns its faults into messages. A file that is not ours is never written to."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from console.errors import StoreError

LOCK_TIMEOUT_S = 30.0
"""How long another program may hold the write lock without writing anything."""
LOCK_POLL_S = 0.002
"""SQLite's own wait tries only ten times a second, and would miss the gaps between another writer's commits."""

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


class StoreBusyError(StoreError):
    """Another writer has the lock for now, so the write is worth trying again."""


class Store:
    """One connection, for one thread."""

    def __init__(self, path: Path, create: bool = True) -> None:
        """With `create` off, a missing store reads as an empty one and no file is made."""
        # Imported here because it brings numpy with it, and the console opens a store only once it has painted.
        from sqlite_utils import Database

        self.path = path
        self._blocked: tuple[object, float] | None = None
        """While another writer has the lock: how far it had come when it last wrote, and when we saw that."""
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
    def writing(self, wait: bool = True) -> Iterator[sqlite3.Connection]:
        """One transaction, or a part of the one that is open.

        It waits for the write lock for as long as the other writer makes progress. With `wait` off, it raises
        `StoreBusyError` in place of waiting.
        """
        connection = self.db.conn
        if connection.in_transaction:
            yield connection
            return
        with self._explained():
            while not self._begin():
                if not wait:
                    raise StoreBusyError(f"{self.path} is being written to by another program.")
                time.sleep(LOCK_POLL_S)
            with connection:
                yield connection

    def _begin(self) -> bool:
        """Try once for the write lock. It is taken now, because a deferred transaction cannot wait for it."""
        connection = self.db.conn
        connection.execute("PRAGMA busy_timeout = 0")
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or self._other_writer_is_stuck():
                raise
            return False
        finally:
            connection.execute(f"PRAGMA busy_timeout = {round(LOCK_TIMEOUT_S * 1000)}")
        self._blocked = None
        return True

    def _other_writer_is_stuck(self) -> bool:
        # Each commit changes the data version, and a large transaction writes to the log long before it commits.
        progress: list[object] = []
        with suppress(sqlite3.OperationalError):
            progress.append(self.db.conn.execute("PRAGMA data_version").fetchall())
        with suppress(OSError):
            progress.append(Path(f"{self.path.resolve()}-wal").stat().st_mtime_ns)
        if self._blocked is None or self._blocked[0] != progress:
            self._blocked = progress, time.monotonic()
        return time.monotonic() - self._blocked[1] > LOCK_TIMEOUT_S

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
