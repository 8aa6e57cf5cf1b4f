"""Finds a short answer in a reply, and tells whether it says the gold words."""

import re
import unicodedata

# Not "the answer is not 20", nor "to find the answer: ...". A heading counts.
ANSWER_MARKER = re.compile(
    r"(?<!find the )(?<!get the )\banswer"
    r"(?:\s+(?:is|would be|should be)\b(?! not\b)[\s*]*:?|[ *]*[:=]"
    r"|(?<![a-z] answer)[ *]*\n|(?<=final answer)[ *]*\n)",
    re.IGNORECASE,
)
SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b(?:Mt|St|Dr|Mr))[.!?](?=\s|\Z)|\n")

_ARTICLES = frozenset({"a", "an", "the"})
_NEGATIONS = frozenset({"not", "never", "isn", "nor"})


def words(text: str) -> list[str]:
    """Lower-case words without accents, punctuation or articles. C++ and C# keep their signs."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    # Chinese and Japanese put no spaces between words, so each of their characters counts as one.
    found = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+(?:\.\d+)?[+#]*", plain) or plain.split()
    return [word for word in found if word not in _ARTICLES] or found


def places(phrase: list[str], within: list[str]) -> list[int]:
    """Where `phrase` stands in `within` and is not negated."""
    return [
        start
        for start in range(len(within) - len(phrase) + 1)
        if phrase
        and within[start : start + len(phrase)] == phrase
        and not (start and within[start - 1] in _NEGATIONS)
        and within[max(start - 2, 0) : start] != ["isn", "t"]
    ]


def first_sentence(text: str) -> str:
    text = text.lstrip()
    end = SENTENCE_END.search(text)
    sentence = text[: end.start()] if end else text
    if end and (sentence.endswith(":") or re.fullmatch(r"Sure|Certainly|Of course|\d\d?", sentence)):
        following = text[end.end() :].lstrip()
        end = SENTENCE_END.search(following)
        return (following[: end.start()] if end else following) or sentence
    return sentence


def find_phrase(reply: str) -> str | None:
    """The sentence that gives the answer: after the last "answer is", or else the first."""
    markers = list(ANSWER_MARKER.finditer(reply))
    return first_sentence(reply[markers[-1].end() :] if markers else reply).strip() or None


def says(phrase: str, gold: str, question: str) -> bool:
    """Whether the gold words are in the phrase, and not merely as part of the question repeated."""
    wanted, said, asked = words(gold), words(phrase), words(question)
    if places(asked, said):
        start = places(asked, said)[0]
        said = said[:start] + said[start + len(asked) :]
    return bool(places(wanted, said))
