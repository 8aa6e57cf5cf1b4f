"""Finds the number that a reply gives as its answer."""

import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from console.graders.text import ANSWER_MARKER, SENTENCE_END

_DIGITS = r"(?:[0-9]{1,3}(?:,[0-9]{3}){1,12}(?![0-9])|[0-9]{1,40})"
_UNSIGNED = (
    rf"(?:{_DIGITS}(?:/[1-9][0-9]{{0,20}}|\.[0-9]{{1,40}})?|\.[0-9]{{1,40}})(?:[eE][-+]?[0-9]{{1,2}})?"
)
# A minus is a sign only where it cannot be a subtraction or a range.
_NUMBER = re.compile(rf"(?:(?<![\w)%])-[$€£]?|(?<![A-Za-z0-9.])){_UNSIGNED}(?![0-9])")
_MARKERS = re.compile(
    ANSWER_MARKER.pattern + r"|#{4}(?= *[-$]*[0-9][0-9,.]*(?:\s*\n|.*\Z))|\\boxed\{", re.IGNORECASE
)
# A model that repeats itself until it is cut off must not take the grader minutes.
_MOST_MARKERS, _SENTENCE_CHARS = 500, 2000
_ASIDE = re.compile(r", (?:which|since|because|representing|as) | because | \(")
_PREMISE = re.compile(r"\A.*, so |\A\s*(?:Since|Because) .*?, ")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALED = re.compile(
    rf"(?<![\d,.])(\d{{1,9}}(?:\.\d{{1,9}})?) ({'|'.join(_SCALES)})\b", re.IGNORECASE | re.ASCII
)
_MIXED = re.compile(r"(?<![\d,./])(\d{1,9}) (\d\d?)/([1-9]\d?)\b", re.ASCII)

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_WORDS = {word: n for n, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS |= {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_SPELLED = re.compile(
    rf"\b(?:({'|'.join(_TENS)})[- ](?=(?:{'|'.join(list(_WORDS)[1:10])})\b))?({'|'.join(_WORDS)})\b",
    re.IGNORECASE,
)


def parse_number(text: str) -> Fraction | None:
    """The value of text that is one number and nothing else, such as `$1,200.50`, `-3` or `1/2`."""
    bare = re.sub(r"[$€£%]", "", _plain(text)).strip().rstrip(".").strip()
    if not re.fullmatch(rf"[-+]?{_UNSIGNED}", bare):
        return None
    try:
        return Fraction(bare.replace(",", ""))
    except ValueError:
        return None


def find_number(reply: str, question: str, cut_off: bool) -> str | None:
    reply = _plain(reply)
    for marker in reversed(list(_MARKERS.finditer(reply))[-_MOST_MARKERS:]):
        rest = reply[marker.end() : marker.end() + _SENTENCE_CHARS].lstrip()
        end = SENTENCE_END.search(rest)
        # With nothing after it, a cut-off "12" may have been on its way to 120.
        if cut_off and not end and not re.search(r"[0-9][^0-9,./=+*-]{2,}\Z", rest):
            continue
        if numbers := _numbers((rest[: end.start()] if end else rest).rpartition("=")[2]):
            return numbers[0]
    if not cut_off:
        return _conclusion(reply, question)
    opening, newline, _ = reply.partition("\n")
    bare = newline and parse_number(opening) is not None and not opening.rstrip().endswith(".")
    return _numbers(opening)[0] if bare else None


def _conclusion(reply: str, question: str) -> str | None:
    """Of the last sentence that has a number."""
    given = {parse_number(number) for number in _numbers(question) + _spelled(question)}
    _, equals, after = reply.rpartition("=")
    worked_out = [parse_number(number) for number in _numbers(after)[:1] if equals]
    for read in (_numbers, _spelled):
        for sentence in reversed(SENTENCE_END.split(reply)):
            _, equals, result = sentence.rpartition("=")
            if numbers := read(result):
                return numbers[0] if equals or len(numbers) == 1 else _one_of(result, read, given, worked_out)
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
        if new := [number for number in read(part) if parse_number(number) not in given]:
            return next((number for number in new if parse_number(number) in worked_out), new[-1])
    # The answer can equal a number of the question.
    if again := [number for number in read(main) if parse_number(number) in worked_out]:
        return again[0]
    # "4 times 1 is 4" gives an answer, and "to find 2 + 3, we add them" does not.
    stated = re.search(r"\b(?:is|are|equals)\b(?!.*\b(?:is|are|equals)\b)(.*)", sentence)
    return next(iter(read(stated[1])), None) if stated else None


def _plain(text: str) -> str:
    text = _SCALED.sub(lambda found: f"{(Decimal(found[1]) * _SCALES[found[2].lower()]).normalize():f}", text)
    text = _MIXED.sub(lambda found: f"{int(found[1]) * int(found[3]) + int(found[2])}/{found[3]}", text)
    text = re.sub(r"\\d?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    return text.replace("\u2212", "-").replace("{,}", ",").replace("\\$", "$").replace("\\%", "%")


def _numbers(text: str) -> list[str]:
    return [re.sub("[$€£,]", "", number) for number in _NUMBER.findall(text)]


def _spelled(text: str) -> list[str]:
    if re.search(r"\b(?:hundred|thousand|million|billion)\b", text, re.IGNORECASE):
        return []
    found = _SPELLED.findall(text.encode("ascii", "replace").decode())
    return [str(_WORDS.get(tens.lower(), 0) + _WORDS[word.lower()]) for tens, word in found]
