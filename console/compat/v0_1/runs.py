"""What a session and its state did for the front ends, and an operation does now."""

from console.run.session import Session
from console.run.state import SweepState


def stop(self: Session) -> None:
    self._stop.set()


def _stopping(self: Session) -> bool:
    return self._stop.is_set()


def all_warnings(self: SweepState) -> list[str]:
    of_runs = [text for run in self.runs for text in run.warnings]
    return list(dict.fromkeys(self.plan.warnings + of_runs))


stopping, warnings = property(_stopping), property(all_warnings)
