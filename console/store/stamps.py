"""Remembers work done on a file, until the file changes."""

import sqlite3
from pathlib import Path

from console.store.database import Store

IMPORTED = "imported "


def stamp_of(file: Path) -> str:
    stat = file.stat()
    # A copy can restore the modification time, but not the change time.
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def recall(store: Store, name: str, stamp: str) -> str | None:
    rows = store.rows("SELECT digest FROM file_digests WHERE path = ? AND stamp = ?", (name, stamp))
    return str(rows[0][0]) if rows else None


def remember(store: Store, name: str, stamp: str, result: str) -> None:
    with store.writing() as db:
        db.execute("INSERT OR REPLACE INTO file_digests VALUES (?, ?, ?)", (name, stamp, result))


def forget_imports(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM file_digests WHERE path LIKE ?", [f"{IMPORTED}%"])
