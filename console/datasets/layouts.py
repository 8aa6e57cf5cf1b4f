"""Where a dataset's folder keeps its questions, and where their worked examples are."""

import re
from pathlib import Path

from console.errors import InputError

_MMLU_FILE = re.compile(r"(.+)_(?:test|val|dev)\.\w+")
_IANVS_INDEX = "metadata.json"
_TEST_FILES = (
    *("test/*_test.*", "data/test/*_test.*", "*_test.csv"),
    *("test_data/data.jsonl", "data.jsonl", "gpqa_diamond.csv", "test.*"),
    *(f"{folder}test-*.parquet" for folder in ("", "all/", "main/", "data/", "*/")),
    # SQuAD, BoolQ and TruthfulQA publish no test split.
    *(f"{folder}validation-*.parquet" for folder in ("", "data/", "multiple_choice/", "*/")),
    "validation.*",
    "BFCL_v*.json",
)


def test_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path.with_name("data.jsonl") if path.name == _IANVS_INDEX else path]
    for pattern in _TEST_FILES:
        # Not the hidden and lock files that macOS and Excel leave behind.
        files = sorted(f for f in path.glob(pattern) if f.is_file() and not f.name.startswith((".", "~$")))
        if stem := next(
            (a.stem for a in files for b in files if a != b and a.with_suffix("") == b.with_suffix("")), None
        ):
            raise InputError(f"{path} holds {stem} in two formats. Name the file itself, or remove one.")
        if files:
            return files
    raise InputError(
        f"{path} has no test or validation file, and is not laid out as MMLU, GPQA, BFCL or an Ianvs dataset. "
        "Name the file itself."
    )


def mmlu_subject(file: Path, among_several: bool) -> str | None:
    named = _MMLU_FILE.fullmatch(file.name)
    in_split = file.absolute().parent.name in ("test", "val", "dev")
    return named[1] if named and (in_split or among_several) else None


def example_file(file: Path, subject: str | None) -> Path | None:
    folder = file.absolute().parent
    places = [folder.with_name("dev") / f"{subject}_dev{file.suffix}"] if subject else []
    places += [folder.with_name("train_data") / file.name] if folder.name == "test_data" else []
    places += [
        folder / re.sub(r"(?<![a-z])(?:test|validation)(?![a-z])", split, file.name)
        for split in ("dev", "train")
    ]
    # Ianvs' train file is often an empty placeholder.
    return next(
        (one for one in places if one != file.absolute() and one.is_file() and one.stat().st_size), None
    )
