"""Finds the one label of a closed set that a reply names. A reply that names several has not chosen."""

import re
from functools import lru_cache

from console.graders.sentences import SENTENCE_CHARS, first_sentence
from console.graders.terms import DENIED, named, terms
from console.graders.text import spellings_of
from console.graders.wording import AND, ANSWER_MARKER, DOUBT, NO, OR, SENTENCE_END, YES

Spellings = dict[tuple[str, ...], str]

_TRUTH = {**dict.fromkeys(YES, "yes"), **dict.fromkeys(NO, "no")}
# Unlike "no" or "si", these mean the same in the middle of a sentence.
_TRUTH_IN_PASSING = {
    **dict.fromkeys(("yes", "true", "is correct", "wahr", "vrai", "verdadero", "not false"), "yes"),
    **dict.fromkeys(
        ("false", "incorrect", "untrue", "not true", "not correct", "falsch", "faux", "falso"), "no"
    ),
}
_MARKERS = re.compile(
    ANSWER_MARKER.pattern
    + r"|\\boxed\{(?:\\text\{)?|\b(?:label|sentiment|category|intent|class|classification"
    r"|verdict|topic|emotion)(?:[ *]{0,4}:|(?: of (?:the|this) \w{1,20})? is\b)"
    r"|\b(?:classif|categori[sz]|label)\w{0,3} (?:it|this)(?: \w{1,20})? as\b",
    re.IGNORECASE,
)
# "No it is not" opens with a clause of its own, and "No idea" does not.
_CLAUSE_END = re.compile(
    r"[,;:(}，、；،\u2013\u2014]| - | (?=because\b)"
    r"|(?:(?<=\A[Nn]o)|(?<=\A[Yy]es)) (?=(?:it|they|he|she|there|the|this|that|you|we|I)\b)"
)
_LEAD_IN = re.compile(r"\A(?:.*, |\W{0,4})(?:so|thus|hence|therefore|overall)\b", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^\d\d?[.)] (?=\S)", re.MULTILINE)
_SCORED = re.compile(r"(?:\A|(?<=[\n,;{]))([^\n,;:{]{1,80}): ?\d")
_JOINING = frozenset(term for word in OR | AND for term in terms(word))


def label_of(gold: str, labels: tuple[str, ...]) -> str:
    """The set's own spelling of a gold answer, so that "No", "no" and "false" are counted as one."""
    return _spellings(labels)[0].get(tuple(terms(gold)), gold)


def find_label(reply: str, labels: tuple[str, ...], cut_off: bool) -> str | None:
    if reply in ("0", "1") and reply not in labels:
        reply = "yes" if reply == "1" else "no"
    reply = _LIST_NUMBER.sub("", reply)
    found: set[str] = set()
    if markers := list(_MARKERS.finditer(reply)):
        stated = first_sentence(reply[markers[-1].end() :])
        found = _labels_in(stated, labels, cut_off and reply.endswith(stated))
    found = found or _labels_in(reply, labels, cut_off)
    return found.pop() if len(found) == 1 else None


def _labels_in(text: str, labels: tuple[str, ...], cut_off: bool) -> set[str]:
    """Those that are named in the surest way that any is: alone, at the end of a clause, or in passing."""
    alone, in_passing = _spellings(labels)
    sentences = [one[:SENTENCE_CHARS].strip() for one in SENTENCE_END.split(text) if one.strip(" *")]
    found = _opening(sentences[0], alone) if sentences else set()
    for sentence in sentences:
        found |= _alone(terms(_LEAD_IN.sub("", sentence)), alone)
    if found:
        # As in "positive: 10%, negative: 90%".
        return found.union(*(_alone(terms(name), alone) for name in _SCORED.findall(text)))
    clauses = [terms(DOUBT.split(clause)[0]) for one in sentences for clause in _CLAUSE_END.split(one)]
    if cut_off:
        return (
            set() if len(sentences) < 2 else _labels_in(sentences[0], labels, False) & _ending(clauses, alone)
        )
    return _ending(clauses, alone) or {name for said in clauses for name, _ in named(in_passing, said)}


def _ending(clauses: list[list[str]], spellings: Spellings) -> set[str]:
    """The labels that end a clause, as in "it is positive" or "it is positive or neutral"."""
    found = set()
    for said in clauses:
        end = len(said)
        for name, places in reversed(named(spellings, said)):
            if not all(term.lstrip(DENIED) in _JOINING for term in said[places.stop : end]):
                break
            found.add(name)
            end = places.start
    return found


def _opening(sentence: str, spellings: Spellings) -> set[str]:
    """The labels of the first clause, and of those after it for as long as they go on listing labels."""
    found: set[str] = set()
    for clause in filter(str.strip, _CLAUSE_END.split(sentence)):
        if not (listed := _alone(terms(clause), spellings)):
            break
        found |= listed
    return found


def _alone(said: list[str], spellings: Spellings) -> set[str]:
    """The labels that are said, if nothing else is said but "or" and "and"."""
    if whole := spellings.get(tuple(said)):
        return {whole}
    said = [term.lstrip(DENIED) if term.lstrip(DENIED) in _JOINING else term for term in said]
    found = named(spellings, said)
    taken = {place for _, places in found for place in places}
    only_labels = all(place in taken or term in _JOINING for place, term in enumerate(said))
    return {name for name, _ in found} if only_labels else set()


@lru_cache(maxsize=8)
def _spellings(labels: tuple[str, ...]) -> tuple[Spellings, Spellings]:
    """How each label may be written: where it stands alone, and in the middle of a sentence."""
    own = spellings_of(labels)
    truths = {_TRUTH[label.casefold()]: label for label in reversed(labels) if label.casefold() in _TRUTH}
    if len(truths) < 2 or sum(label.casefold() in _TRUTH for label in labels) < len(labels) - 1:
        return own, own
    # The set is yes and no in some wording, with at most one more label, such as "maybe".
    others = {spelling: label for spelling, label in own.items() if label.casefold() not in _TRUTH}
    alone = {tuple(terms(word)): truths[truth] for word, truth in _TRUTH.items()}
    in_passing = {tuple(terms(word)): truths[truth] for word, truth in _TRUTH_IN_PASSING.items()}
    long_enough = {
        spelling: truths[_TRUTH[label.casefold()]]
        for spelling, label in own.items()
        if spelling not in others and len(label) > 3
    }
    return alone | others, in_passing | long_enough | others
