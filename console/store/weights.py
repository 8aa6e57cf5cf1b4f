"""The identity of a side or a classifier, including the contents of its model where those are at hand."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from console.config.identity import Identity, identity_of
from console.config.llama_cpp import on_the_hub
from console.config.routers import BertSettings
from console.config.sides import SideSettings
from console.errors import InputError
from console.keys import digest
from console.store.database import Store
from console.store.gguf_files import hub_files, local_parts
from console.store.older_hashes import OlderHash, carry_over
from console.store.stamps import recall, remember, stamp_of

_TOP_FILES = frozenset(
    {".safetensors", ".bin", ".pt", ".json", ".jinja", ".model", ".txt", ".tiktoken", ".py"}
)
"""What transformers reads from the top of a folder. Release 0.1.0 hashed only these, and only there."""
_MODEL_FILES = _TOP_FILES | {
    *(".gguf", ".ggml", ".pth", ".ckpt", ".tensors", ".sft", ".distcp", ".pkl", ".pickle", ".npz", ".npy"),
    *(".h5", ".keras", ".msgpack", ".pb", ".tflite", ".onnx", ".onnx_data", ".data", ".engine", ".nemo"),
    *(".ot", ".pte", ".pt2", ".pdparams", ".params", ".weights", ".spm", ".vocab"),
}


def is_folder(name: str) -> bool:
    return Path(name).is_absolute() and os.path.isdir(name)  # noqa: PTH112 (Path.is_dir raises on a long name)


def identify(store: Store, settings: SideSettings) -> Identity:
    """It also brings the answers that release 0.1.0 stored for the same files under this identity."""
    if settings.loads_gguf:
        return _identify_gguf(store, settings)
    folders = {field: Path(name) for field, name in settings.all_checkpoints.items() if is_folder(name)}
    with _readable():
        top = {field: _top_files(folder) for field, folder in folders.items()}
        every = {field: _model_files(folder) for field, folder in folders.items()}
        identity, older = (
            identity_of(settings, {field: _digest(store, folders[field], files[field]) for field in folders})
            for files in (every, top)
        )
        if older != identity:
            hashed = [OlderHash(top[field], every[field] - top[field]) for field in folders]
            carry_over(store, older, identity, hashed)
    return identity


def _identify_gguf(store: Store, settings: SideSettings) -> Identity:
    digests = {}
    for field, name in settings.checkpoints.items():
        revision = getattr(settings, "revision", None) if field == "model" else None
        if parts := local_parts(name, revision):
            with _readable():
                digests[field] = digest([_file_digest(store, part) for part in parts])
        elif on_the_hub(name):
            # The hub lists the same hashes, so the key is known before the download.
            digests[field] = digest(list(hub_files(name, revision).digests.values()))
    return identity_of(settings, digests)


def files_of(settings: SideSettings) -> list[Path]:
    """The files on this machine whose contents are in the side's identity. A hub model's are left out."""
    files: list[Path] = []
    for name in settings.all_checkpoints.values():
        if is_folder(name):
            files += sorted(_model_files(Path(name)))
        elif settings.loads_gguf and not on_the_hub(name):
            files += local_parts(name, None) or []
    return files


def scorer_key(store: Store, settings: BertSettings) -> str:
    """What decides a classifier's scores. A folder counts by the files that transformers can load from it."""
    model, folder = settings.model, Path(settings.model)
    if is_folder(model):
        with _readable():
            model = _digest(store, folder, _top_files(folder))
    return digest([model, settings.cloud_label, settings.max_length])


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error


def _top_files(folder: Path) -> set[Path]:
    return {file for file in folder.iterdir() if file.suffix in _TOP_FILES and file.is_file()}


def _model_files(folder: Path) -> set[Path]:
    """At any depth. Hidden subfolders are left out, because git and the hub keep their own records there."""
    found: set[Path] = set()
    seen: set[Path] = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # A link can lead in a circle.
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files = (Path(parent, name) for name in names)
        found.update(file for file in files if file.suffix.lower() in _MODEL_FILES and file.is_file())
    return found


def _digest(store: Store, folder: Path, files: set[Path]) -> str:
    return digest({file.relative_to(folder).as_posix(): _file_digest(store, file) for file in files})


def _file_digest(store: Store, file: Path) -> str:
    """Hashes the whole file, since a fine-tune may change few tensors, but only once for each version of it."""
    stamp = stamp_of(file)
    if known := recall(store, str(file), stamp):
        return known
    with file.open("rb") as contents:
        found = hashlib.file_digest(contents, "sha256").hexdigest()
    remember(store, str(file), stamp, found)
    return found
