"""A row for each replica of a run or a gateway. It takes no room while there are none."""

from console.tui.widgets.table import Columns, Table
from console.views.replicas import ByLabel, readiness, replica_rows

_WIDEST = 24


class ReplicaTable(Table):
    BORDER_TITLE = "Replicas"

    def show(self, sides: ByLabel) -> None:
        self.display = bool(sides)
        if not sides:
            return
        table = replica_rows(sides, live=True)
        columns: Columns = {
            name: min(max(map(len, (name.removeprefix(">"), *cells))), _WIDEST)
            for name, *cells in zip(table.columns, *table.rows, strict=True)
        }
        self.fit(columns | {"hardware": None}, table.rows)
        self.border_subtitle = f"{readiness(sides)}; tok/s is while busy"
