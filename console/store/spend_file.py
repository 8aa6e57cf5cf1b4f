"""The file in `serve.spend_file`, which keeps each side's spend from one start of the gateway to the next."""

import json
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


def read_spend(file: Path) -> dict[Side, float]:
    """In USD. A file that does not exist yet holds no spend."""
    try:
        return _SPEND.validate_json(file.read_bytes() or b"{}")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"serve.spend_file: {file} cannot be read: {error.strerror}.") from error
    except ValidationError:
        raise InputError(
            f'serve.spend_file: {file} should hold the dollars spent, such as {{"cloud": 1.5}}. Correct it, '
            "or name another file."
        ) from None


class SpendFile:
    """One gateway holds it at a time, since two would each spend what is left."""

    def __init__(self, file: Path) -> None:
        try:
            with ExitStack() as stack:
                stack.enter_context(FileLock(f"{file}.lock", blocking=False))
                self.spent_usd = read_spend(file)
                file.touch()
                self._file = stack.enter_context(file.open("r+b", buffering=0))
                self._write()
                self._file.truncate()
                self.close = stack.pop_all().close
        except Timeout:
            raise InputError(
                f"serve.spend_file: another gateway is using {file}. Stop it, or name another file."
            ) from None
        except OSError as error:
            raise InputError(f"serve.spend_file: {file} cannot be written: {error.strerror}.") from error

    def save(self, side: Side, usd: float) -> None:
        self.spent_usd[side] = usd
        try:
            self._write()
        except OSError as error:
            raise BudgetError(f"serve.spend_file cannot be written: {error.strerror}.") from error

    def _write(self) -> None:
        self._file.seek(0)
        self._file.write(json.dumps(self.spent_usd).ljust(_SIZE_BYTES - 1).encode() + b"\n")
