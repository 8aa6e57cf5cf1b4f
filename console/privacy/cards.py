"""Finds the numbers of payment cards. One number in ten passes Luhn's check, so more is asked of them."""

import re
from collections.abc import Iterator

from stdnum import luhn

from console.privacy.finding import Effort, Group, ascii_pattern, in_runs, is_fraction, reads_as_decimals
from console.privacy.reading import Reading, Span

_RUNS = ascii_pattern(r"\d(?:[\s._/-]{0,8}\d){12,}")
_ISSUERS = {
    "Visa": ("4", (13, 16, 19)),
    "Mastercard": ("5[1-5]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720", (16,)),
    "American Express": ("3[47]", (15,)),
    "Diners Club": ("30[0-5]|3095|3[689]", (14, 16)),
    "JCB": ("352[89]|35[3-8]", (16, 19)),
    "Discover, RuPay and Troy": ("60|64[4-9]|65|508|8[12]|9792", (16,)),
    "UnionPay": ("62", (16, 17, 18, 19)),
    "Maestro, Elo and Verve": ("50|5[6-8]|63|67", (16, 18, 19)),
    "Mir": ("220[0-4]", (16, 19)),
}
_PREFIXES = {
    length: re.compile("|".join(prefix for prefix, lengths in _ISSUERS.values() if length in lengths))
    for length in range(13, 20)
}
_SHORTEST, _LONGEST = min(_PREFIXES), max(_PREFIXES)
_EXPIRY_OR_CODE = re.compile(r"(?:0[1-9]|1[0-2])(?:\d\d|\d{4,8})?|\d{3}")
_CHECK_COST = 15


def find_cards(reading: Reading) -> Iterator[Span]:
    return in_runs(reading, _RUNS, _cards)


def _is_card(digits: str, effort: Effort) -> bool:
    if len(digits) not in _PREFIXES or not _PREFIXES[len(digits)].match(digits):
        return False
    return not effort.affords(_CHECK_COST) or luhn.is_valid(digits)


def _cards(groups: list[Group], effort: Effort) -> Iterator[Span]:
    """Cards may overlap. One that passes by luck must not hide the real one."""
    groups = _parted(groups)
    for first, group in enumerate(groups):
        if len(group.digits) >= _SHORTEST and is_fraction(groups, first):
            continue
        yield from _unbroken(group, effort)
        if len(group.digits) < 4 and first and len(groups[first - 1].digits) == len(group.digits):
            continue
        digits = ""
        for last in range(first, len(groups)):
            digits += groups[last].digits
            if len(digits) > _LONGEST:
                break
            if len(digits) >= _SHORTEST and _typed_as_one(groups, first, last) and _is_card(digits, effort):
                yield group.start, groups[last].end


def _parted(groups: list[Group]) -> list[Group]:
    """Parts the last four digits of a card from what was typed right after them."""
    parted: list[Group] = []
    for group in groups:
        if len(group.digits) > 4 and [len(one.digits) for one in parted[-3:]] == [4, 4, 4]:
            cut = group.start + 4
            parted.append(Group(group.digits[:4], group.start, cut, group.gap))
            parted.append(Group(group.digits[4:], cut, group.end, ""))
        else:
            parted.append(group)
    return parted


def _typed_as_one(groups: list[Group], first: int, last: int) -> bool:
    """Otherwise some stretch of every long list of small numbers would be a card."""
    window = groups[first : last + 1]
    if reads_as_decimals(window):
        return False
    if len(window) <= 5 and len(window[0].digits) >= 4:
        return True
    if len({group.gap for group in window[1:] if group.gap and "\n" not in group.gap}) > 1:
        return False
    if len(window) == len(groups):
        return True
    beside = groups[max(first - 1, 0) : first] + groups[last + 1 : last + 2]
    sizes = {len(group.digits) for group in window}
    return len(sizes) == 1 and not any(len(group.digits) in sizes for group in beside)


def _unbroken(group: Group, effort: Effort) -> list[Span]:
    """Cards with nothing between them, or before an expiry date or a code. They must explain every digit."""
    spans: list[Span] = []
    digits, at = group.digits, 0
    if len(digits) <= 16:
        return []
    while at < len(digits):
        length = next((n for n in (16, 15, 14) if _is_card(digits[at : at + n], effort)), None)
        if length is None:
            return spans if _EXPIRY_OR_CODE.fullmatch(digits, at) else []
        spans.append((group.start + at, min(group.start + at + length, group.end)))
        at += length
    return spans
