"""Measures how far the wording of some questions is from that of the tuning set, without keeping a word.

Each word is hashed to one of a few buckets, with a sign. A question's sketch is the sum for its words, scaled to
length 1, and a set of questions is known by the mean of its sketches. Policies hold such a mean, so a change to
the sketch needs a new field there.
"""

import math
import re
import zlib
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from console.config.tuned_on import WORD_BUCKETS, TunedWording

Sketch = NDArray[np.float32]

_READ_CHARS = 1200
# Numbers are left out. Chinese and Japanese put no spaces between words, so each of their characters is one.
_WORD = re.compile(r"[^\W\d_\u3040-\u30ff\u3400-\u9fff]+|[^\s\d]")
_ASCII_WORD = re.compile(r"[a-z]+|[^\s\d]")  # It finds the same in such text, in about half the time.
_LARGEST_BYTE = 127
_LARGE_GROUP = 0.05
_LEAST_SPREAD = 0.05
"""Questions that are all but the same would otherwise make any difference look huge."""


def sketch_of(question: str, earlier_turns: list[str]) -> Sketch:
    text = _part_to_read(question, earlier_turns).lower()
    words = set((_ASCII_WORD if text.isascii() else _WORD).findall(text))
    hashes = np.array([zlib.crc32(word.encode(errors="replace")) for word in words], dtype=np.int64)
    sums = np.bincount(hashes % WORD_BUCKETS, (hashes >> 31) * 2 - 1, WORD_BUCKETS)
    return (sums / (math.sqrt(sums @ sums) or 1.0)).astype(np.float32)


def _part_to_read(question: str, earlier_turns: list[str]) -> str:
    """A long question's two ends, so that it takes a bounded time.

    A short one is read with what the user said before it, since "why?" has no subject of its own.
    """
    if (room := _READ_CHARS - len(question)) <= 0:
        return f"{question[: _READ_CHARS // 2]} {question[-_READ_CHARS // 2 :]}"
    return f"{' '.join(earlier_turns)[-room:]} {question}"


def wording_of(sketches: Sketch, groups: NDArray[np.intp]) -> TunedWording:
    """`sketches` has a row for each question, of two groups or more."""
    mean = sketches.mean(0, dtype=float)
    covariance = np.cov(sketches, rowvar=False)
    spread, scale = float(covariance.trace()), float(np.abs(mean).max()) / _LARGEST_BYTE
    # Satterthwaite's rule. A small sample makes it too low, which errs towards no finding.
    freedom = spread**2 / float((covariance**2).sum()) if spread > 1e-9 else 1.0
    return TunedWording(
        sketch=(mean / (scale or 1.0)).round().astype(np.int8).tobytes().hex(),
        scale=round(scale, 8),
        spread=round(spread, 4),
        noise=round(_noise(sketches, groups), 6),
        freedom=round(max(freedom, 1.0), 1),
    )


def distance(
    tuned: TunedWording, sketches: Sketch, groups: NDArray[np.intp], error_rate: float
) -> tuple[float, float]:
    """The squared distance between the two means, and what chance exceeds at that rate.

    Both are less what chance gives on average, and are shares of the tuning set's own spread.
    """
    gap = sketches.mean(0, dtype=float) - np.frombuffer(bytes.fromhex(tuned.sketch), np.int8) * tuned.scale
    noise, spread = tuned.noise + _noise(sketches, groups), max(tuned.spread, _LEAST_SPREAD)
    # A few large groups cannot show their own variance, so each is taken to vary as much as a question does.
    shares = np.unique(groups, return_counts=True)[1] / len(groups)
    most_noise = noise + tuned.spread * float((shares[shares > _LARGE_GROUP] ** 2).sum())
    by_chance = most_noise * _chi_square_over_its_mean(tuned.freedom, error_rate) - noise
    return max(float(gap @ gap) - noise, 0.0) / spread, by_chance / spread


def _noise(sketches: Sketch, groups: NDArray[np.intp]) -> float:
    """The variance of their mean, summed over the buckets, by a jackknife that leaves out a group at a time."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), WORD_BUCKETS), np.float32)
    residuals, alone = sketches - sketches.mean(0), sizes[numbers] == 1
    sums[numbers[alone]] = residuals[alone]
    for number, residual in zip(numbers[~alone].tolist(), residuals[~alone], strict=True):
        sums[number] += residual  # This takes less time than numpy's `add.at` or `add.reduceat`.
    return float((np.einsum("gb,gb->g", sums, sums) / (len(groups) - sizes) ** 2).sum())


def _chi_square_over_its_mean(freedom: float, error_rate: float) -> float:
    """Wilson and Hilferty's formula for its upper quantile. The gateway does not load SciPy."""
    variance = 2 / (9 * freedom)
    return (1 - variance - NormalDist().inv_cdf(error_rate) * math.sqrt(variance)) ** 3
