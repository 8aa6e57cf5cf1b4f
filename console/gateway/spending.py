"""Each side's spend, which outlasts a reload in memory and a restart on the disk."""

from functools import partial
from pathlib import Path

from console.backends.budget import Account
from console.records import SIDES, Side
from console.store.spend_file import SpendFile
from console.store.spend_folder import SharedSpendFile
from console.tasks import ServeTask
from console.telemetry.traffic import GatewayStatus


class Spending:
    def __init__(self, status: GatewayStatus) -> None:
        self._status = status
        self._file: SpendFile | None = None
        self._elsewhere_usd: dict[Side, float] = {}
        """What the policy's other gateways had spent, when that was last read."""
        self.accounts = {
            side: Account(on_change=partial(self._save, side), elsewhere_usd=partial(self._elsewhere, side))
            for side in SIDES
        }

    def open(self, task: ServeTask) -> None:
        """Takes up the kept spend, the first time that a side has a budget."""
        if self._file or not any(one.max_cost_usd for one in task.sides.values()):
            return
        if task.settings.spend_file:
            self._file = SpendFile(Path(task.settings.spend_file))
        elif task.spend_folder:
            self._file = SharedSpendFile.first_free(task.spend_folder)
        else:
            return
        for side, account in self.accounts.items():
            account.spent_usd = self._file.spent_usd.get(side, 0.0)

    def renew_if_deleted(self, task: ServeTask) -> None:
        """Deleting the kept spend is how an operator begins a new budget."""
        if self._file and self._file.is_deleted:
            self.close()
            self.open(task)

    def show(self) -> None:
        """Brings the status up to date, with what other gateways have spent while this one was idle."""
        for side in self._status.sides:
            self._elsewhere(side)
            self._show_left(side)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _elsewhere(self, side: Side) -> float:
        self._elsewhere_usd = self._file.spent_elsewhere_usd() if self._file else {}
        return self._elsewhere_usd.get(side, 0.0)

    def _save(self, side: Side, spent_usd: float, held_usd: float) -> None:
        self._show_left(side)
        if self._file:
            # After a crash, the requests that were in flight count at the most that they could have cost.
            self._file.save(side, spent_usd + held_usd)

    def _show_left(self, side: Side) -> None:
        if traffic := self._status.sides.get(side):
            limit = traffic.max_cost_usd
            spent_usd = self.accounts[side].spent_usd + self._elsewhere_usd.get(side, 0.0)
            traffic.left_usd = None if limit is None else max(limit - spent_usd, 0.0)
            traffic.spend_is_kept = limit is not None and self._file is not None
