"""Where the store and its logs live. Kept apart so that finding them imports no database library."""

import os
import re
import time
from pathlib import Path

from platformdirs import user_config_path, user_data_path

from console.text import one_line

_LOG_TAIL_BYTES = 1_000_000


def store_path(given: Path | None) -> Path:
    chosen = given or os.environ.get("CLOUDEDGE_DB") or user_data_path("cloudedge-console") / "store.db"
    return Path(chosen).expanduser().absolute()


def store_flags(store: Path) -> list[str]:
    """What a suggested command needs in order to use this store."""
    return [] if store == store_path(None) else ["--db", str(store)]


def theme_file() -> Path:
    return user_config_path("cloudedge-console") / "theme"


def log_folder(store: Path) -> Path:
    return store.with_name(f"{store.name}-logs")


def run_log(store: Path, run_id: int) -> Path:
    return log_folder(store) / f"run-{run_id}.log"


def task_log(store: Path, command: str) -> Path:
    return log_folder(store) / f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"


def log_tail(log: Path, most_bytes: int = _LOG_TAIL_BYTES) -> str:
    """Its last whole lines. Empty if it cannot be read."""
    try:
        with log.open("rb") as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - most_bytes, 0))
            text = file.read().decode(errors="replace")
    except OSError:
        return ""
    return (text.partition("\n")[2] or text) if start else text


def first_error(log: Path) -> str | None:
    """The first exception in a log. When one process of an engine fails, the later ones only follow from it."""
    text = log_tail(log)
    failure = re.search(r"(?m)^.*\bERROR\b.*?\] ([\w.]*(?:Error|Exception): .+)|^([\w.]*Error: .+)", text)
    return one_line(failure[1] or failure[2], 500) if failure else None
