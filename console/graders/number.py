"""Finds the number that a reply gives as its answer."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

from console.graders.boxes import last_boxes
from console.graders.notation import plain_numbers, writes_decimal_commas
from console.graders.spelled import english_numbers, opening_numeral
from console.graders.text import SENTENCE_CHARS
from console.graders.units import unit_after
from console.graders.wording import ANSWER_MARKER, OR, SENTENCE_END

_CURRENCY = "[$€£¥₹]"
_UNSIGNED = (
    r"(?:[0-9]{1,40}(?:/[1-9][0-9]{0,20}|\.[0-9]{1,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?(?![0-9])"
)
_BRACED = r"\{(?:[^{}]|\{[^{}]{0,40}\}){0,60}+\}"
_OPERAND = rf"(?:{_BRACED}|\([^()]{{1,40}}\)|-?[0-9]{{1,20}}+|[a-z]\b)"
_SYMBOL = (
    rf"(?:(?:\\sqrt(?:\[\d\])?|\bsqrt|√|∛|\\ln|\\log(?:_{_OPERAND})?|\\sin|\\cos|\\tan) ?{_OPERAND}"
    rf"|\\(?:[dt]?frac|binom){_BRACED}{_BRACED}|\\pi\b|π|(?<![a-z])pi\b|e(?=\^))"
)
# One term of a formula, such as 4\sqrt{2}, 2^{10}, 3x or \pi/4. The digits in it are no answer of their own.
_TERM = (
    rf"(?:{_UNSIGNED}|{_SYMBOL})"
    rf"(?:(?: ?(?:[*/·×]|\\cdot|\\times))? ?{_SYMBOL}"
    rf"|\^{_OPERAND}|(?<=\d)[xyzni]\b|(?<=[}}π)i])/\d{{1,9}}){{0,8}}"
)
# A minus is a sign only where it cannot be a subtraction or a range. The 2 of m^2 or CO_2 is part of a name.
_NUMBER = re.compile(
    rf"(?:(?<![A-Za-z0-9)%^{{])-{_CURRENCY}?|(?<=\{{)(?<!\^\{{)-"
    rf"|(?<![A-Za-z0-9.^_])(?<![\^_][{{-])(?<!\^\{{-)){_TERM}"
)
_SUM = re.compile(rf"(?: ?(?:[+*×±]|\\pm|\\times|\\cdot| -) ?{_TERM}|:(?!00)\d{{1,9}}){{1,12}}")
_PAIR = re.compile(r"[(\[] ?-?[\d./]{1,20}(?:, ?-?[\d./]{1,20}){1,9} ?[)\]]")
_MARKERS = re.compile(
    ANSWER_MARKER.pattern + r"|#{4}(?= {0,2}[-$]{0,2}[0-9][0-9,.]{0,60}(?:\s?\n|.{0,200}\Z))", re.IGNORECASE
)
_MOST_MARKERS = 500
_ASIDE = re.compile(r", (?:which|since|because|representing|as) | because | \(")
_PREMISE = re.compile(r"\A.*, so |\A\s*(?:Since|Because) .*?, ")
_OR_ANOTHER = re.compile(rf" (?:{'|'.join(sorted(OR))}) (-?\d{{1,40}})(?![\d%/]|\.\d)")
# "12 Angry Men" and "4 July" are not quantities, so a unit that is not in brackets must be in lower case.
_UNIT = r" ?\([^()\d]{1,30}\)|(?: [a-z][a-z/.]{0,20}){1,3}(?:\^\{?[23]\}?)?| ?[个個元人岁歳米天本只개명원]"
_QUANTITY = re.compile(rf"([-+]?{_CURRENCY}?{_UNSIGNED}) ?(?:%|{_CURRENCY})?(?:{_UNIT})?")


@lru_cache(maxsize=4096)
def parse_number(text: str) -> Fraction | None:
    """The value of text that is one number and nothing else, such as `$1,200.50`, `-3` or `1/2`."""
    return _value(plain_numbers(text)) if len(text) < 200 else None


def _value(plain: str) -> Fraction | None:
    bare = re.sub(f"{_CURRENCY}|%", "", plain).strip().rstrip(".").strip()
    try:
        return Fraction(bare) if re.fullmatch(rf"[-+]?{_UNSIGNED}", bare) else None
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def number_in(quantity: str) -> str | None:
    """The number of text that is one number with or without a unit, such as `9 (pears)` or `12 cm^2`."""
    plain = " ".join(plain_numbers(quantity[:200]).split()).strip("$ ").rstrip(".")
    found = _QUANTITY.fullmatch(plain)
    # In "2 x" or "3 pi", the word is a factor.
    if not found or re.search(r" (?:[a-fijknp-rt-z]|pi)\Z", plain):
        return None
    return re.sub(_CURRENCY, "", found[1])


def equals_gold(prediction: str, gold: str, reply: str) -> bool:
    """`reply` shows whether the prediction was a percentage, and in which unit it was given."""
    number = number_in(gold) or ""
    said, wanted = _value(prediction), _value(number)
    if said is None or wanted is None:
        return False
    if _close(said, wanted):
        unit = gold != number and unit_after(number, plain_numbers(gold))
        return not unit or unit_after(prediction, plain_numbers(reply)) in (None, unit)
    in_percent = bool(re.search(rf"(?<![\d.]){re.escape(prediction)} ?\\?%", reply))
    return in_percent != ("%" in gold) and _close(said / 100 if in_percent else said * 100, wanted)


def _close(said: Fraction, wanted: Fraction) -> bool:
    """Six digits stand for a repeating decimal, and a gold answer may carry a float's rounding error."""
    if said.denominator == wanted.denominator == 1:
        return said == wanted
    repeats = [bool(10**140 % one.denominator) for one in (said, wanted)]
    return said == wanted or (
        not all(repeats) and math.isclose(said, wanted, rel_tol=2e-6 if any(repeats) else 1e-12)
    )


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
        if stated := _stated((rest[: end.start()] if end else rest).rpartition("=")[2]):
            return stated
    if boxes:
        boxed = (
            ", ".join(dict.fromkeys(box.text for box in boxes))[:SENTENCE_CHARS].rpartition("=")[2].strip()
        )
        worded = re.fullmatch(r"[^\\^_{}()<>+*,]*", boxed) and len(_numbers(boxed)) == 1
        return number_in(boxed) or (
            _numbers(boxed)[0] if worded and re.search("[A-Za-z]{3}", boxed) else boxed
        )
    if not cut_off:
        return _conclusion(reply, plain_numbers(question, decimal_commas)) or _only_a_numeral(reply)
    opening, newline, _ = reply.partition("\n")
    bare = newline and _value(opening) is not None and not opening.rstrip().endswith(".")
    return next(iter(_numbers(opening)), None) if bare else None


