"""The identity of a side or a classifier, including the contents of its model where that is a local folder."""

import hashlib
import os
from pathlib import Path

from console.config.identity import Identity, identity_of
from console.config.routers import BertSettings
from console.config.sides import SideSettings
from console.errors import InputError
from console.records import digest
from console.store.database import Store
from console.store.stamps import recall, remember, stamp_of

_MODEL_FILES = frozenset(
    {".safetensors", ".bin", ".pt", ".json", ".jinja", ".model", ".txt", ".tiktoken", ".py"}
)


def is_folder(name: str) -> bool:
    return Path(name).is_absolute() and os.path.isdir(name)  # noqa: PTH112 (Path.is_dir raises on a long name)


def identify(store: Store, settings: SideSettings) -> Identity:
    folders = {field: Path(name) for field, name in settings.checkpoints.items() if is_folder(name)}
    return identity_of(settings, {field: _folder_digest(store, folder) for field, folder in folders.items()})


def scorer_key(store: Store, settings: BertSettings) -> str:
    """What decides a classifier's scores. A folder counts by its contents."""
    model = _folder_digest(store, Path(settings.model)) if is_folder(settings.model) else settings.model
    return digest([model, settings.cloud_label, settings.max_length])


def _folder_digest(store: Store, folder: Path) -> str:
    try:
        files = [file for file in folder.iterdir() if file.suffix in _MODEL_FILES and file.is_file()]
        return digest({file.name: _file_digest(store, file) for file in files})
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error


def _file_digest(store: Store, file: Path) -> str:
    """Hashes the whole file, since a fine-tune may change few tensors, but only once for each version of it."""
    stamp = stamp_of(file)
    if known := recall(store, str(file), stamp):
        return known
    with file.open("rb") as contents:
        found = hashlib.file_digest(contents, "sha256").hexdigest()
    remember(store, str(file), stamp, found)
    return found
