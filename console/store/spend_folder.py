"""Where a policy's spend is kept by default: in a folder beside the store, which its gateways share.

Each running gateway holds one spend file there, and only reads the others. So none ever waits for a lock, and
the policy's spend is the sum of the files. A gateway that starts continues the first file that is free.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from console.errors import InputError
from console.keys import text_key
from console.records import SIDES, Side
from console.store.spend_file import InUseError, SpendFile, read_spend

_LABEL = "the kept spend"


def spend_folder(store: Path, policy: Path) -> Path:
    """Links in the policy's path are not followed, since a deployment may point one at each new version."""
    whole = Path(os.path.abspath(policy))  # noqa: PTH100
    name = f"{whole.parent.name[:40]}-{whole.stem[:40]}-{text_key(ascii(str(whole)))[:8]}"
    return store.with_name(f"{store.name}-spend") / name


def read_folder(folder: Path) -> dict[Side, float]:
    """In USD, of all its gateways. A folder that does not exist yet holds no spend."""
    return _total([read_spend(file, _LABEL) for file in folder.glob("*.json")])


class SharedSpendFile(SpendFile):
    def __init__(self, file: Path) -> None:
        super().__init__(file, _LABEL)
        self._folder, self._own_name = file.parent, file.name
        self._others: dict[str, dict[Side, float]] = {}

    @classmethod
    def first_free(cls, folder: Path) -> Self:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{_LABEL}: {folder} cannot be written: {error.strerror}. Choose another --db, or set "
                "serve.spend_file."
            ) from error
        number = 1
        while True:
            with suppress(InUseError):
                return cls(folder / f"gateway-{number}.json")
            number += 1

    def spent_elsewhere_usd(self) -> dict[Side, float]:
        """A file that cannot be read just now counts as it last did."""
        with suppress(OSError):
            for name in os.listdir(self._folder):  # noqa: PTH208 (It runs for each request, and paths cost more.)
                if name.endswith(".json") and name != self._own_name:
                    with suppress(InputError):
                        self._others[name] = read_spend(self._folder / name)
        return _total(list(self._others.values()))


def _total(spends: list[dict[Side, float]]) -> dict[Side, float]:
    return {side: sum(one.get(side, 0.0) for one in spends) for side in SIDES}
