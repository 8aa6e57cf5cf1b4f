"""Every method on SmolLM2. A mis-wired drafter still gives the right text, so each must also save passes."""

import pytest

from console.engine.checkpoint import fetch
from console.records import Sampling
from tests.support.engine import Loaded, replies, tokens_per_pass, totals
from tests.support.models import SMALL, stock_replies, user
from tests.support.training import COUNTING, COUNTING_TOKENS, train_head

pytestmark = pytest.mark.slow

COPYING = "Repeat this sentence twice: The quick brown fox jumps over the lazy dog."
PROMPTS = [COUNTING[0], COUNTING[1], COPYING]
REQUESTS = [(prompt, Sampling(COUNTING_TOKENS)) for prompt in PROMPTS]


@pytest.fixture(scope="module")
def model():
    return Loaded(SMALL)


@pytest.fixture(scope="module")
def expected():
    return [text for text, _ in stock_replies(fetch(SMALL).folder, list(map(user, PROMPTS)), COUNTING_TOKENS)]


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    return tmp_path_factory.mktemp("heads")


@pytest.mark.parametrize("method", ["ngram", "lookahead", "draft_model"])
def test_methods_that_need_no_training(model, expected, method):
    own = {"draft_model": SMALL} if method == "draft_model" else {}
    found = replies(model.scheduler(3, method=method, num_tokens=4, **own), REQUESTS)
    assert [reply.text for reply in found] == expected
    assert tokens_per_pass(found[2:]) > 1.5
    assert (totals(found).window_passes > 0) == (method == "lookahead")


@pytest.mark.parametrize("kind", ["eagle3", "eagle", "medusa"])
def test_a_trained_head_is_accepted_beyond_its_first_position(model, expected, heads, kind):
    report = train_head(kind, SMALL, heads / kind, COUNTING, COUNTING_TOKENS)
    speculation = {"method": kind.removesuffix("3"), "draft_model": report["folder"]}
    found = replies(model.scheduler(3, num_tokens=6, **speculation), REQUESTS)
    assert [reply.text for reply in found] == expected
    # It has learnt the second prompt's reply by heart, and above 2 takes more than the first draft position.
    assert tokens_per_pass(found[1:2]) > 2
    assert report["held_out"]["tokens_per_pass"] > 1
