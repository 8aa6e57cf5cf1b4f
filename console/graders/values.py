"""The value of a number, and whether two numbers are the same answer."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from console.graders.notation import plain_numbers
from console.graders.units import SYMBOLS, unit_after

CURRENCY = "[$€£¥₹]"
UNSIGNED = (
    r"(?:[0-9]{1,40}(?:/[1-9][0-9]{0,20}|\.[0-9]{1,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?(?![0-9])"
)
# "12 Angry Men" and "4 July" are not quantities, so an unknown unit must be in lower case or in brackets.
_UNIT = (
    r" ?\([^()\d]{1,30}\)|(?: [a-z][a-z/.]{0,20}){1,3}(?:\^\{?[23]\}?)?"
    rf"| (?:{SYMBOLS})| ?[个個元人岁歳米天本只개명원]"
)
_QUANTITY = re.compile(rf"([-+]?{CURRENCY}?{UNSIGNED}) ?(?:%|{CURRENCY})?(?:{_UNIT})?")


@lru_cache(maxsize=4096)
def parse_number(text: str) -> Fraction | None:
    """The value of text that is one number and nothing else, such as `$1,200.50`, `-3` or `1/2`."""
    return value_of(plain_numbers(text)) if len(text) < 200 else None


def value_of(plain: str) -> Fraction | None:
    """For text that `plain_numbers` has rewritten already."""
    bare = re.sub(f"{CURRENCY}|%", "", plain).strip().rstrip(".").strip()
    try:
        return Fraction(bare) if re.fullmatch(rf"[-+]?{UNSIGNED}", bare) else None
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
    return re.sub(CURRENCY, "", found[1])


def equals_gold(prediction: str, gold: str, reply: str) -> bool:
    """`reply` shows whether the prediction was a percentage, and in which unit it was given."""
    number = number_in(gold) or ""
    said, wanted = value_of(prediction), value_of(number)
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
