"""Compares two formulas with math-verify. Importing it takes a second or more, so it is imported on first use."""

import logging
import re
from functools import lru_cache
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify

from console.graders.formula import as_latex

# It warns that its own time limits are off. They need the main thread, and count the time on the clock, so a busy
# machine would change a grade. The grading process has a limit of its own.
logging.getLogger("math_verify").setLevel(logging.ERROR)

# math-verify takes a last letter for a unit and drops it, so that 4t would equal 4. Braces protect it.
_LAST_VARIABLE = re.compile(r"(?<![\\a-zA-Z])(?![ie]\Z)[a-z]{1,2}\Z")
_BASE = re.compile(r"\d_\{?(\d+)\}?\Z")


def same_formula(gold: str, prediction: str) -> bool:
    gold, prediction = as_latex(gold), as_latex(prediction)
    if _tight(gold) == _tight(prediction):
        return True  # It cannot read everything, such as O(n^2).
    # math-verify drops a number's base, so that 101_2 would equal 101_3.
    if len({found[1] for found in map(_BASE.search, (gold, prediction)) if found}) > 1:
        return False
    if _LAST_VARIABLE.search(gold):
        gold, prediction = (_LAST_VARIABLE.sub(r"{\g<0>}", one) for one in (gold, prediction))
    return bool(
        verify(_parsed(gold), _parsed(prediction), timeout_seconds=None, allow_set_relation_comp=True)
    )


@lru_cache(maxsize=256)
def _parsed(latex: str) -> list[Any]:
    r"""Without the dollar signs it would read 2\sqrt{2} as 2."""
    return list(parse(f"${latex}$", [LatexExtractionConfig()], parsing_timeout=None))


def _tight(latex: str) -> str:
    return re.sub(r"\{(\w)\}", r"\1", latex.replace(" ", ""))
