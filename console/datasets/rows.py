"""A row of a dataset file, whatever the file's format."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from console.errors import InputError


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    """In a parquet file, the row's number."""
    cells: dict[str, Any]
    """By `column_key`."""
    semicolons: bool = False
    """Spreadsheets save with them where the comma is the decimal mark."""
    padded: bool = True
    """Spaces around a cell's text may be an accident of saving, which in JSON they are not."""
    written: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Each column's name as the file has it, for messages. All the rows of a file share it."""

    def error(self, reason: str) -> InputError:
        return InputError(f"{self.path}:{self.line}: {reason}")


def column_key(name: object) -> str:
    """A column's name without what people vary: case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\ufeff-]", "", str(name)).lower()
