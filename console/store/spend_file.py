"""A file, such as `serve.spend_file`, that keeps each side's spend from one start of the gateway to the next."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter, ValidationError

from console.errors import BudgetError, InputError
from console.records import Side

_SPEND = TypeAdapter(dict[Side, Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]])
# Every version is padded to one size, and written over the last in one call. So no crash can leave half of it,
# and a full disk cannot refuse it.
_SIZE_BYTES = 128
_SETTING = "serve.spend_file"


class InUseError(InputError):
    """Another gateway holds the file."""


def read_spend(file: Path, label: str = _SETTING) -> dict[Side, float]:
    """In USD. A file that does not exist yet holds no spend. `label` is what messages call it."""
    try:
        return _SPEND.validate_json(file.read_bytes() or b"{}")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"{label}: {file} cannot be read: {error.strerror}.") from error
    except ValidationError:
        fix = "name another file" if label == _SETTING else "delete it to forget that spend"
        raise InputError(
            f'{label}: {file} should hold the dollars spent, such as {{"cloud": 1.5}}. Correct it, or {fix}.'
        ) from None


class SpendFile:
    """One gateway holds it at a time, since two would each spend what is left."""

    def __init__(self, file: Path, label: str = _SETTING) -> None:
        self._path, self._label = file, label
        try:
            with ExitStack() as stack:
                stack.enter_context(FileLock(f"{file}.lock", blocking=False))
                self.spent_usd = read_spend(file, label)
                file.touch()
                self._file = stack.enter_context(file.open("r+b", buffering=0))
                self._write()
                self._file.truncate()
                self.close = stack.pop_all().close
        except Timeout:
            raise InUseError(
                f"{label}: another gateway is using {file}. Stop it, or name another file."
            ) from None
        except OSError as error:
            raise InputError(f"{label}: {file} cannot be written: {error.strerror}.") from error

    @property
    def is_deleted(self) -> bool:
        """Whether its path now leads to no file, or to another."""
        try:
            return not os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
        except FileNotFoundError:
            return True

    def spent_elsewhere_usd(self) -> dict[Side, float]:
        """What other gateways have spent of the same budget."""
        return {}

    def save(self, side: Side, usd: float) -> None:
        self.spent_usd[side] = usd
        try:
            self._write()
        except OSError as error:
            raise BudgetError(f"{self._label} cannot be written: {error.strerror}.") from error

    def _write(self) -> None:
        self._file.seek(0)
        self._file.write(json.dumps(self.spent_usd).ljust(_SIZE_BYTES - 1).encode() + b"\n")
