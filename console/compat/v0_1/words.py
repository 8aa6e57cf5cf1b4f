"""The text grader's plain words. It now compares terms, which also say whether a word is denied."""

from console.graders.terms import DENIED, occurrences, terms, unaccented


def words(text: str) -> list[str]:
    return [unaccented(term.removeprefix(DENIED)) for term in terms(text)]


def places(phrase: list[str], within: list[str]) -> list[int]:
    starts = (found.start for found in occurrences(phrase, within))
    return [start for start in starts if not start or within[start - 1] not in ("not", "never", "nor")]
