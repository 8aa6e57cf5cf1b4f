"""Finds each number that a text mentions, together with anything that makes it part of something larger.

So `4\\sqrt{2}`, `2:3` and `3 or 4` are each one mention, and none of their digits can pass for an answer.
Every repetition in these patterns has a bound, which keeps the search linear.
"""

import re

from console.graders.values import CURRENCY, UNSIGNED
from console.graders.wording import OR


def _either(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


_BRACED = r"\{(?:[^{}]|\{[^{}]{0,40}\}){0,60}+\}"
_OPERAND = _either(_BRACED, r"\([^()]{1,40}\)", r"-?[0-9]{1,20}+", r"[a-z]\b")
_ROOT = _either(r"\\sqrt(?:\[\d\])?", r"\bsqrt", "√", "∛", r"\b(?:square|cube) root of")
_FUNCTION = _either(_ROOT, r"\\?\b(?:ln|sin|cos|tan)\b", r"\\log(?:_\{?\w\}?)?")
_CONSTANT = _either(r"\\pi\b", "π", r"(?<![a-z])pi\b", r"e(?=\^)")
_SYMBOL = _either(f"{_FUNCTION} ?{_OPERAND}", rf"\\(?:[dt]?frac|binom){_BRACED}{_BRACED}", _CONSTANT)
# The other letters are more often units, as in 5m or 20p, or the article "a".
_VARIABLE = _either(r"[b-fi-kn-rt-z]\b(?<!\dp)", r"(?<=\d)a\b(?!\.m)")
_TIMES = _either("×", "·", r"(?<!\*)\*(?!\*)", r"\\cdot", r"\\times")
_FACTOR = _either(
    f"(?: {{0,3}}(?:{_TIMES}|/))? {{0,3}}{_SYMBOL}",  # 4\sqrt{2}
    rf"\^{_OPERAND}",  # 2^{10}
    rf"(?<=\d){_VARIABLE}",  # 3x
    r"\([-+a-z\d ]{0,9}[-+][a-z\d ]{1,9}\)",  # 2(x+1)
    r"(?<=[}π)i])/\d{1,9}",  # \pi/4
)
_TERM = f"{_either(UNSIGNED, _SYMBOL)}{_FACTOR}{{0,8}}"

_BEFORE = _either(
    rf"\b{_VARIABLE} ?(?:[-+*/<>≤≥]|\\[lg]eq?) ?-?",  # x > 2
    r"(?:\\pm|±) ?",
    rf"(?<![A-Za-z0-9)%^])(?<![\^_]\{{)-{CURRENCY}?",  # A minus that can be no subtraction and no range.
    r"(?<![A-Za-z0-9.^_])(?<![\^_][{-])(?<!\^\{-)",  # Nothing, but the 2 of m^2 or CO_2 is part of a name.
)
APPROXIMATELY = r" ?(?:≈|\\approx|,? or (?:about|approximately|roughly)) ?"
_OPERATOR = _either(r"\+", "±", r"\\pm", _TIMES, r"-(?=\d)", "(?<= )-")
_AFTER = _either(
    f" ?{_OPERATOR} ?{_either(_TERM, _VARIABLE)}",
    f"/{_VARIABLE}",
    r":(?!00)\d{1,9}",  # 2:3, but 3:00 is three o'clock.
    APPROXIMATELY + UNSIGNED,
)

_WHOLE = r"-?\d{1,20}+"
_SEVERAL = _either(
    # Only of whole numbers, since "1/2 or 0.5" gives one answer twice.
    rf"(?<![\w./])({_WHOLE})(?:, {_WHOLE}){{0,9}},? {_either(*sorted(OR))} (?!\1\b){_WHOLE}(?![%/]|\.\d)",
    r"[(\[] ?-?[\d./]{1,20}(?:, ?-?[\d./]{1,20}){1,9} ?[)\]]",  # (3, 4)
    r"(?<=between )\d[\d.]{0,20} and \d{1,20}",
    rf"\A{_WHOLE}(?:, {_WHOLE}){{1,20}}\Z",
)
_MENTION = re.compile(f"{_SEVERAL}|{_BEFORE}{_TERM}{_AFTER}{{0,12}}")


def mentions(text: str) -> list[str]:
    """`text` has been through `plain_numbers`. A number that it denies, as in "not 5", is left out."""
    return [
        re.sub(CURRENCY, "", found[0])
        for found in _MENTION.finditer(text)
        if not text.endswith(("not ", "n't ", "nicht ", "不是"), 0, found.start())
    ]
