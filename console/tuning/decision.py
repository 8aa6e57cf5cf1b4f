"""All that one tuning found, as the front ends show it and as the store keeps it."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from console.tuning.report import TuningReport


@dataclass(frozen=True)
class Decision:
    """Stores hold this as JSON, so a field that is added to it or to the report needs a default."""

    dataset: str
    """The name of its file or folder."""
    made_at: float
    answer: list[str]
    """The few lines that say what to deploy."""
    report: TuningReport
    notes: list[str]

    def to_json(self) -> str:
        """Without the fitted router, which holds words from the questions."""
        return json.dumps(asdict(replace(self, report=replace(self.report, fitted=None, tuned_on=None))))

    @classmethod
    def from_json(cls, text: str) -> "Decision":
        return _decisions().validate_json(text)

    def to_dict(self) -> dict[str, Any]:
        head = {"dataset": self.dataset, "made_at": self.made_at, "answer": self.answer}
        return head | self.report.to_dict() | {"notes": self.notes}


@cache
def _decisions() -> TypeAdapter[Decision]:
    return TypeAdapter(Decision)
