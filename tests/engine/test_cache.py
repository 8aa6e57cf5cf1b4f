"""The cache keeps each sequence's rows through every move, in memory that follows their number."""

import psutil
import torch
from hypothesis import given
from hypothesis import strategies as st

from console.engine.attention import Pass, Span
from console.engine.cache import KVCache

SLOTS = st.integers(0, 5)
WRITE = st.dictionaries(
    SLOTS, st.tuples(st.sampled_from([0, 0.5, 1]), st.sampled_from([1, 200, 700])), min_size=1
)
STEPS = st.lists(st.one_of(WRITE, SLOTS, st.tuples(SLOTS, SLOTS)), max_size=14)


def write(cache, spans, width=1):
    """Each token's row holds its own id."""
    layout = Pass(spans, cache, torch.device("cpu"))
    layout.keep_features([layout.tokens[:, None].float().expand(-1, width)])


@given(STEPS)
def test_rows_survive_growing_shrinking_copying_and_releasing(steps):
    cache, held, counter = KVCache(), {}, iter(range(1, 10**6))
    for step in steps:
        if isinstance(step, dict):
            spans = []
            for slot, (share_kept, new) in step.items():
                kept = held.get(slot, [])[: int(share_kept * len(held.get(slot, [])))]
                spans.append(Span(slot, len(kept), [next(counter) for _ in range(new)]))
                held[slot] = kept + spans[-1].tokens
            write(cache, spans)
        elif isinstance(step, int):
            cache.release(step)
            held.pop(step, None)
        elif step[0] in held and step[0] != step[1]:
            held[step[1]] = list(held[step[0]])
            cache.copy(*step, 0, len(held[step[0]]))
        assert {slot: cache.features(slot, 0, len(held[slot]))[:, 0].tolist() for slot in held} == held
        # A capacity can be four times too large, and a shelf have twice the rows that it needs.
        assert cache.bytes <= 4 * 8 * sum(max(len(tokens), 256) for tokens in held.values())


def test_the_system_gets_a_released_sequences_memory_back():
    cache, process = KVCache(), psutil.Process()
    for start in range(0, 4000, 100):
        write(cache, [Span(0, start, [1] * 100)], width=4096)
    holding = process.memory_info().rss
    cache.release(0)
    assert holding - process.memory_info().rss > 0.9 * 4000 * 4096 * 4
