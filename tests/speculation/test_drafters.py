"""The drafters that need no weights do what their names say."""

from itertools import pairwise

import torch
from hypothesis import given
from hypothesis import strategies as st

from console.engine.attention import Span
from console.engine.decoding import Sequence
from console.engine.sampling import Sampler
from console.records import Sampling
from console.speculation.lookahead import Lookahead
from console.speculation.ngram import Ngram
from console.speculation.tree import Node, parent_indices


def root_of(tokens):
    return Node(tokens[-1], 0, Sequence(tokens, 1, 999, Sampler(Sampling(9), tokens)))


def best_path(drafter, tokens, length):
    node = root_of(tokens)
    while node.depth < length and (guesses := drafter.guess([node], 8)[0]):
        node = node.add(guesses[0].token, 0.5)
    return node.path()


def test_lookup_prefers_the_longest_suffix_to_the_latest():
    assert best_path(Ngram(), [1, 2, 3, 7, 8, 9, 3, 5, 2, 3, 6, 1, 2, 3], 3) == [7, 8, 9]


def test_lookup_continues_a_pattern_past_the_end_of_the_text_and_offers_nothing_without_a_match():
    assert best_path(Ngram(), [9, 1, 2, 1], 5) == [2, 1, 2, 1, 2]
    assert best_path(Ngram(), [1, 2, 3], 5) == []


@given(st.lists(st.integers(0, 3), min_size=2, max_size=40), st.integers(1, 40))
def test_lookup_offers_what_followed_the_last_token_whether_the_text_came_at_once_or_grew(tokens, cut):
    grown = Ngram()
    grown.guess([root_of(tokens[:cut])], 8)
    guesses = grown.guess([root_of(tokens)], 8)[0]
    assert guesses == Ngram().guess([root_of(tokens)], 8)[0]
    assert {guess.token for guess in guesses} == {b for a, b in pairwise(tokens) if a == tokens[-1]}


def test_the_window_has_lookaheads_mask_and_positions():
    drafter, root = Lookahead(3, 4, 5, None), root_of([1, 2, 3])
    drafter.guess([root], 8)
    cells = drafter.window(root)
    span = Span(0, 2, [3, *(cell.token for cell in cells)], parent_indices(cells))
    grid = [(row, column) for row in range(3) for column in range(3)]
    assert span.positions() == [2 + row + column for row, column in grid]
    for (row, column), strangers in zip(grid[1:], span.strangers(), strict=True):
        seen = {cell for cell, hidden in zip(grid[1:], strangers, strict=True) if not hidden}
        assert seen == ({(0, j) for j in range(column + 1)} | {(r, column) for r in range(row + 1)}) - {
            (0, 0)
        }


def test_jacobi_iteration_finds_ngrams_that_the_text_has_never_held():
    """The model here counts: after t comes t + 1, modulo 10."""
    drafter, root = Lookahead(2, 4, 5, None), root_of([0])
    for _ in range(6):
        drafter.guess([root], 8)
        following = torch.tensor([(cell.token + 1) % 10 for cell in drafter.window(root)])
        drafter.iterate(root, torch.eye(10)[following])
    assert best_path(drafter, [0, 2], 3) == [3, 4, 5]
    assert drafter.owed(root_of([0, 2]), [3, 4]) == 2


def test_the_pool_keeps_the_latest_ngrams_of_each_token():
    guesses = Lookahead(2, 3, 2, None).guess([root_of([1, 2, 0, 1, 3, 0, 1, 4, 0, 1])], 8)[0]
    assert [guess.token for guess in guesses] == [4, 3]
