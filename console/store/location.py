"""Where the store and its logs live. Kept apart so that finding them imports no database library."""

import os
from pathlib import Path

from platformdirs import user_data_path


def store_path(given: Path | None) -> Path:
    chosen = given or os.environ.get("CLOUDEDGE_DB") or user_data_path("cloudedge-console") / "store.db"
    return Path(chosen).expanduser().absolute()


def log_folder(store: Path) -> Path:
    return store.with_name(f"{store.name}-logs")


def run_log(store: Path, run_id: int) -> Path:
    return log_folder(store) / f"run-{run_id}.log"
