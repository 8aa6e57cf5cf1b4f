"""Tells whether a short answer says the gold words."""

import re
from functools import lru_cache
from itertools import pairwise

from console.graders.boxes import last_boxes
from console.graders.sentences import SENTENCE_CHARS, find_phrase
from console.graders.terms import named, occurrences, terms
from console.graders.wording import OR


def answering_phrase(reply: str) -> str | None:
    """What the reply boxes, or else the sentence that gives its answer."""
    if boxes := last_boxes(reply):
        return re.sub(r"\\text\w{0,2}\{(.*)\}", r"\1", boxes[-1].text[:SENTENCE_CHARS])
    return find_phrase(reply)


def says(phrase: str, gold: str, question: str, rivals: tuple[str, ...] = ()) -> bool:
    """Whether the gold words are in the phrase: not denied, in the question repeated, or part of a longer rival.

    `rivals` are the gold answers of the dataset's other questions.
    """
    said = _without_question(phrase, question)
    return any(name == gold for name, _ in named(spellings_of(rivals) | {tuple(terms(gold)): gold}, said))


def hedges(phrase: str, gold: str, question: str, rivals: tuple[str, ...]) -> bool:
    """Whether the phrase offers the gold answer as one of several, as in "Paris or Lyon"."""
    # After a comma, "or" gives another name for the same thing.
    said = _without_question(re.sub(r"[,(] ?or\b", ",", phrase), question) if " or " in phrase else []
    for places in occurrences(terms(gold), said):
        if "or" in (*said[max(places.start - 1, 0) : places.start], *said[places.stop : places.stop + 1]):
            return True
    return bool(rivals) and _lists_a_rival(phrase, gold, question, rivals)


def _lists_a_rival(phrase: str, gold: str, question: str, rivals: tuple[str, ...]) -> bool:
    said = _without_question(phrase.replace("/", " or "), question)
    for (first, before), (second, after) in pairwise(named(spellings_of((gold, *rivals)), said)):
        between, rival = "".join(said[before.stop : after.start]), second if first == gold else first
        if (first == gold) == (second == gold):
            continue
        # "Paris, France" is no list where the question asked about France.
        only_repeats = rival.casefold() in question.casefold() and gold.casefold() not in question.casefold()
        if between in OR or not (between or only_repeats):
            return True
    return False


@lru_cache(maxsize=8)
def spellings_of(names: tuple[str, ...]) -> dict[tuple[str, ...], str]:
    """Each name by its terms. A model may well write "play music" for PlayMusic."""
    spaced = {tuple(terms(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))): name for name in names}
    return spaced | {tuple(terms(name)): name for name in names}


def _without_question(phrase: str, question: str) -> list[str]:
    said = terms(phrase)
    if len(question) <= SENTENCE_CHARS and (repeated := occurrences(terms(question), said)):
        del said[repeated[0].start : repeated[0].stop]
    return said
