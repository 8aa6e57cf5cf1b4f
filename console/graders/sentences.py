"""Finds the sentence of a reply that gives its answer."""

import re

from console.graders.wording import ANSWER_MARKER, SENTENCE_END

SENTENCE_CHARS = 2000
"""No more of a sentence is read. A model that repeats itself until it is cut off can write a very long one."""

_FILLER = re.compile(r"Sure|Certainly|Of course|Okay|(?:Great|Good) question|\d\d?")


def first_sentence(text: str) -> str:
    text = text.lstrip()[:SENTENCE_CHARS]
    end = SENTENCE_END.search(text)
    sentence = text[: end.start()] if end else text
    if end and (sentence.endswith(":") or _FILLER.fullmatch(sentence) or not sentence.strip("*$\\[ ")):
        following = text[end.end() :].lstrip()
        end = SENTENCE_END.search(following)
        return (following[: end.start()] if end else following) or sentence
    return sentence


def find_phrase(reply: str) -> str | None:
    """The sentence that gives the answer: after the last "answer is", or else the first."""
    markers = list(ANSWER_MARKER.finditer(reply))
    return first_sentence(reply[markers[-1].end() :] if markers else reply).strip() or None
