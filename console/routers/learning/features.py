"""What the learned router measures in a text. Saved routers depend on these, so a change needs a new format."""

import math
import re
from itertools import pairwise
from statistics import fmean, pstdev

from console.records import EdgeReply
from console.routers.learning.arithmetic import sums_hold

SHAPE_SIZE = 8
_READ_CHARS = 8000
# Chinese and Japanese put no spaces between words, so each of their characters is a term.
_TOKEN = re.compile(r"[^\W\u3040-\u30ff\u3400-\u9fff]+|\S")
_ASCII_TOKEN = re.compile(r"[0-9a-z_]+|\S")  # It finds the same in such text, in little over half the time.
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


def tokens(text: str) -> list[str]:
    """Words and signs, in lower case."""
    part = _ends(text).lower()
    return (_ASCII_TOKEN if part.isascii() else _TOKEN).findall(part)


def terms(text: str) -> list[str]:
    """The tokens, and each pair of neighbours."""
    found = tokens(text)
    return found + [f"{first} {second}" for first, second in pairwise(found)]


def shape(text: str) -> list[float]:
    """What kind of text it is, whatever it is about."""
    part = _ends(text)
    words, numbers = part.split(), _NUMBER.findall(part)
    return [
        math.log1p(len(text)),
        math.log1p(part.count("\n")),
        math.log1p(len(numbers)),
        sum(map(len, numbers)) / max(len(part), 1),
        math.log1p(len(re.findall(r"[=+*/^<>%$]", part))),
        math.log1p(len(re.findall(r"[.?!](?:\s|$)", part))),
        len(part) / max(len(words), 1),
        len(set(words)) / max(len(words), 1),
    ]


def reply_signals(question: str, reply: EdgeReply, with_logprobs: bool) -> list[float]:
    """Signs of a reply that has gone wrong, none of which takes the right answer."""
    asked, text = _ends(question), _ends(reply.text)
    asked_words = set(tokens(question))
    sums = list(sums_hold(text))
    return [
        *shape(reply.text),
        *_number_signals(_numbers(asked), _numbers(text)),
        len(asked_words.intersection(tokens(reply.text))) / max(len(asked_words), 1),
        math.log((len(reply.text) + 1) / (len(question) + 1)),
        float(reply.cut_off),
        float(not re.fullmatch(r"[.!?\d]", text.rstrip()[-1:])),
        math.log1p(len(sums)),
        float(not all(sums)),
        *(_confidence(reply.logprobs or (0.0,)) if with_logprobs else ()),
    ]


def _number_signals(given: list[str], written: list[str]) -> list[float]:
    last = written[-1] if written else ""
    return [
        len(set(given) - set(written)) / max(len(set(given)), 1),
        math.log1p(len(set(written) - set(given))),
        sum("." in number for number in written) / max(len(written), 1),
        float(any(len(number.partition(".")[2]) > 2 for number in written)),
        float("." in last),
        float(last in given),
        math.log1p(written.count(last)),
    ]


def _confidence(logprobs: tuple[float, ...]) -> list[float]:
    chances = [math.exp(min(logprob, 0.0)) for logprob in logprobs]
    return [
        math.exp(min(fmean(logprobs), 0.0)),
        min(chances),
        chances[0],
        fmean(chances[-8:]),
        pstdev(chances),
        math.log1p(max(-sum(logprobs), 0.0)),
    ]


def _numbers(text: str) -> list[str]:
    plain = (number.replace(",", "") for number in _NUMBER.findall(text))
    return [number.rstrip("0").rstrip(".") if "." in number else number for number in plain]


def _ends(text: str) -> str:
    """A long text's two ends, so that scoring takes a bounded time."""
    half = _READ_CHARS // 2
    return text if len(text) <= _READ_CHARS else f"{text[:half]}\n{text[-half:]}"
