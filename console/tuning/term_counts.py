"""Counts the terms of many texts at once. They are those of `features.terms`, held as numbers instead of strings.

Each token gets a number, from 1. A term's code has its first token's number in the high 32 bits, and its second
token's number, if it has one, in the low 32.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize

from console.analysis.outcome_matrix import Vector
from console.routers.learning.features import tokens

_ROWS_AT_ONCE = 1000
_BITS = 32

Codes = NDArray[np.int64]
Rows = TypeVar("Rows", bound=Sequence[Any] | Vector)


def in_parts(rows: Rows) -> Iterator[Rows]:
    """Few enough rows at a time that what is worked out for them takes little memory."""
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        yield cast(Rows, rows[first : first + _ROWS_AT_ONCE])


class TermCounts:
    def __init__(self, texts: Sequence[str]) -> None:
        self._numbers: dict[str, int] = defaultdict(count(1).__next__)
        self._parts = [self._count(part) for part in in_parts(texts)]

    def _count(self, texts: Sequence[str]) -> tuple[Codes, Any]:
        """The codes of the terms that occur, in order, and a sparse matrix of (texts, those terms)."""
        number_of = self._numbers.__getitem__
        numbered = [np.fromiter(map(number_of, tokens(text)), np.int64) for text in texts]
        numbers = np.concatenate(numbered)
        rows = np.repeat(np.arange(len(texts), dtype=np.int32), [len(one) for one in numbered])
        singles, same_text = numbers << _BITS, rows[:-1] == rows[1:]
        pairs = (singles[:-1] | numbers[1:])[same_text]
        codes, columns = np.unique(np.concatenate([singles, pairs]), return_inverse=True)
        places = np.concatenate([rows, rows[1:][same_text]]), columns.astype(np.int32)
        # Entries at the same place are added up. Only a text's ends are read, so a count fits in 16 bits.
        return codes, sparse.csc_array((np.ones(len(columns), np.uint16), places), (len(texts), len(codes)))

    def commonest(self, most: int) -> dict[str, int]:
        """Of the terms that several texts hold, those that the most do, each with the number of those texts."""
        codes, places = np.unique(np.concatenate([codes for codes, _ in self._parts]), return_inverse=True)
        held_by = np.bincount(places, np.concatenate([np.diff(counts.indptr) for _, counts in self._parts]))
        # Only those that may make the cut are spelt out, since ties are settled in the order of the alphabet.
        fewest = max(np.sort(held_by)[-most], 2) if len(codes) > most else 2
        chosen, words = held_by >= fewest, ["", *self._numbers]
        names = (_name(code, words) for code in codes[chosen].tolist())
        found = zip(names, held_by[chosen].astype(int).tolist(), strict=True)
        return dict(sorted(found, key=lambda term: (-term[1], term[0]))[:most])

    def strengths(self, names: Sequence[str], idf: Vector) -> Iterator[Any]:
        """The named terms' TF-IDF at unit length, as a sparse matrix of (texts, names) for each part."""
        return (normalize(part, copy=False) for part in self._tf_idf(names, idf))

    def masses(self, names: Sequence[str], idf: Vector) -> Vector:
        """For each text, as `Vocabulary.read` gives it."""
        return np.concatenate([part.power(2).sum(1) for part in self._tf_idf(names, idf)])

    def _tf_idf(self, names: Sequence[str], idf: Vector) -> Iterator[Any]:
        wanted = np.array([self._code(name) for name in names], dtype=np.int64)
        order = wanted.argsort()
        for codes, counts in self._parts:
            named = order.take(np.searchsorted(wanted[order], codes), mode="clip")
            own = np.flatnonzero(wanted[named] == codes)
            found = counts[:, own].tocsr()
            columns = named[own][found.indices].astype(np.int32)
            values = (1 + np.log(found.data, dtype=float)) * idf[columns]
            yield sparse.csr_array((values, columns, found.indptr), (found.shape[0], len(names)))

    def _code(self, name: str) -> int:
        """A token that no text holds gets a new number, and so matches nothing."""
        first, _, second = name.partition(" ")
        return self._numbers[first] << _BITS | (self._numbers[second] if second else 0)


def _name(code: int, words: list[str]) -> str:
    first, second = divmod(code, 1 << _BITS)
    return f"{words[first]} {words[second]}" if second else words[first]
