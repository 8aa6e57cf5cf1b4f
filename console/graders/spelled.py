"""Reads numbers that are written out in English words or in Chinese numerals."""

import re

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS |= {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_SPELLED = re.compile(
    rf"\b(?:({'|'.join(_TENS)})[- ](?=(?:{'|'.join(list(_WORDS)[1:10])})\b))?({'|'.join(_WORDS)})\b",
    re.IGNORECASE,
)

_DIGITS = {digit: n for n, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
_PLACES = {"十": 10, "百": 100, "千": 1000}
# Decimals, fractions and numbers from ten thousand up are not read, and 一共 means "in all".
_NUMERAL = re.compile(f"[{''.join(_DIGITS | _PLACES)}]{{1,8}}+(?![万亿点分共])")


def english_numbers(text: str) -> list[str]:
    """Those below a hundred. A text that spells a larger one gives none, so that a part is not taken for it."""
    if re.search(r"\b(?:hundred|thousand|million|billion)\b", text, re.IGNORECASE):
        return []
    found = _SPELLED.findall(text.encode("ascii", "replace").decode())
    return [str(_WORDS.get(tens.lower(), 0) + _WORDS[word.lower()]) for tens, word in found]


def opening_numeral(text: str) -> str | None:
    """Only at the start of a stated answer, because these characters are also parts of ordinary words."""
    if not (numeral := _NUMERAL.match(text)):
        return None
    total = digit = 0
    for character in numeral[0]:
        if character in _PLACES:
            total, digit = total + (digit or 1) * _PLACES[character], 0
        else:
            digit = _DIGITS[character]
    return str(total + digit)
