"""A job file as written, with the `--set` overrides on top, before any of it is validated."""

import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from console.config import yaml_text
from console.config.base import Settings
from console.config.cluster import ClusterSettings
from console.config.dataset import DatasetSettings
from console.config.registry import BACKENDS, ROUTERS
from console.config.serve import ServeSettings
from console.config.yaml_text import KeyPath
from console.errors import InputError, SettingError
from console.text import encodable, read_text

STARTER_JOB = Path(__file__).with_name("starter.yaml")

_SECTIONS: tuple[type[Settings], ...] = (
    DatasetSettings,
    ServeSettings,
    ClusterSettings,
    *BACKENDS.members,
    *ROUTERS.members,
)
_FIELDS = [field for model in _SECTIONS for field in model.model_fields.items()]
_TEXT_FIELDS = {"name"} | {name for name, info in _FIELDS if info.annotation in (str, str | None)}
_TEXT_FIELDS |= {
    "speculation.draft_model",
    *(f"columns.{n}" for n in ("question", "answer", "subject", "id")),
}
_LISTS_OF_TEXT = ("stop", "private.patterns")
_WRITTEN_NULL = re.compile(r"""private["']?\s*:\s*(null|~)""", re.IGNORECASE)
PATTERNS = "rules.private.patterns"
_QUOTE_PATTERNS = r"is not a list of patterns. Put each in single quotes, as in ['[A-Z]{3}-\d+', 'ACME']."


@dataclass(frozen=True)
class Override:
    """One `--set`. A value of None removes the field, so that its default applies."""

    key: str
    value: Any

    @classmethod
    def parse(cls, argument: str) -> "Override":
        key, equals, text = encodable(argument).partition("=")
        key = key.strip()
        if not equals or not all(key.split(".")):
            raise InputError(f"--set {key}: expected FIELD=VALUE, such as --set edge.max_tokens=64.")
        # Free text needs no YAML quoting: `system_prompt=Answer: yes # or no` is that sentence.
        is_one_text = key.partition(".")[2] in _LISTS_OF_TEXT and not text.lstrip().startswith("[")
        if (cls(key, None).takes_text or is_one_text) and text not in ("", "null"):
            with suppress(InputError):
                if text[0] in "\"'" and isinstance(quoted := yaml_text.parse(text, key)[0], str):
                    return cls(key, quoted)
            return cls(key, text)
        if text.lstrip().startswith("#"):
            raise InputError(f"--set {key}: YAML would read this as a comment. Put it in quotes.")
        try:
            return cls(key, yaml_text.parse(text, f"--set {key}")[0])
        except InputError:
            if key == PATTERNS:  # Many a pattern starts with a bracket, as a list does.
                raise SettingError(key, _QUOTE_PATTERNS, "--set") from None
            raise

    @property
    def path(self) -> KeyPath:
        return tuple(self.key.split("."))

    @property
    def takes_text(self) -> bool:
        return self.path[0] != "sweep" and ".".join(self.path[1:] or self.path) in _TEXT_FIELDS

    @property
    def argument(self) -> str:
        return f"{self.key}={yaml_text.inline(self.value)}"

    def __str__(self) -> str:
        return f"--set {shlex.quote(self.argument)}"


@dataclass(frozen=True)
class JobDocument:
    path: Path
    data: dict[str, Any]
    lines: dict[KeyPath, int] = field(default_factory=dict)
    overrides: tuple[Override, ...] = ()
    warnings: tuple[str, ...] = ()
    translated: dict[KeyPath, str] = field(default_factory=dict)
    """For a job from another tool's files: the `file:line` of each section, and of each field written there."""

    @classmethod
    def load(cls, path: Path | None = None, overrides: Iterable[Override] = ()) -> "JobDocument":
        """Read a job file, or with no path the starter job."""
        path = Path(os.path.expanduser(path)) if path else STARTER_JOB  # noqa: PTH111 (which never raises)
        warnings: list[str] = []
        text = read_text(path, warnings)
        data, lines = yaml_text.parse(text, str(path))
        if not isinstance(data, dict):
            raise InputError(f"{path} is not a job: expected YAML with dataset, edge, cloud and router.")
        _refuse_blank_private(path, text, data, lines)
        return cls(path, data, lines, tuple(overrides), tuple(warnings))

    def with_overrides(self, *overrides: Override) -> "JobDocument":
        keys = {override.key for override in overrides}
        kept = (override for override in self.overrides if override.key not in keys)
        return replace(self, overrides=(*kept, *overrides))

    def where(self, path: KeyPath) -> str:
        """`file:line` of a key, or of the nearest section around it that the file has."""
        while path and path not in self.lines and path not in self.translated:
            path = path[:-1]
        return self.translated.get(path) or (f"{self.path}:{self.lines[path]}" if path else str(self.path))

    def command(self, name: str, *options: str) -> str:
        """A command line for this job, with its overrides."""
        job = [] if self.path == STARTER_JOB else [shlex.quote(str(self.path))]
        return " ".join(
            ["cloudedge-console", name, *job, *map(str, self.overrides), *map(shlex.quote, options)]
        )


def _refuse_blank_private(path: Path, text: str, data: dict[str, Any], lines: dict[KeyPath, int]) -> None:
    """With its fields commented out, `private:` looks as if it were on, and YAML reads it as unset."""
    rules, line = data.get("rules"), lines.get(("rules", "private"))
    if (
        line
        and isinstance(rules, dict)
        and rules.get("private", False) is None
        and not _WRITTEN_NULL.search(text)
    ):
        reason = "is blank, which would turn the rule off. Write `private: true`, or `private: false`."
        raise SettingError("rules.private", reason, f"{path}:{line}")
