"""From dataset settings to the questions of a run."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from console.config.dataset import BUNDLED_DATASETS, DatasetSettings
from console.datasets.grading import check_gradable
from console.datasets.prompts import few_shot_prefix, render
from console.datasets.simple import Item, read_items
from console.datasets.tables import read_rows
from console.errors import InputError, SettingError
from console.records import Question, digest
from console.text import counted

_MMLU_SUFFIX = "_test.csv"


@dataclass(frozen=True)
class Dataset:
    questions: list[Question]
    total: int
    """How many there were before `limit`."""
    warnings: list[str]


def load_dataset(settings: DatasetSettings) -> Dataset:
    warnings: list[str] = []
    path = Path(settings.path)
    if settings.path in BUNDLED_DATASETS:
        path = Path(__file__).with_name(f"{settings.path}.jsonl")
    questions = [
        question for file in _test_files(path) for question in _read_file(file, settings.shots, warnings)
    ]
    chosen = questions if settings.limit is None else sample(questions, settings.limit, settings.seed)
    check_gradable(chosen, settings.grader)
    ungraded = sum(question.gold is None for question in chosen)
    if ungraded and settings.grader != "none":
        warnings.append(f"{path}: no answer is given for {counted(ungraded, 'question')}, left ungraded.")
    return Dataset(chosen, len(questions), warnings)


def sample(questions: list[Question], limit: int, seed: int) -> list[Question]:
    """A sample in which each subject has its share, in dataset order.

    Every question gets a rank that does not depend on `limit`, so a larger sample holds a smaller one.
    """
    subjects: dict[str | None, list[tuple[str, int]]] = defaultdict(list)
    for position, question in enumerate(questions):
        subjects[question.subject].append((digest([seed, question.text]), position))
    ranks = []
    for subject, members in subjects.items():
        # Each subject's questions are spaced evenly over [0, 1), from a seeded offset.
        offset = int(digest([seed, subject])[:8], 16) / 16**8
        ranks += [((i + offset) / len(members), position) for i, (_, position) in enumerate(sorted(members))]
    return [questions[position] for position in sorted(position for _, position in sorted(ranks)[:limit])]


def _test_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    for pattern in (f"test/*{_MMLU_SUFFIX}", f"*{_MMLU_SUFFIX}", "test.jsonl", "test.csv"):
        if files := sorted(file for file in path.glob(pattern) if not file.name.startswith(".")):
            return files
    raise InputError(
        f"{path} holds neither MMLU's test/SUBJECT{_MMLU_SUFFIX} files nor a test.jsonl. Name the file itself."
    )


def _mmlu_subject(file: Path) -> str | None:
    is_mmlu = file.name.endswith(_MMLU_SUFFIX) and file.absolute().parent.name == "test"
    return file.name.removesuffix(_MMLU_SUFFIX) if is_mmlu else None


def _read_file(file: Path, shots: int, warnings: list[str]) -> list[Question]:
    subject = _mmlu_subject(file)
    items = _items(file, subject, warnings)
    for item in items:
        item.subject = item.subject or subject
        if subject:
            item.id = f"{subject}/{item.id}"
    examples = _examples(file, subject, shots, warnings) if shots else []
    questions = render(items, few_shot_prefix(examples, subject))
    shown = {example.text for example in examples}
    for index, item in enumerate(items):
        # An example must not give away the very question it leads.
        if questions[index].text in shown:
            others = [example for example in examples if example.text != item.text]
            questions[index] = render([item], few_shot_prefix(others, subject))[0]
    return questions


def _items(file: Path, mmlu_subject: str | None, warnings: list[str]) -> list[Item]:
    return read_items(read_rows(file, warnings), warnings, first_option=0 if mmlu_subject else None)


def _examples(file: Path, mmlu_subject: str | None, shots: int, warnings: list[str]) -> list[Item]:
    if mmlu_subject:
        source = file.parent.parent / "dev" / f"{mmlu_subject}_dev.csv"
    else:
        source = file.with_name(re.sub(r"(?<![a-z])test(?![a-z])", "train", file.name))
    if source == file or not source.is_file():
        wanted = "a test file with a train file beside it" if source == file else str(source)
        raise SettingError("dataset.shots", f"the examples need {wanted}. Provide it, or set shots to 0.")
    examples = [item for item in _items(source, mmlu_subject, warnings) if item.golds]
    if len(examples) < shots:
        raise SettingError(
            "dataset.shots", f"{source} has only {counted(len(examples), 'example')}. Ask for no more."
        )
    return examples[:shots]
