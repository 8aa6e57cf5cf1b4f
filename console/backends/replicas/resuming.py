"""Joins a reply that broke off to the same reply from another replica, so that its reader sees only one."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from console.errors import TransientError
from console.records import Delta, Finish


class Resumed:
    """It relies on a request being greedy or seeded. If the second reply differs all the same, it says so."""

    def __init__(self) -> None:
        self._passed_on: list[str] = []

    async def rest_of(
        self, items: AsyncGenerator[Delta | Finish, None]
    ) -> AsyncGenerator[Delta | Finish, None]:
        """The items of one attempt, less the text that earlier attempts have passed on."""
        expected = "".join(self._passed_on)
        async with aclosing(items):
            async for item in items:
                if expected:
                    if isinstance(item, Finish) or not _begin_alike(expected, item.text):
                        raise TransientError("its replica was lost, and another began the reply differently.")
                    text, expected = item.text[len(expected) :], expected[len(item.text) :]
                    if not text:
                        continue
                    item = replace(item, text=text, choice=None)
                if isinstance(item, Delta):
                    self._passed_on.append(item.text)
                yield item


def _begin_alike(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)
