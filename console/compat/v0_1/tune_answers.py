"""The answers that `tune` read from a run, when it had only one candidate."""

from console.config.tuning import TuneOptions
from console.operations.tune_candidates import counting_failures
from console.pairs import Pair
from console.records import CacheMode
from console.store.database import Store
from console.store.history import routed_questions


def gathered(
    store: Store, run_id: int, asked: TuneOptions, cache_mode: CacheMode
) -> tuple[list[Pair], TuneOptions]:
    """The questions to which a run has both answers, and `asked` with the count of the others."""
    routed = routed_questions(store, run_id, with_text=True)
    return [one.pair for one in routed if one.pair.whole], counting_failures(asked, routed, cache_mode)
