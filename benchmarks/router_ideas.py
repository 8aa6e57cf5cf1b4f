"""Ways to improve `learned` that were tried. Each predicts the gains with `tune`'s own ridge and folds."""

import math
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import expit, logit
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import normalize

from console.records import EdgeReply
from console.routers.learning.features import shape, tokens
from console.tuning.fitting import _Replies, _Shapes, _standardised, _Terms
from console.tuning.ridge import Block, cross_validated
from console.tuning.splitting import group_of

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
E5 = "intfloat/e5-small-v2"
_OPTION = re.compile(r"^[A-J]\. (.*)$", re.M)


@dataclass
class Outcomes:
    """One or more edges against one cloud. `edges` has a row of marks for each edge."""

    texts: list[str]
    edges: np.ndarray
    cloud: np.ndarray

    @cached_property
    def groups(self) -> list[str]:
        return list(map(group_of, self.texts))

    @cached_property
    def blocks(self) -> list:
        """The columns of `learned`."""
        return [_Terms(self.texts).columns, _Shapes(self.texts).columns]

    @property
    def gains(self) -> np.ndarray:
        return self.cloud - self.edges

    def predict(self, blocks: list, targets: np.ndarray | None = None) -> np.ndarray:
        blocks = [block.astype(np.float32) for block in blocks]
        rows = self.gains if targets is None else targets
        return np.array([cross_validated(blocks, row, self.groups)[1] for row in rows])

    def adding(self, *blocks: Block) -> np.ndarray:
        return self.predict([*self.blocks, *blocks])


def characters(table: Outcomes) -> np.ndarray:
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True)
    return table.adding(grams.fit_transform(table.texts))


def without_options(table: Outcomes) -> np.ndarray:
    return table.adding(_Terms([_OPTION.sub("", text) for text in table.texts], 0.85).columns)


def richer_shapes(table: Outcomes) -> np.ndarray:
    points = _standardised([shape(text) + _more_shape(text) for text in table.texts])[1]
    near = Nystroem(gamma=0.5 / points.shape[1], n_components=96, random_state=0).fit_transform(points)
    return table.predict([table.blocks[0], 0.7 * (near - near.mean(0))])


def _more_shape(text: str) -> list[float]:
    """How long, numeric and alike its options are, and the style of the whole."""
    options, words = _OPTION.findall(text) or [""], re.findall(r"[^\W\d]+", text) or [""]
    held = [set(tokens(option)) for option in options]
    patterns = (
        r"\d\.\d",
        r"\d{4}",
        r"[\\{}_]",
        ",",
        r"\(",
        r"\?",
        r"(?i)\b(?:not|except|false|least|never)\b",
    )
    return [
        math.log1p(len(_OPTION.sub("", text))),
        math.log1p(len(options)),
        math.log1p(np.mean([len(option) for option in options])),
        np.mean([bool(re.search(r"\d", option)) for option in options]),
        np.mean([len(first & second) / max(len(first | second), 1) for first, second in pairwise(held)] or 0),
        len(zlib.compress(text.encode())) / (len(text) + 11),
        np.mean([len(word) > 8 for word in words]),
        np.mean([word.istitle() for word in words]),
        *(math.log1p(len(re.findall(pattern, text))) for pattern in patterns),
    ]


def topics(table: Outcomes) -> np.ndarray:
    return table.adding(0.4 * unit_rows(TruncatedSVD(20, random_state=0).fit_transform(table.blocks[0])))


def each_side_apart(table: Outcomes) -> np.ndarray:
    marks = np.vstack([table.edges, table.cloud])
    means = marks.mean(1, keepdims=True)
    chances = expit(logit(means) + table.predict(table.blocks, marks) / (means * (1 - means)))
    return chances[-1] - chances[:-1]


def weights_by_validation(table: Outcomes) -> np.ndarray:
    terms, shapes = table.blocks
    tried = np.array([table.predict([terms, weight * shapes]) for weight in (0.4, 1, 2.2)])
    errors = ((tried - table.gains + table.gains.mean(1, keepdims=True)) ** 2).sum(2)
    return tried[errors.argmin(0), np.arange(len(table.edges))]


def embedding(table: Outcomes) -> np.ndarray:
    return table.adding(embedded(table.texts))


def e5_embedding(table: Outcomes) -> np.ndarray:
    return table.adding(embedded([f"query: {text}" for text in table.texts], E5))


def embedded(texts: list[str], name: str = MINILM) -> np.ndarray:
    """As a block of columns, with its weight."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    vectors = np.empty((len(texts), model.config.hidden_size))
    for rows in np.array_split(np.argsort(list(map(len, texts))), len(texts) // 16 + 1):
        batch = tokenizer(
            [texts[row] for row in rows], padding=True, truncation=True, max_length=128, return_tensors="pt"
        )
        with torch.inference_mode():
            vectors[rows] = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
    return 0.7 * unit_rows(normalize(vectors))


def with_reply(table: Outcomes, replies: list[EdgeReply]) -> np.ndarray:
    """`learned+answer`, on as much of each reply as it is given."""
    read = _Replies(list(zip(table.texts, replies, strict=True)), replies[0].logprobs is not None)
    return table.adding(read.terms.columns, read.columns)


def first_words(replies: list[EdgeReply], count: int) -> list[EdgeReply]:
    return [EdgeReply("".join(re.findall(r"\s*\S+", reply.text)[:count])) for reply in replies]


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return normalize(vectors - vectors.mean(0))


FROM_THE_QUESTION = (
    characters,
    without_options,
    richer_shapes,
    topics,
    each_side_apart,
    weights_by_validation,
    embedding,
    e5_embedding,
)
