"""How fast a log's requests arrived."""

from dataclasses import dataclass

DAY_S = 24 * 3600
_MONTH_S = 30 * DAY_S


@dataclass(frozen=True)
class Traffic:
    requests: int
    span_s: float
    """From the first of them to the last."""

    @classmethod
    def of(cls, times: list[float | None]) -> "Traffic | None":
        """None unless most of the requests have a time, and those differ."""
        known = [time for time in times if time is not None]
        if 2 * len(known) <= len(times) or max(known) == min(known):
            return None
        return cls(len(times), max(known) - min(known))

    @property
    def per_month(self) -> int:
        """The span holds one gap fewer than there are requests."""
        return max(round((self.requests - 1) / self.span_s * _MONTH_S), 1)
