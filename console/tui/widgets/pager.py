"""A table over more rows than it could hold, read from the store a page at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from textual import work
from textual.binding import Binding, BindingType

from console.errors import OperatorError
from console.store.database import Store
from console.text import one_line
from console.tui.drawing import literal
from console.tui.reading import from_store
from console.tui.widgets.table import Table

Item = TypeVar("Item")

PAGE_ROWS = 100


@dataclass(frozen=True)
class Listing(Generic[Item]):
    title: str
    empty: str
    """What to say when there is nothing."""
    read: Callable[[Store, Item | None, int], list[Item]]
    """At most so many, from the one that follows the item."""
    columns: dict[str, int | None]
    cells: Callable[[Item], list[str]]
    total: int | None = None


class Pager(Table, Generic[Item]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left_square_bracket", "turn(-1)", "Previous page", show=False, key_display="["),
        Binding("right_square_bracket", "turn(1)", "Next page", show=False, key_display="]"),
    ]

    def __init__(self, store_path: Path, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.items: list[Item] = []
        self._store_path = store_path
        self._listing: Listing[Item] | None = None
        self._starts: list[Item | None] = [None]
        """The item before each page, up to the one shown."""
        self._more = False

    def open(self, listing: Listing[Item]) -> None:
        self._listing, self._more, self._starts = listing, False, [None]
        self.border_title = literal(f"{listing.title}: reading…")
        self._read(listing, [None])

    def action_turn(self, step: int) -> None:
        if self._listing and (self._more if step > 0 else len(self._starts) > 1):
            self._read(self._listing, [*self._starts, self.items[-1]] if step > 0 else self._starts[:-1])

    def action_cursor_down(self) -> None:
        if self._more and self.cursor_row == self.row_count - 1:
            self.action_turn(1)
        else:
            super().action_cursor_down()

    @work(exclusive=True)
    async def _read(self, listing: Listing[Item], starts: list[Item | None]) -> None:
        try:
            found = await from_store(
                self._store_path, lambda store: listing.read(store, starts[-1], PAGE_ROWS + 1)
            )
        except OperatorError as error:
            self.border_title = literal(f"! {one_line(str(error))}", "$text-error")
            return
        self.items, self._more, self._starts = found[:PAGE_ROWS], len(found) > PAGE_ROWS, starts
        first = (len(starts) - 1) * PAGE_ROWS
        total = listing.total if self._more else first + len(self.items)
        span = f"{first + 1:,}-{first + len(self.items):,}" + (f" of {total:,}" if total else "")
        self.border_title = literal(f"{listing.title}: {span if found else listing.empty}")
        paged = self._more or len(starts) > 1
        self.border_subtitle = literal(
            ("[ ] turn the page, " if paged else "") + ("enter opens" if found else "")
        )
        self.move_cursor(row=0)
        self.fit(listing.columns, list(map(listing.cells, self.items)))
