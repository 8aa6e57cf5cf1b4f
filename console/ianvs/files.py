"""Reads Ianvs' YAML files, keeping the place of every value for error messages."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from console.config import yaml_text
from console.config.sections import unknown
from console.config.yaml_text import KeyPath
from console.errors import InputError, SettingError
from console.text import read_text


@dataclass(frozen=True)
class Node:
    value: Any
    file: Path
    lines: dict[KeyPath, int]
    path: KeyPath = ()

    @classmethod
    def read(cls, file: Path, warnings: list[str]) -> "Node":
        value, lines = yaml_text.parse(read_text(file, warnings), str(file))
        return cls(value, file, lines)

    @property
    def where(self) -> str:
        path = self.path
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.file}:{self.lines[path]}" if path else str(self.file)

    def error(self, reason: str) -> InputError:
        name = next((key for key in reversed(self.path) if not key.isdigit() and key != "values"), "")
        return SettingError(name, reason, self.where)

    def __getitem__(self, key: str) -> "Node":
        """Its value is None where the key is absent."""
        return Node(self._as(dict, "a mapping").get(key), self.file, self.lines, (*self.path, key))

    def entries(self, allowed: Iterable[str] | None = None) -> dict[str, "Node"]:
        """Ianvs drops unknown keys without a word. Here they are refused."""
        found = {key: self[key] for key in self._as(dict, "a mapping")}
        for key, node in found.items():
            if allowed is not None and key not in allowed:
                raise node.error(unknown("setting", key, allowed))
        return found

    def items(self) -> list["Node"]:
        values = self._as(list, "a list")
        return [Node(value, self.file, self.lines, (*self.path, str(i))) for i, value in enumerate(values)]

    def text(self, default: str | None = None) -> str:
        if self.value is None and default is not None:
            return default
        if self.value is None or isinstance(self.value, dict | list) or "\x00" in str(self.value):
            raise self.error("is required, and should be text.")
        return str(self.value)

    def _as(self, kind: type, name: str) -> Any:
        if self.value is not None and not isinstance(self.value, kind):
            raise self.error(f"should be {name}.")
        return self.value or kind()


class Places:
    """Ianvs' paths start from its own root, where it is run. That is the working folder or one above the job."""

    def __init__(self, job: Path, testenv: str) -> None:
        self._beside = job.absolute().parent
        self._roots = [Path.cwd(), *job.absolute().parents]
        self._roots.sort(key=lambda root: not os.path.exists(root / _relative(testenv)))  # noqa: PTH110

    @property
    def root(self) -> Path:
        return self._roots[0]

    def find(self, written: str) -> Path:
        """Where it exists, or else where Ianvs would put it. YAML files may also be beside the job."""
        relative = _relative(written)
        places = [root / relative for root in self._roots]
        places += [self._beside / relative.name] if relative.suffix in (".yaml", ".yml") else []
        return Path(os.path.normpath(next((place for place in places if os.path.exists(place)), places[0])))  # noqa: PTH110

    def read(self, node: Node, warnings: list[str]) -> Node:
        if not os.path.isfile(file := self.find(node.text())):  # noqa: PTH113
            raise node.error(
                f"{file} does not exist. Run from Ianvs' folder, or put the file beside the job."
            )
        return Node.read(file, warnings)


def _relative(written: str) -> Path:
    return Path(os.path.expanduser(written.replace("\\", "/")))  # noqa: PTH111
