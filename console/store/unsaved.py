"""Finished answers that are waiting for the store's write lock, kept in a file so that no stop can lose them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from console.config.identity import Identity
from console.records import Answer, Question
from console.store.answers import AnswerCache
from console.store.claims import claim
from console.store.database import Store
from console.store.location import run_log

_SUFFIX = ".unsaved"


@dataclass(frozen=True)
class Unsaved:
    identity: Identity
    question: Question
    style: dict[str, Any]
    answer: Answer
    run_id: int


def unsaved_file(store_path: Path, run_id: int) -> Path:
    return run_log(store_path, run_id).with_suffix(_SUFFIX)


def set_aside(store_path: Path, unsaved: Unsaved) -> None:
    with unsaved_file(store_path, unsaved.run_id).open("a", encoding="ascii") as file:
        file.write(json.dumps(asdict(unsaved)) + "\n")


def save(store: Store, answers: Iterable[Unsaved], wait: bool = True) -> None:
    """Commit those that the store does not hold yet."""
    with store.writing(wait):
        for one in answers:
            AnswerCache(store, one.identity).add_new([(one.question, one.answer)], one.style, one.run_id)


def save_leftovers(store: Store, wait: bool = True) -> None:
    """Commit the answers that ended runs left waiting. A run that is still going on saves its own."""
    if not store.rows("SELECT 1 FROM runs LIMIT 1"):
        return  # The store was deleted, and only its folder of logs is left.
    for file in unsaved_file(store.path, 0).parent.glob(f"*{_SUFFIX}"):
        # A claim that is held raises TimeoutError, which is an OSError.
        with suppress(OSError):
            if answers := list(_read(file)):
                with claim(store.path, answers[0].run_id):
                    save(store, answers, wait)
                    file.unlink()


def _read(file: Path) -> Iterator[Unsaved]:
    adapter = TypeAdapter(Unsaved)
    for line in file.read_bytes().splitlines():
        with suppress(ValueError):  # A killed worker may leave half a line.
            yield adapter.validate_python(json.loads(line))
