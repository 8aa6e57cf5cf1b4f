"""Finds private text anywhere in a request or a reply, and masks it."""

import asyncio
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from console.config.rules import PrivateSettings
from console.privacy.marks import Found, clipped, marked, merged
from console.privacy.passages import Passage, passages_in, text_if_short, with_passages
from console.privacy.search import Finders, Search

Data = TypeVar("Data")
Result = TypeVar("Result")

# A thread costs more than an ordinary request does. Within these limits, the worst takes some milliseconds.
_INLINE_CHARACTERS, _INLINE_SIGNS, _INLINE_PATTERN_STEPS = 8_000, 600, 1_000_000
_HUGE_CHARACTERS = 200_000
_FOR_HUGE = ThreadPoolExecutor(1, "private-text")
"""Huge requests take turns, so that they cannot fill the threads that all other work shares."""
_MOST_ROUNDS = 4


class Detector:
    def __init__(self, settings: PrivateSettings) -> None:
        self._finders = Finders(settings)
        steps = self._finders.patterns.steps if self._finders.patterns else 1
        self._inline_characters = min(_INLINE_CHARACTERS, _INLINE_PATTERN_STEPS // steps)

    def kinds_in(self, data: Any) -> set[str]:
        """`data` is text, or anything that JSON can hold. A mark counts as the kind that it stands for."""
        return set(self._search(data).kinds())

    def masked(self, data: Data) -> Data:
        """`data` is left as it is, and may itself be returned if it has nothing to mask."""
        changed = self._masked_once(dict.fromkeys(passages_in(data)))
        # A mark can uncover a value that its neighbour had hidden, so what has changed is read again.
        for round_number in range(1, _MOST_ROUNDS + 1):
            if not changed or not (again := self._masked_once(set(changed.values()))):
                break
            if round_number == _MOST_ROUNDS:
                again = {passage: tuple(map(_wholly_marked, passage)) for passage in again}
            changed = {old: again.get(new, new) for old, new in changed.items()}
        return cast(Data, with_passages(data, changed)) if changed else data

    async def holds_private(self, data: Any) -> bool:
        """As `kinds_in`, without holding up the event loop."""
        return await self._beside_the_loop(lambda: any(self._search(data).kinds()), data)

    async def mask(self, data: Data) -> Data:
        """As `masked`, without holding up the event loop."""
        return await self._beside_the_loop(lambda: self.masked(data), data)

    def _search(self, data: Any) -> Search:
        return Search(self._finders, map("".join, passages_in(data)))

    def _masked_once(self, passages: Collection[Passage]) -> dict[Passage, Passage]:
        """Those that change, each with what it becomes."""
        texts = (text for passage in passages for text in (*passage, "".join(passage)))
        found = Search(self._finders, texts).found()
        masked = ((passage, _marked(passage, found)) for passage in passages) if found else ()
        return {old: new for old, new in masked if new != old}

    async def _beside_the_loop(self, work: Callable[[], Result], data: Any) -> Result:
        if (text := text_if_short(data, _HUGE_CHARACTERS)) is None:
            return await asyncio.get_running_loop().run_in_executor(_FOR_HUGE, work)
        if len(text) <= self._inline_characters and _signs_in(text) <= _INLINE_SIGNS:
            return work()
        return await asyncio.to_thread(work)


def _signs_in(text: str) -> int:
    """Digits, addresses and escapes are what takes time."""
    signs = len(text) - len(text.encode("ascii", "replace").translate(None, b"0123456789@%\\"))
    return signs if text.isascii() else signs + sum(map(str.isdecimal, text))


def _wholly_marked(text: str) -> str:
    return marked(text, [Found(0, len(text), "pattern")])


def _marked(passage: Passage, found: dict[str, list[Found]]) -> Passage:
    """A value that is split over parts leaves a mark in each."""
    in_whole, start, parts = merged(found.get("".join(passage), ())), 0, []
    for part in passage:
        own = found.get(part, []) if len(passage) > 1 else []
        parts.append(marked(part, [*own, *clipped(in_whole, start, start + len(part))]))
        start += len(part)
    return tuple(parts)
