"""The five metrics of Ianvs' speculative-decoding example. Each is a mean over the requests."""

import statistics
from collections.abc import Callable

from console.ianvs.rank import Metric, Served
from console.records import Answer


def _mean(of: Callable[[Answer], float | None], decimals: int) -> Metric:
    def metric(served: Served) -> float | None:
        values = [value for _, _, answer, _ in served if (value := of(answer)) is not None]
        return round(statistics.fmean(values), decimals) if values else None

    return metric


def _first_token_s(answer: Answer) -> float:
    return answer.timing.latency_s if answer.timing.ttft_s is None else answer.timing.ttft_s


def _token_latency_s(answer: Answer) -> float:
    later_tokens = answer.usage.completion_tokens - 1
    return (answer.timing.latency_s - _first_token_s(answer)) / later_tokens if later_tokens > 0 else 0


def _tokens_per_s(answer: Answer) -> float:
    """Over the whole request, unlike the routing example's metric of the same name."""
    return answer.usage.completion_tokens / answer.timing.latency_s if answer.timing.latency_s else 0


def _acceptance(answer: Answer) -> float | None:
    return answer.drafts.accepted / answer.drafts.drafted if answer.drafts and answer.drafts.drafted else None


DRAFTING_METRICS = {
    "Time to First Token": _mean(_first_token_s, 3),
    "Throughput": _mean(_tokens_per_s, 2),
    "Internal Token Latency": _mean(_token_latency_s, 4),
    "End-to-End Latency": _mean(lambda answer: answer.timing.latency_s, 3),
    "Acceptance Rate": _mean(_acceptance, 3),
}
