"""The cascade: the cloud is asked when the edge was unsure of its own tokens."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from console.routers.base import RouterInput


@dataclass(frozen=True)
class CascadeRouter:
    confidence: Literal["mean", "least"]

    def score(self, clues: RouterInput) -> float:
        assert clues.reply is not None and clues.reply.logprobs is not None
        logprobs = clues.reply.logprobs
        if not logprobs or not clues.reply.text.strip():
            return 1.0  # However sure the edge was of saying nothing, that is no answer.
        logprob = fmean(logprobs) if self.confidence == "mean" else min(logprobs)
        return 1 - math.exp(min(logprob, 0.0))
