"""Splits text into the terms that are compared, in any script, and finds one run of terms in another."""

import unicodedata
from functools import lru_cache

import regex

from console.graders.wording import (
    KOREAN_ENDINGS,
    NEGATING_CHARACTERS,
    NEGATION_AFTER,
    NEGATION_PASSES_OVER,
    NEGATIONS,
)

DENIED = "¬"
"""It leads a term that the text denies, so that "not toxic" does not hold the term "toxic"."""

# These scripts put no spaces between words, so each of their characters counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_TOKEN = regex.compile(
    rf"(?V1)(?P<denies_last>{NEGATION_AFTER})"
    rf"|(?P<word>[{_UNSPACED}]\p{{M}}*|\b[a-z]-(?![\w-])"
    rf"|(?:(?<![0-9a-z-])-(?=\d))?[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+(?:\.\d+)?[+#]*)"
    r"|[,.;:!?\n()。、\u2013\u2014]|\s-\s"
)
_CONTRACTED = regex.compile(r"n['\u2019]t\b|\bnon(?=\p{L}{3})", regex.IGNORECASE)
# In Portuguese, "no Brasil" means "in Brazil".
_PREPOSITION = regex.compile(r"\bno (?=\p{Lu})")
# Writers add or leave out these at will: Arabic and Hebrew vowels, Russian stress, and invisible joiners.
_OPTIONAL = regex.compile(r"(?V1)[\u064b-\u0652\u0640\p{Cf}[\u0591-\u05c7&&\p{M}]]|(?<=\p{Cyrillic})\u0301")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{M}+|(?<=\u0435)\u0308")
# An A is a name, and no article, where it ends a clause ("vitamin a.") or is a capital in mid-sentence.
_ARTICLE = regex.compile(r"\b(?:(?i:the|an)\b|(?:a|(?<!\w )A)(?= +\W?\w)|A(?= +\p{Lu}))")
# Arabic and Persian have several ways to type these letters.
_SAME_LETTERS = str.maketrans("أإآیىک\u2212", "اااييك-")


def terms(text: str) -> list[str]:
    """Lower-case words without punctuation or articles. C++, B- and -5 keep their signs."""
    text = _PREPOSITION.sub("", _CONTRACTED.sub(" not ", unicodedata.normalize("NFKC", text)))
    bare = _OPTIONAL.sub("", _ARTICLE.sub("", text).casefold()).translate(_SAME_LETTERS)
    found: list[str] = []
    denying = False
    for token in _TOKEN.finditer(bare):
        word = token["word"]
        if token["denies_last"]:
            found[-1:] = [*(DENIED + last for last in found[-1:]), token[0]]
        elif word in NEGATIONS:
            found.append("not")
        elif word:
            found.append(DENIED + word if denying else word)
        denying = (
            word in NEGATIONS or word in NEGATING_CHARACTERS or (denying and word in NEGATION_PASSES_OVER)
        )
    return found or text.casefold().strip(" .*\n").split() or text.split()


@lru_cache(maxsize=4096)
def unaccented(term: str) -> str:
    """Only Latin and Greek lose their marks. In other scripts, a mark makes another word."""
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", term)))


def _same(wanted: str, said: str) -> bool:
    """Accents may be left out, but another accent makes another word. Korean joins its particles to the noun."""
    if wanted == said or (wanted.isascii() and said.isascii()):
        return wanted == said
    if said.startswith(wanted) and said[len(wanted) :] in KOREAN_ENDINGS:
        return True
    return unaccented(wanted) == said or wanted == unaccented(said)


def occurrences(wanted: list[str], said: list[str]) -> list[range]:
    """The places in `said` that each occurrence of `wanted` takes up."""
    return [
        range(start, start + len(wanted))
        for start in range(len(said) - len(wanted) + 1)
        if wanted
        and _same(wanted[0], said[start])
        and all(_same(term, said[place]) for place, term in enumerate(wanted, start))
    ]


def named(spellings: dict[tuple[str, ...], str], said: list[str]) -> list[tuple[str, range]]:
    """Each name that is said, with its places, in order. "Very positive" does not also name "positive"."""
    letters = "".join(map(unaccented, said))
    found = [
        (name, places)
        for spelling, name in spellings.items()
        if spelling and unaccented(spelling[0]) in letters
        for places in occurrences(list(spelling), said)
    ]
    longest: list[tuple[str, range]] = []
    for name, places in sorted(found, key=lambda one: (one[1].start, -len(one[1]))):
        if not longest or places.stop > longest[-1][1].stop:
            longest.append((name, places))
    return longest
