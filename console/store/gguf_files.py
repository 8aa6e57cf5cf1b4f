"""Finds the files of a GGUF model, on this machine or on the hub. A large model comes in numbered parts."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from console.config.llama_cpp import on_the_hub
from console.errors import InputError
from console.store.hub import download_failure

_PATIENCE_S = 30.0
_MAGIC = b"GGUF"
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_QUANTIZATION = re.compile(
    r"(?<![a-z0-9])(?:UD-)?(?:[IT]?Q\d(?:_[a-z0-9]{1,3})*|B?FP?(?:16|32)|(?:MX|NV)FP4(?:_MOE)?)(?![a-z0-9])",
    re.IGNORECASE,
)
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$|(^|/)(mtp|eagle3)-", re.IGNORECASE)
"""What repositories keep beside a model: image encoders, statistics for quantising, and heads that draft."""


@dataclass(frozen=True)
class HubFiles:
    repository: str
    digests: dict[str, str]
    """The SHA-256 of each part, by its name."""


def part_names(name: str) -> list[str]:
    if not (part := _PART.search(name)):
        return [name]
    return [_PART.sub(f"-{number:05}-of-{part[2]}", name) for number in range(1, int(part[2]) + 1)] or [name]


def local_parts(model: str, revision: str | None = None) -> list[Path] | None:
    """All of a model's files, if they are on this machine. It asks nothing of the hub."""
    if not (named := on_the_hub(model)):
        parts = list(map(Path, part_names(model)))
    elif folder := _downloaded(named[0], revision):
        names = _matching([file.relative_to(folder).as_posix() for file in folder.rglob("*")], named[1])
        parts = [folder / name for name in part_names(names[0])] if len(names) == 1 else []
    else:
        return None
    return parts if parts and all(map(os.path.isfile, parts)) else None


def flaw_in_file(file: Path) -> str | None:
    """As much as its first bytes show. llama.cpp finds the rest when it loads the file."""
    for part in map(Path, part_names(str(file))):
        try:
            with part.open("rb") as contents:
                start = contents.read(len(_MAGIC))
        except FileNotFoundError:
            fix = "Give a .gguf file, or OWNER/REPO:QUANT" if part == file else "Put all of the parts there"
            return f"{part} does not exist. {fix}."
        except OSError as error:
            return f"{part} cannot be read: {error.strerror}."
        if start != _MAGIC:
            return (
                f"{part} is not a GGUF file. A failed download, or a clone without Git LFS, leaves such a "
                "file. Download it again."
            )
    return None


@cache
def hub_files(model: str, revision: str | None) -> HubFiles:
    """It is asked once, so that the files that a process downloads are those that its cache key names."""
    import httpx2
    from huggingface_hub import HfApi, errors, get_hf_file_metadata, hf_hub_url

    named = on_the_hub(model)
    assert named
    repository, wanted = named
    try:
        # Not list_repo_files, whose retries would hold up a plan for 20 seconds when there is no network.
        listed = HfApi().model_info(repository, revision=revision, timeout=_PATIENCE_S).siblings or ()
        parts = _parts_among([file.rfilename for file in listed], repository, wanted)
        # A large file's tag is its hash. The listing can hold that too, but mirrors leave it out.
        urls = {name: hf_hub_url(repository, name, revision=revision) for name in parts}
        tags = {name: get_hf_file_metadata(url, timeout=_PATIENCE_S).etag or "" for name, url in urls.items()}
    except (errors.HFValidationError, errors.HfHubHTTPError, httpx2.HTTPError, OSError) as error:
        raise InputError(f"{model} cannot be downloaded: {download_failure(error)}") from error
    if not all(re.fullmatch(r"[0-9a-f]{64}", tag) for tag in tags.values()):
        raise InputError(f"the hub gives no SHA-256 for {model}. Download the file, and give its path.")
    return HubFiles(repository, tags)


def _parts_among(listed: list[str], repository: str, wanted: str) -> list[str]:
    names = _matching(listed, wanted)
    if len(names) > 1:
        raise InputError(f"{wanted} could be {' or '.join(names)}. Name one, as in {repository}:{names[0]}.")
    if not names:
        raise InputError(f"{repository} has no {wanted}. {_offered(listed)}")
    if missing := [name for name in part_names(names[0]) if name not in listed]:
        raise InputError(f"{repository} lacks {missing[0]}, a part of {wanted}. Choose another quantisation.")
    return part_names(names[0])


def _downloaded(repository: str, revision: str | None) -> Path | None:
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    try:
        folder = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"))
        pointer = folder / "refs" / (revision or "main")
        commit = pointer.read_text().strip() if pointer.is_file() else revision
        return folder / "snapshots" / commit if commit and (folder / "snapshots" / commit).is_dir() else None
    except (OSError, ValueError):
        return None


def _models(names: Collection[str]) -> list[str]:
    """Each by the name of its first part."""
    return sorted({part_names(name)[0] for name in names if name.lower().endswith(".gguf")})


def _matching(names: Collection[str], wanted: str) -> list[str]:
    """`wanted` is a quantisation or a file's name, in any case."""
    spellings = {name: (name.lower(), _short_name(name).lower()) for name in _models(names)}
    return [name for name, own in spellings.items() if wanted.lower() in own]


def _short_name(name: str) -> str:
    found = [] if _NOT_A_MODEL.search(name) else _QUANTIZATION.findall(name)
    return found[-1].upper() if found else name


def _offered(names: Collection[str]) -> str:
    choices = dict.fromkeys(_short_name(name) for name in _models(names) if not _NOT_A_MODEL.search(name))
    if choices:
        return f"Choose from {', '.join(choices)}."
    return "It holds no GGUF model. Choose a repository that does, or use backend: huggingface."
