"""Finds phone numbers. The library's own search gives up on long texts, so it only checks our candidates."""

import re
from collections.abc import Iterator
from functools import partial

import phonenumbers
from phonenumbers import NumberParseException, PhoneMetadata, PhoneNumberMatcher, ValidationResult

from console.privacy.finding import Effort, Group, ascii_pattern, in_runs, is_fraction, reads_as_decimals
from console.privacy.reading import Reading, Span

_RUNS = ascii_pattern(r"\d(?:[\s()./-]{0,4}\d){6,}")
_SHORTEST, _LONGEST = 7, 17  # In digits, with a leading 00.
_CUE = re.compile(
    r"(?:phone|\btel\b|\btel[eé]f|mobil|\bcell\b|\bcall\b|\bfax|\bsms\b|whatsapp|电话|手机|電話|전화)[^\d\x00]*\Z",
    re.I,
)
_CUE_REACH = 32
_DATE = re.compile(r"\d\d?([./-])\d\d?\1(?:19|20)\d\d(?!\d)")
_CHECK_COST = 100
_NORTH_AMERICAN = re.compile(r"\d{3}(?:\) ?|-)\d{3}-\d{4}")


class _Region:
    def __init__(self, code: str) -> None:
        facts = PhoneMetadata.metadata_for_region(code)
        assert facts and facts.general_desc
        self.code, self._prefix = code, facts.national_prefix or ""
        lengths = facts.general_desc.possible_length
        self.lengths = {length + more for length in lengths for more in (0, len(self._prefix))}
        self.in_north_america = facts.country_code == 1
        # Countries that share a calling code also share the first one's ways of grouping.
        main = PhoneMetadata.metadata_for_region(
            phonenumbers.region_code_for_country_code(facts.country_code or 0)
        )
        assert main
        forms = "|".join(str(form.pattern).replace(")(", ") ?(") for form in main.number_format)
        self._grouping = re.compile(f"(?:{self._prefix} ?)?(?:{forms})")

    def writes(self, spaced: str) -> bool:
        """Whether the digits look like a phone number here, and not like any other number."""
        if spaced[0] == "0":
            return True
        if " " not in spaced:
            return len(spaced) > 10 and not self.in_north_america
        return bool(self._grouping.fullmatch(spaced))

    def has(self, digits: str) -> bool:
        return any(match.raw_string == digits for match in PhoneNumberMatcher(digits, self.code))


class Phones:
    def __init__(self, regions: tuple[str, ...]) -> None:
        self._regions = [_Region(code) for code in regions]

    def find(self, reading: Reading) -> Iterator[Span]:
        return in_runs(reading, _RUNS, partial(self._phones, reading.text))

    def _phones(self, text: str, groups: list[Group], effort: Effort) -> Iterator[Span]:
        taken = 0
        if span := _international(text, groups, effort):
            taken = span[1]
            yield span
        for first, group in enumerate(groups):
            # A number does not start or end in the middle of a code such as an ISBN.
            if group.gap in ("-", ".") and not (group.gap == "." and first == 1 and len(groups) > 3):
                continue
            if is_fraction(groups, first) and len(group.digits) > 4:
                continue
            for window in _windows(groups, first):
                if window[-1].end > taken and self._is_national(text, window, effort):
                    taken = window[-1].end
                    yield _with_bracket(text, group.start, taken)
                    break

    def _is_national(self, text: str, window: list[Group], effort: Effort) -> bool:
        spaced = " ".join([group.digits for group in window])
        digits, start = spaced.replace(" ", ""), window[0].start
        regions = [region for region in self._regions if len(digits) in region.lengths]
        if not regions or reads_as_decimals(window) or _DATE.match(text, start):
            return False
        # Little else is written so, and a mistyped number is still somebody's.
        if _NORTH_AMERICAN.fullmatch(text, start, window[-1].end) and any(
            one.in_north_america for one in regions
        ):
            return True
        cued = _CUE.search(text[max(start - _CUE_REACH, 0) : start])
        return any(
            not effort.affords(_CHECK_COST) or region.has(digits)
            for region in regions
            if cued or region.writes(spaced)
        )


def _windows(groups: list[Group], first: int) -> list[list[Group]]:
    """The stretches from `first` that are as long as a phone number, the longest first."""
    windows, count = [], 0
    for end in range(first + 1, len(groups) + 1):
        count += len(groups[end - 1].digits)
        if count > _LONGEST or (first and end - first > 6):
            break
        if count >= _SHORTEST and (end == len(groups) or groups[end].gap not in ("-", ".")):
            windows.append(groups[first:end])
    return windows[::-1]


def _international(text: str, groups: list[Group], effort: Effort) -> Span | None:
    start = groups[0].start
    plus = text[max(start - 2, 0) : start].removesuffix("(").endswith("+")
    if plus:
        start = text.rindex("+", 0, start)
    elif not groups[0].digits.startswith("00") or len(groups) < 3:
        return None
    is_sum = text[max(start - 1, 0) : start].isdigit()
    likely = None
    for last in reversed(range(min(len(groups), _LONGEST))):
        window = groups[: last + 1]
        digits = "".join(group.digits for group in window).removeprefix("00")
        # +49.2827291 is a latitude, and +1.4155552671 is how a domain's registry writes a phone number.
        if not _SHORTEST < len(digits) < _LONGEST or (
            len(digits) < 11 and (is_sum or reads_as_decimals(window))
        ):
            continue
        span = _with_bracket(text, start, window[-1].end)
        if not effort.affords(_CHECK_COST):
            return span
        try:
            number = phonenumbers.parse("+" + digits)
        except NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            return span
        # Ranges of numbers are opened all the time, so after a + the right length is enough.
        possible = phonenumbers.is_possible_number_with_reason(number) == ValidationResult.IS_POSSIBLE
        if possible and plus and not is_sum and len(digits) >= 11 and not reads_as_decimals(window):
            likely = span
    return likely


def _with_bracket(text: str, start: int, end: int) -> Span:
    opened = (
        start > 0 and text[start - 1] == "(" and text.count(")", start, end) > text.count("(", start, end)
    )
    return start - opened, end
