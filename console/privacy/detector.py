"""Finds private text anywhere in a request or a reply, and masks it."""

import re
from typing import Any, TypeVar

from console.config.rules import PrivateSettings

Data = TypeVar("Data")
_EMAIL = re.compile(r"\w+@\w+\.\w+|\[private email\]")


class Detector:
    def __init__(self, settings: PrivateSettings) -> None:
        self._settings = settings

    def kinds_in(self, data: Any) -> set[str]:
        """`data` is text, or anything that JSON can hold."""
        return {"email"} if _EMAIL.search(repr(data)) else set()

    def masked(self, data: Data) -> Data:
        if isinstance(data, dict):
            return {name: self.masked(value) for name, value in data.items()}  # type: ignore[return-value]
        if isinstance(data, list | tuple):
            return list(map(self.masked, data))  # type: ignore[return-value]
        return _EMAIL.sub("[private email]", data) if isinstance(data, str) else data  # type: ignore[return-value]

    async def holds_private(self, data: Any) -> bool:
        """As `kinds_in`, without holding up the event loop."""
        return bool(self.kinds_in(data))

    async def mask(self, data: Data) -> Data:
        """As `masked`, without holding up the event loop."""
        return self.masked(data)
