"""Rewrites the many ways of writing a number, in LaTeX and in other languages, as plain digits."""

import re
import unicodedata
from decimal import Decimal

from console.graders.wording import DECIMAL_COMMA_LANGUAGES, ENGLISH

_SIGNS = str.maketrans(
    {**dict.fromkeys("\u2212\u2013\u2010\u2011", "-"), "\u066b": ".", "\u066c": ",", "\u2044": "/", "°": " "}
    | dict.fromkeys("\u00a0\u2009\u202f", " ")
)
_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴-⁹]{1,9}")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_BEFORE_A_FRACTION = re.compile("(?<=[0-9])(?=[¼-¾⅐-⅞])")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")

_LATEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{,\}", ","),
        (r"\{(-?\d{1,20}) ?\\over ?(\d{1,20})\}", r"{\1/\2}"),
        (r"(?<=\d),\\! ?", ","),
        (r"\\[,;: ]|(?<=\d)~", " "),
        (r"\\!|\\left\b|\\right\b|\\displaystyle\b|\^\\circ|\^\{\\circ\}", ""),
        (r"\\([$%])", r"\1"),
        (r"\\(?:textbf|mathbf|text|mathrm|mbox)\{ ?(?=[-\d])([^{}]{0,80})\}", r"\1"),
        (r"\\(?:textbf|mathbf|text|mathrm|mbox)\{ ?([^{}]{0,80})\}", r" \1"),
    )
]
_ARGUMENT = r" ?(?:\{ ?(-?\d{1,20}) ?\}|(\d))"
_FRACTION = re.compile(rf"(-?)(?:(?<![\d.^])(\d{{1,9}}) ?)?\\[dtc]?frac{_ARGUMENT}{_ARGUMENT}")
_MIXED = re.compile(r"(?<![\d,./])(\d{1,9}) {1,2}(?:and )?(\d\d?)/([1-9]\d?)\b", re.ASCII)
_POWER_OF_TEN = re.compile(r"(?<=\d) ?(?:\\times|\\cdot|[×x*·]) ?10\^([{(])?([-+]?\d\d?)(?!\d)(?(1)[})])")
_NEGATIVE = re.compile(
    r"(?=[NnMmм负零マ])(?:\b[Nn]egative |(?:\A|(?<=is )|(?<=st )|(?<=es )|(?<=[:éè] ))"
    r"(?:[Mm]inus|moins|menos?|минус) "
    r"|负|零下|マイナス)(?=\d)"
)

_SPACED_GROUPS = re.compile(r"(?<![\d.,/])[1-9]\d{0,2}(?:[ '\u2019，]\d{3}){1,12}(?![\d/-])")
_INDIAN_GROUPS = re.compile(r"(?<![\d.,])[1-9]\d?(?:,\d\d){1,6},\d{3}(?!\d)")
_WITH_SEPARATORS = re.compile(r"(?<![\d.,])\d{1,40}(?:[.,]\d{1,40}){1,12}")

_SCALES = {
    **dict.fromkeys(("thousand", "tausend", "mil", "mille", "千", "천"), 10**3),
    **dict.fromkeys(("万", "萬", "만"), 10**4),
    **dict.fromkeys(("lakh", "lakhs"), 10**5),
    **dict.fromkeys(("million", "millions", "millionen", "millones", "milioni", "milhões", "百万"), 10**6),
    **dict.fromkeys(("crore", "千万"), 10**7),
    **dict.fromkeys(("亿", "億", "억"), 10**8),
    **dict.fromkeys(("billion", "milliards", "milliarden"), 10**9),
}
_THOUSANDS_OF_MONEY = re.compile(r"([$€£]\d{1,9}(?:\.\d{1,9})?)[kK]\b")
# 千克 is a kilogram, and 千米 a kilometre.
_SCALED = re.compile(
    rf"(?<![\d,.])(\d{{1,9}}(?:\.\d{{1,9}})?) ?({'|'.join(sorted(_SCALES, key=len, reverse=True))})"
    r"(?![a-z克米瓦卡])(\d{1,4}(?![\d千万]))?",
    re.IGNORECASE,
)


def writes_decimal_commas(reply: str, question: str) -> bool:
    """Whether the reply's language, or failing that the question's, reads 1,500 as a decimal."""
    for text in (reply, question):
        words = re.findall(r"\w+", text[:2000].lower())
        if lead := sum((word in DECIMAL_COMMA_LANGUAGES) - (word in ENGLISH) for word in words):
            return lead > 0
    return False


def plain_numbers(text: str, decimal_commas: bool = False) -> str:
    """Each number then has at most a sign, a decimal point, one slash or an exponent, as in -1200.5 or 7/2."""
    if not text.isascii():
        text = _plain_characters(text)
    if "\\" in text or "{,}" in text:
        for pattern, replacement in _LATEX:
            text = pattern.sub(replacement, text)
        text = _FRACTION.sub(_fraction, text)
    for grouped in (_SPACED_GROUPS, _INDIAN_GROUPS):
        text = grouped.sub(lambda found: re.sub(r"\D", "", found[0]), text)
    text = _WITH_SEPARATORS.sub(lambda found: _without_separators(found, decimal_commas), text)
    text = _THOUSANDS_OF_MONEY.sub(r"\1 thousand", text)
    text = _SCALED.sub(_scaled, _NEGATIVE.sub("-", text))
    text = _MIXED.sub(lambda found: f"{int(found[1]) * int(found[3]) + int(found[2])}/{found[3]}", text)
    return _POWER_OF_TEN.sub(r"e\2", re.sub(r"(?<=\d)\*\*(?=\d)", "^", text))


def _plain_characters(text: str) -> str:
    text = _SUPERSCRIPTS.sub(lambda found: f"^{{{unicodedata.normalize('NFKC', found[0])}}}", text)
    text = _VULGAR_FRACTION.sub(
        lambda found: unicodedata.normalize("NFKC", found[0]), _BEFORE_A_FRACTION.sub(" ", text)
    )
    return _OTHER_DIGIT.sub(lambda found: str(int(found[0])), text).translate(_SIGNS)


def _fraction(found: re.Match[str]) -> str:
    top, bottom = int(found[3] or found[4]), int(found[5] or found[6])
    # 3\frac{1}{2} is three and a half, but 3\frac{5}{2} can only be a product.
    if not bottom or (found[2] and not 0 < top < bottom):
        return found[0]
    negative = bool(found[1]) ^ (top < 0) ^ (bottom < 0)
    return f"{'-' if negative else ''}{int(found[2] or 0) * abs(bottom) + abs(top)}/{abs(bottom)}"


def _without_separators(found: re.Match[str], decimal_commas: bool) -> str:
    number = found[0]
    with_points = re.fullmatch(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", number)
    with_commas = re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?|\d+,\d+", number)
    # Only 1,500 and 1.500 can be read both ways.
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", number):
        with_commas = with_commas if decimal_commas else None
    # (2,5) is a pair.
    if with_commas and not re.fullmatch(
        r"[(\[]-?", found.string[max(found.start() - 2, 0) : found.start()].strip()
    ):
        return number.replace(".", "").replace(",", ".")
    return number.replace(",", "") if with_points else number


def _scaled(found: re.Match[str]) -> str:
    """1万2500 is 12,500."""
    value = Decimal(found[1]) * _SCALES.get(found[2].casefold(), 1) + int(found[3] or 0)
    return f"{value.normalize():f}"