def _stated(sentence: str) -> str | None:
    """Its first number, together with what makes that only a part of the answer, as in "3 + 4" or "3 or 4"."""
    if not (number := _NUMBER.search(sentence)):
        return opening_numeral(sentence)
    if (pair := _PAIR.search(sentence)) and pair.start() < number.start():
        return pair[0]
    more = _SUM.match(sentence, number.end())
    if number[0].isdigit() and (other := _OR_ANOTHER.match(sentence, number.end())) and other[1] != number[0]:
        more = other
    return re.sub(_CURRENCY, "", number[0] + (more[0] if more else ""))


def _only_a_numeral(reply: str) -> str | None:
    return opening_numeral(reply) if len(reply) <= 8 else None


def _conclusion(reply: str, question: str) -> str | None:
    """Of the last sentence that has a number."""
    for read in (_numbers, english_numbers):
        for sentence in reversed(SENTENCE_END.split(reply)):
            _, equals, result = sentence[-SENTENCE_CHARS:].rpartition("=")
            if not (numbers := read(result)):
                continue
            if equals or len(numbers) == 1:
                return numbers[0]
            given = {_value(number) for number in _numbers(question) + english_numbers(question)} - {None}
            worked_out = _numbers(reply.rpartition("=")[2])[:1] if "=" in reply else []
            return _one_of(result, read, given, [_value(number) for number in worked_out])
    return None


def _one_of(
    sentence: str,
    read: Callable[[str], list[str]],
    given: set[Fraction | None],
    worked_out: list[Fraction | None],
) -> str | None:
    """Passes over premises, asides, and numbers that only repeat the question ("in 2 days")."""
    main = _PREMISE.sub("", sentence, count=1)
    if len(read(main)) == 1:
        return read(main)[0]
    for part in (_ASIDE.split(main)[0], sentence):
        if new := [number for number in read(part) if _value(number) not in given]:
            return next((number for number in new if _value(number) in worked_out), new[-1])
    # The answer can equal a number of the question.
    if again := [number for number in read(main) if _value(number) in worked_out]:
        return again[0]
    # "4 times 1 is 4" gives an answer, and "to find 2 + 3, we add them" does not.
    *asked, stated = re.split(r"\b(?:is|are|equals)\b", sentence)
    return next(iter(read(stated)), None) if asked else None


def _numbers(text: str) -> list[str]:
    return [re.sub(_CURRENCY, "", number) for number in _NUMBER.findall(text)]
