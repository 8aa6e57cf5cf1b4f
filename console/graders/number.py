"""Finds the number that a reply gives as its answer."""

import re
from collections.abc import Callable
from fractions import Fraction

from console.graders.boxes import Box, boxed_text, last_boxes
from console.graders.mentions import mentions
from console.graders.notation import plain_numbers, writes_decimal_commas
from console.graders.sentences import SENTENCE_CHARS
from console.graders.spelled import english_numbers, opening_numeral
from console.graders.values import value_of
from console.graders.wording import ANSWER_MARKER, SENTENCE_END

_MARKERS = re.compile(
    ANSWER_MARKER.pattern + r"|#{4}(?= {0,2}[-$]{0,2}[0-9][0-9,.]{0,60}(?:\s?\n|.{0,200}\Z))", re.IGNORECASE
)
_MOST_MARKERS = 50
_ASIDE = re.compile(r", (?:which|since|because|representing|as) | because | \(")
_PREMISE = re.compile(r"\A.*, so |\A\s*(?:Since|Because) .*?, ")
# In a box, these beside a number make it a formula, and anything else is its unit or its decoration.
_MATHEMATICS = re.compile(r"[<>≤≥!|_]|\\(?!approx|Omega|mu\b|q?quad|cdot)[a-zA-Z]")


def find_number(reply: str, question: str, cut_off: bool) -> str | None:
    """The answer as plain digits. If the reply gives a formula or a list instead, it is that."""
    decimal_commas = bool(re.search(r"\d[.,]\d{3}", reply)) and writes_decimal_commas(reply, question)
    reply = plain_numbers(reply, decimal_commas)
    boxes = last_boxes(reply)
    for marker in reversed(list(_MARKERS.finditer(reply, boxes[-1].end if boxes else 0))[-_MOST_MARKERS:]):
        rest = reply[marker.end() : marker.end() + SENTENCE_CHARS].lstrip()
        end = SENTENCE_END.search(rest)
        # With nothing after it, a cut-off "12" may have been on its way to 120.
        if cut_off and not end and not re.search(r"[0-9][^0-9,./=+*-]{2,}\Z", rest):
            continue
        if stated := _stated(rest[: end.start()] if end else rest):
            return stated
    if boxes:
        return _boxed(boxes)
    if not cut_off:
        return _conclusion(reply, plain_numbers(question, decimal_commas)) or _only_a_numeral(reply)
    opening, newline, _ = reply.partition("\n")
    bare = newline and value_of(opening) is not None and not opening.rstrip().endswith(".")
    return next(iter(mentions(opening)), None) if bare else None


def _stated(sentence: str) -> str | None:
    """The first number of the result. In "12, since 12 / 3 = 4", the sum is only a check."""
    for part in (_ASIDE.split(sentence)[0], sentence):
        if found := mentions(part.rpartition("=")[2]):
            return found[0]
    return opening_numeral(sentence)


def _boxed(boxes: list[Box]) -> str:
    boxed = boxed_text(boxes)[:SENTENCE_CHARS].rpartition("=")[2].strip()
    found = mentions(boxed)
    return found[0] if len(found) == 1 and not _MATHEMATICS.search(boxed.replace(found[0], "")) else boxed


def _only_a_numeral(reply: str) -> str | None:
    return opening_numeral(reply) if len(reply) <= 8 else None


def _conclusion(reply: str, question: str) -> str | None:
    """Of the last sentence that has a number."""
    for read in (mentions, english_numbers):
        for sentence in reversed(SENTENCE_END.split(reply)):
            _, equals, result = sentence[-SENTENCE_CHARS:].rpartition("=")
            if not (numbers := read(result)):
                continue
            if equals or len(numbers) == 1:
                # "To find 2 + 3, we add them" only repeats the question.
                repeats = value_of(numbers[0]) is None and numbers[0] in question
                return None if repeats else numbers[0]
            given = {value_of(number) for number in mentions(question) + english_numbers(question)} - {None}
            worked_out = mentions(reply.rpartition("=")[2])[:1] if "=" in reply else []
            return _one_of(result, read, given, [value_of(number) for number in worked_out])
    return None


def _one_of(
    sentence: str,
    read: Callable[[str], list[str]],
    given: set[Fraction | None],
    worked_out: list[Fraction | None],
) -> str | None:
    """Prefers a bold number, and passes over premises, asides, and numbers that repeat the question."""
    main = _PREMISE.sub("", sentence, count=1)
    for part in (main, " ".join(re.findall(r"\*\*(.{1,60}?)\*\*", main))):
        if len(read(part)) == 1:
            return read(part)[0]
    for part in (_ASIDE.split(main)[0], sentence):
        if new := [number for number in read(part) if value_of(number) not in given]:
            return next((number for number in new if value_of(number) in worked_out), new[-1])
    # The answer can equal a number of the question.
    if again := [number for number in read(main) if value_of(number) in worked_out]:
        return again[0]
    # "4 times 1 is 4" gives an answer.
    *asked, stated = re.split(r"\b(?:is|are|equals)\b", sentence)
    return next(iter(read(stated)), None) if asked else None
