import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.engine.chat import load_tokenizer
from console.engine.checkpoint import fetch
from console.engine.loading import load_model
from console.engine.scheduler import Request, Scheduler
from console.errors import RequestError
from console.records import Delta, Sampling
from tests.support.models import user

PREFIX = "p" * 300


class Bench:
    """A scheduler on the real tiny model, with every forward pass recorded."""

    def __init__(self, model, tokenizer, max_batch, share_prefixes=True):
        self.passes = []
        model = model.twin()
        runner, self.cache = model.runner, model.runner.cache
        runner.forward = lambda spans: self.passes.append(spans) or type(runner).forward(runner, spans)
        self.scheduler = Scheduler(model, tokenizer, max_batch, share_prefixes)

    def add(self, text, max_tokens=6, **sampling):
        items = []
        request = Request(user(text), Sampling(max_tokens, **sampling), items.append)
        self.scheduler.add(request)
        return request, items

    def finish(self):
        while not self.scheduler.idle:
            self.scheduler.step()

    @property
    def computed(self):
        return sum(len(span.tokens) for spans in self.passes for span in spans)


@pytest.fixture(scope="module")
def parts(tiny_llama):
    checkpoint = fetch(tiny_llama)
    return load_model(checkpoint, "cpu", "float32"), load_tokenizer(checkpoint)


def text_of(items):
    return "".join(item.text for item in items if isinstance(item, Delta))


@pytest.mark.parametrize("max_batch", [1, 4])
def test_a_shared_prefix_is_computed_once_even_when_the_requests_arrive_together(parts, max_batch):
    computed = {}
    for share in (True, False):
        bench = Bench(*parts, max_batch, share)
        replies = [bench.add(PREFIX + letter)[1] for letter in "abcd"]
        bench.finish()
        computed[share] = bench.computed
        assert [items[-1].usage.reused_tokens for items in replies] == [0, *[306 * share] * 3]
    assert computed[False] - computed[True] == 3 * 306


def test_requests_share_passes_up_to_the_batch_size(parts):
    bench = Bench(*parts, 3)
    for letter in "abcdef":
        bench.add(letter)
    bench.finish()
    assert [len(spans) for spans in bench.passes] == [3] * 12


def test_a_request_joins_a_running_batch(parts):
    bench = Bench(*parts, 2)
    _, long = bench.add("a", max_tokens=30)
    bench.scheduler.step()
    _, short = bench.add("b", max_tokens=2)
    bench.scheduler.step()
    bench.scheduler.step()
    assert (short[-1].reason, len(long)) == ("length", 3)


def test_a_short_request_overtakes_a_long_prompt_and_shares_its_passes_with_little_of_it(parts):
    bench = Bench(*parts, 2)
    _, long = bench.add("x" * 990)
    bench.scheduler.step()
    before, (_, short) = bench.computed, bench.add("Hi", max_tokens=10)
    for _ in range(10):
        bench.scheduler.step()
    assert (short[-1].usage.completion_tokens, long) == (10, [])
    assert bench.computed - before < 990 / 5
    bench.finish()
    assert long[-1].usage.completion_tokens == 6


def test_a_request_that_waits_for_a_prefix_holds_up_no_other(parts):
    bench = Bench(*parts, 3)
    _, _, short = (bench.add(text)[1] for text in ("x" * 900 + "a", "x" * 900 + "b", "Hi"))
    bench.scheduler.step()
    assert len(short) == 1


def test_one_long_prompt_does_not_grow_the_other_slots_and_its_memory_comes_back(parts):
    bench = Bench(*parts, 8)

    def held_after(texts):
        for text in texts:
            bench.add(text)
        bench.finish()
        return bench.cache.bytes

    short = held_after("abcdefgh")
    # Alone, it takes as much room as four short ones.
    assert short < held_after([*"abcdefg", "x" * 990]) <= short * 1.5
    for letter in "ijklmnopq":
        last = held_after(letter)
    assert last <= short / 4


def test_without_prefix_caching_nothing_is_kept(parts):
    bench = Bench(*parts, 2, share_prefixes=False)
    bench.add("a")
    bench.scheduler.step()
    assert bench.cache.bytes > 0
    bench.finish()
    assert bench.cache.bytes == 0


def test_a_cancelled_request_frees_its_place(parts):
    bench = Bench(*parts, 1)
    request, first = bench.add("a", max_tokens=500)
    _, second = bench.add("b")
    bench.scheduler.step()
    request.cancelled = True
    bench.finish()
    assert (len(first), second[-1].usage.completion_tokens) == (1, 6)


def test_a_prompt_beyond_the_context_is_an_error_and_a_reply_stops_at_its_edge(parts):
    bench = Bench(*parts, 2)
    _, too_long = bench.add("x" * 1100)
    _, tight = bench.add("x" * 1005, max_tokens=50)
    bench.finish()
    assert isinstance(too_long[0], RequestError)
    assert (tight[-1].reason, tight[-1].usage.prompt_tokens + tight[-1].usage.completion_tokens) == (
        "length",
        1024,
    )


_REQUEST = st.tuples(st.integers(0, 300), st.text("ab", max_size=4), st.integers(1, 8), st.integers(0, 3))


@settings(max_examples=25)
@given(st.lists(_REQUEST, min_size=2, max_size=6), st.integers(2, 4))
def test_a_seeded_reply_does_not_depend_on_what_shares_its_batch(parts, requests, max_batch):
    replies = []
    for bench_settings in ((1, False), (max_batch, True)):
        bench, outputs = Bench(*parts, *bench_settings), []
        for shared, ending, max_tokens, steps_before_next in requests:
            outputs.append(bench.add(PREFIX[:shared] + ending, max_tokens, temperature=0.8, seed=1)[1])
            for _ in range(steps_before_next):
                bench.scheduler.step()
        bench.finish()
        replies.append([text_of(items) for items in outputs])
    assert replies[0] == replies[1]
