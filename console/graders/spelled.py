"""Reads numbers that are written out in English words or in Chinese numerals."""

import re

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS |= {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_PARTS = {
    "half": 2,
    "halve": 2,
    "third": 3,
    "quarter": 4,
    "fourth": 4,
    "fifth": 5,
    "sixth": 6,
    "eighth": 8,
    "tenth": 10,
}
_SPELLED = re.compile(
    rf"\b(?:({'|'.join(_TENS)})[- ](?=(?:{'|'.join(list(_WORDS)[1:10])})\b))?({'|'.join(_WORDS)})\b"
    rf"(?:( and a half)|[- ]({'|'.join(_PARTS)})s?\b)?"
)

_DIGITS = {digit: n for n, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
_PLACES = {"十": 10, "百": 100, "千": 1000}
# Decimals and numbers from ten thousand up are not read, and 一共 means "in all".
_NUMERAL = re.compile(f"[{''.join(_DIGITS | _PLACES)}]{{1,8}}+(?![万亿点共])")


def english_numbers(text: str) -> list[str]:
    """Those below a hundred. A text that spells a larger one gives none, so that a part is not taken for it."""
    if re.search(r"\b(?:hundred|thousand|million|billion)\b", text, re.IGNORECASE):
        return []
    numbers, ascii_text = [], re.sub("one of|no one", "", text.encode("ascii", "replace").decode().lower())
    for tens, word, and_a_half, part in _SPELLED.findall(ascii_text):
        whole = _WORDS.get(tens, 0) + _WORDS[word]
        numbers.append(f"{whole}.5" if and_a_half else f"{whole}/{_PARTS[part]}" if part else str(whole))
    return numbers


def opening_numeral(text: str) -> str | None:
    """Only at the start of a stated answer, because these characters are also parts of ordinary words."""
    if not (numeral := _NUMERAL.match(text)):
        return None
    if text.startswith("分之", numeral.end()) and (top := opening_numeral(text[numeral.end() + 2 :][:8])):
        return f"{top}/{opening_numeral(numeral[0])}"
    total = digit = 0
    for character in numeral[0]:
        if character in _PLACES:
            total, digit = total + (digit or 1) * _PLACES[character], 0
        else:
            digit = _DIGITS[character]
    return str(total + digit)
