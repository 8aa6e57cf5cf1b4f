"""What `--require` asks of a run, and whether a run meets it."""

import math
import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from console.analysis.figures import Figures
from console.errors import SettingError
from console.text import nearest, one_line

REQUIRE = "require"
"""The field that a refused requirement is reported under."""
EXAMPLE = "accuracy>=0.8"
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
# The last comparison counts, because a subject's name may hold one too.
_REQUIREMENT = re.compile(rf"(.*[^<>=!\s])\s*({'|'.join(_COMPARISONS)})([^<>=!]+)")
_TRUTHS = {"true": True, "false": False}
_NAMED_BY_THE_DATASET = ("subjects", "labels")
_SHARE = re.compile(r"(accuracy|acceptance|_ratio|_share|precision|recall)(_ci\.\d)?$")


@dataclass(frozen=True)
class Requirement:
    figure: str
    operator: str
    bound: float | bool

    def __str__(self) -> str:
        return f"{self.figure}{self.operator}{str(self.bound).lower().removesuffix('.0')}"

    def met_by(self, value: float | bool | None) -> bool:
        return value is not None and _COMPARISONS[self.operator](value, self.bound)

    @property
    def caution(self) -> str | None:
        """A bound that was meant in percent makes a gate that is always open, or always shut."""
        if not (_SHARE.search(self.figure) and self.bound > 1):
            return None
        fix = f"For {self.bound:g}%, write {self.bound / 100:g}."
        return f"{self.figure} is a share from 0 to 1, so {self} tests nothing. {fix}"

    def check_figure(self, figures: Figures, advice: str = "") -> None:
        """Raises unless the figure exists, and is of its bound's kind."""
        kind = figures.kind(self.figure)
        if kind is None:
            if re.search("[<>=]", self.figure):
                advice += " To have several requirements, give each its own --require."
            # The name of a group, such as `edge.ttft_s`, is best answered with a figure inside it.
            inside = (name for name in figures.names if name.startswith(f"{self.figure}."))
            meant = next(inside, None) or nearest(self.figure[:200], figures.names, cutoff=0)
            raise _refusal(f"a run has no figure {one_line(self.figure)}. The nearest is {meant}.{advice}")
        if kind is bool and not (isinstance(self.bound, bool) and self.operator in ("==", "!=")):
            raise _refusal(f"{self.figure} is true or false, so write it as {self.figure}==false.")
        if kind is not bool and isinstance(self.bound, bool):
            raise _refusal(f"{self.figure} is a number, so its bound should be one.")


@dataclass(frozen=True)
class Check:
    """One requirement, of one run. The field names are those of the JSON output."""

    run: int
    figure: str
    operator: str
    bound: float | bool
    value: float | bool | None
    met: bool
    """Never of an unknown value, or of a run that did not finish."""

    @property
    def requirement(self) -> Requirement:
        return Requirement(self.figure, self.operator, self.bound)


def read_requirements(texts: Iterable[str]) -> tuple[Requirement, ...]:
    """It checks all that can be checked without the dataset, which may take long to load."""
    requirements = tuple(dict.fromkeys(map(_parse, texts)))
    for one in requirements:
        if one.figure.partition(".")[0] not in _NAMED_BY_THE_DATASET:
            one.check_figure(Figures(dict.fromkeys(_NAMED_BY_THE_DATASET, ("NAME",))))
    return requirements


def _parse(text: str) -> Requirement:
    shown = one_line(text) or "an empty requirement"
    if not re.search("[<>=]", text):
        raise _refusal(
            f"{shown} has no comparison. Write it as '{EXAMPLE}'. In a shell it needs those quotes, "
            "or else > and < redirect to a file."
        )
    if not (found := _REQUIREMENT.fullmatch(text.strip())):
        raise _refusal(
            f"{shown} should be a figure, one of {' '.join(_COMPARISONS)}, and a bound: {EXAMPLE}."
        )
    figure, comparison, bound = found[1], found[2], found[3].strip().lower()
    if bound in _TRUTHS:
        return Requirement(figure, comparison, _TRUTHS[bound])
    with suppress(ValueError):
        if math.isfinite(float(bound)):
            return Requirement(figure, comparison, float(bound))
    raise _refusal(
        f"the bound of {shown} should be a plain number. Shares are 0 to 1, and times are seconds."
    )


def _refusal(reason: str) -> SettingError:
    return SettingError(REQUIRE, reason)
