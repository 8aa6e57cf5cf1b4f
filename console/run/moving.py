"""Moves cached answers in and out, for the `cache` commands and the inspector alike."""

from pathlib import Path

from console.errors import InputError
from console.ianvs.cache_files import FILE_NAME, Imported, export_cache, find_caches, import_cache
from console.store.catalog import CachedConfig, cached_configs
from console.store.database import Store
from console.store.transfer import Merged, export_store
from console.text import counted


def import_caches(store_path: Path, path: Path) -> list[Imported]:
    if not path.exists() or not (files := find_caches(path)):
        raise InputError(f"there is no {FILE_NAME} at {path}. Name that file, or an Ianvs workspace.")
    with Store(store_path) as store:
        results = [import_cache(store, file, _ianvs_root(file)) for file in files]
    if not any(result.added + result.already_held for result in results):
        problems = "\n".join(problem for result in results for problem in result.problems)
        raise InputError(problems or f"{path} holds no answers. Name an Ianvs {FILE_NAME}.")
    return results


def _ianvs_root(file: Path) -> Path:
    """The folder that holds the workspace, if the file is where Ianvs puts it."""
    above = file.absolute().parents
    return next((folder.parent for folder in above if folder.name.startswith("workspace")), Path.cwd())


def export(store: Store, chosen: list[CachedConfig], file: Path) -> int:
    """Everything, if none is chosen. Returns the number of answers."""
    if file.suffix.lower() == ".json":
        return export_cache(store, chosen or cached_configs(store), file)
    return export_store(store, [config.id for config in chosen] or None, file)


def merged_text(merged: Merged) -> str:
    text = f"{counted(merged.added, 'answer')} and {counted(merged.runs, 'run')} added"
    text += f", {merged.already_held:,} already held"
    if merged.conflicts:
        text += f". {merged.conflicts:,} differ from an answer here: both are kept, and the newer is served."
    return text


def deletion_warning(answers: int) -> str:
    return f"This deletes {counted(answers, 'answer')} for good. Past runs keep their figures."
