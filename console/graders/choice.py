"""Finds the option that a reply picks."""

import re

from console.graders.text import ANSWER_MARKER, SENTENCE_END, find_phrase, places, words
from console.records import OPTION_LETTERS

_DECORATION = r"(?:[\s*_$`\"'(\[{]|\\(?:boxed|text|textbf|mathrm)\{|\\\(|(?i:option|choice|letter)\b){0,20}"
_LETTER = re.compile(_DECORATION + r"([A-Ja-j])(?![^\W_]|['\u2019-]\w|\.\w|[+#])")
_MARKERS = re.compile(
    ANSWER_MARKER.pattern + r"|\\boxed\{|\b(?:correct|best|right) (?:option|choice) is:?|\bit should be",
    re.IGNORECASE,
)
_OPTION_LIST = re.compile(r"^[ \t(]*A[.)].*\n+[ \t(]*B[.)].*(?:\n+[ \t(]*[C-J][.)].*)*", re.MULTILINE)
_SECOND_LETTER = re.compile(r"[)*]*\s*(?:,|/|or|and)\s*[(*]*[A-J]\b(?!\s+[a-z])")
_RULED_OUT = re.compile(r"[)*]* (?:is|seems) (?:incorrect|wrong|false|not)\b")
_RULED_IN = re.compile(r"\b([A-J])[)*]* is (?:the )?(?:correct|right)\b")
_NEXT_WORD = re.compile(r" +([^\W_]+)")
_CLOSING = re.compile(r"[.!?\n]\s*(?:So|Thus|Hence|Therefore)\b((?:[^.!?\n]|\.\d)+)[.!]?\Z")
_SHORT_REPLY_SENTENCES = 3
_AFTER_A_LETTER = frozenset({"is", "because", "since", "as", "and", "which", "but"})


def find_choice(reply: str, choices: tuple[str, ...], cut_off: bool) -> str | None:
    letters = OPTION_LETTERS[: len(choices)] if choices else OPTION_LETTERS
    # A list of options after an answer is an invented next question; before one, the question repeated.
    listing = _OPTION_LIST.search(reply)
    if listing and (early := _stated(reply[: listing.start()], letters)):
        return early
    reply = _OPTION_LIST.sub(_verdict_at_its_end, reply)
    if stated := _stated(reply, letters):
        return stated
    if len(endorsed := set(_RULED_IN.findall(reply)) & set(letters)) == 1:
        return str(endorsed.pop())
    return _named(reply, choices, cut_off)


def _verdict_at_its_end(listing: re.Match[str]) -> str:
    """A reply that weighs each option may give its answer on the last one's line."""
    last_line = listing[0].rpartition("\n")[2]
    marker = _MARKERS.search(last_line)
    return last_line[marker.start() :] if marker else ""


def _is_long(reply: str) -> bool:
    return sum(bool(sentence.strip()) for sentence in SENTENCE_END.split(reply)) > _SHORT_REPLY_SENTENCES


def _stated(reply: str, letters: str) -> str | None:
    """The letter after the last "answer is", or else the one that the reply opens with."""
    for start in [*reversed([marker.end() for marker in _MARKERS.finditer(reply)]), 0]:
        match = _LETTER.match(reply, start)
        if not match or match[1].upper() not in letters:
            continue
        if _RULED_OUT.match(reply, match.end()):
            continue
        if _SECOND_LETTER.match(reply, match.end()):
            return None
        if start == 0 and match[1].islower() and _is_long(reply):
            continue  # "(a) The voltage is..." begins the first part of some working.
        following = _NEXT_WORD.match(reply, match.end())
        could_be_a_word = match[1] in "AI" or match[1].islower()
        if not (could_be_a_word and following) or (match[1].isupper() and following[1] in _AFTER_A_LETTER):
            return match[1].upper()
    return None


def _named(reply: str, choices: tuple[str, ...], cut_off: bool) -> str | None:
    """The one option whose text, or labelled letter, is in the answering sentence."""
    phrase, in_passing = find_phrase(reply), _is_long(reply) and not ANSWER_MARKER.search(reply)
    if not cut_off and not ANSWER_MARKER.search(reply) and (closing := _CLOSING.search(reply)):
        phrase, in_passing = closing[1], False
    if phrase is None:
        return None
    exact = [i for i, choice in enumerate(choices) if choice.rstrip(".").casefold() == phrase.casefold()]
    if len(exact) == 1:
        return OPTION_LETTERS[exact[0]]
    if cut_off and reply.rstrip().endswith(phrase):
        return None
    labelled = set(re.findall(r"(?:\bis:?|\b[Oo]ption) [(*]*([A-J])(?:[)*]|\.|\Z)", phrase))
    if _RULED_OUT.search(phrase) and not ANSWER_MARKER.search(reply) and labelled:
        return None
    if len(labelled) == 1 and (letter := labelled.pop()) in OPTION_LETTERS[: len(choices)]:
        return str(letter)
    said = words(phrase)
    found = {i: words(choice) for i, choice in enumerate(choices) if places(words(choice), said)}
    if in_passing:
        # Long working mentions much in its first sentence. An answer there ends it.
        found = {i: option for i, option in found.items() if said[-len(option) :] == option}
    # "Carbon dioxide" also holds the option "carbon".
    longest = [i for i in found if not any(j != i and places(found[i], found[j]) for j in found)]
    return OPTION_LETTERS[longest[0]] if len(longest) == 1 else None
