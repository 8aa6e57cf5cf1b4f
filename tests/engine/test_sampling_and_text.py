from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from console.engine.chat import TextStream
from console.engine.sampling import Sampler
from console.records import Sampling
from tests.support.models import byte_tokenizer

LOGITS = torch.tensor([0.5, 0.3, 0.15, 0.05]).log()
TOKENIZER = byte_tokenizer()


@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        ({"temperature": 1}, [0.5, 0.3, 0.15, 0.05]),
        ({"temperature": 0.5}, [0.25, 0.09, 0.0225, 0.0025]),
        ({"temperature": 1, "top_p": 0.7}, [0.5, 0.3, 0, 0]),
        ({"temperature": 1e-300}, [1, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_from_the_stated_distribution(sampling, weights):
    sampler = Sampler(Sampling(1, seed=0, **sampling), [])
    counts = Counter(sampler.pick(LOGITS, []) for _ in range(4000))
    assert [counts[token] / 4000 for token in range(4)] == pytest.approx(
        [w / sum(weights) for w in weights], abs=0.025
    )
    assert all(counts[token] == 0 for token in range(4) if not weights[token])


def test_one_seed_gives_each_prompt_its_own_draws():
    def draws(seed, prompt):
        sampler = Sampler(Sampling(1, temperature=1, seed=seed), prompt)
        return [sampler.pick(LOGITS, []) for _ in range(30)]

    assert draws(0, [1]) == draws(0, [1]) != draws(0, [2]) != draws(1, [2])


@given(st.text("ab é🙂\n", min_size=1, max_size=20), st.text("abé\n", min_size=1, max_size=3))
def test_streamed_text_is_the_reply_up_to_the_stop_string(text, stop):
    tokens, stream, pieces = TOKENIZER.encode(text), TextStream(TOKENIZER, (stop,)), []
    for index, token in enumerate(tokens):
        pieces.append(stream.push(token, last=index == len(tokens) - 1))
        if stream.stopped:
            break
    assert ("".join(pieces), stream.stopped) == (text.partition(stop)[0], stop in text)
