"""Finds the option that a reply picks."""

import re

from console.graders.sentences import SENTENCE_CHARS, find_phrase
from console.graders.terms import named, terms
from console.graders.wording import ANSWER_MARKER, I_CHOOSE, IS_RIGHT, IS_WRONG, OPTION, OR, SENTENCE_END
from console.records import OPTION_LETTERS

_DECORATION = (
    r"(?:[\s*_$`\"'(\[{:「【]|\\(?:boxed|text|textbf|mathrm|mathbf)\{|\\\("
    rf"|(?:(?:the|la|die|a) |l['\u2019])?(?i:{OPTION})(?![a-z])|la (?=[A-J])){{0,20}}"
)
# Chinese, Japanese and Korean put their next word right after the letter.
_IN_A_WORD = r"[0-9A-Za-zÀ-ɏḀ-ỿ]"
_LETTER = re.compile(rf"{_DECORATION}([A-Ja-j])(?!{_IN_A_WORD}|['\u2019-]\w|\.{_IN_A_WORD}|[+#])")
_PICKS = re.compile(rf"{ANSWER_MARKER.pattern}|\\boxed\{{|{I_CHOOSE}", re.IGNORECASE)
# Russian and Arabic letter their options in their own alphabets. Cyrillic's third looks like B, so is unread.
_OTHER_LETTERS = dict(zip("АБГأبجد", "ABDABCD", strict=True))
_OTHER_LETTER = re.compile(rf"(?<!\w)[{''.join(_OTHER_LETTERS)}](?=[.)*\n]|\Z)")
_OPTION_LIST = re.compile(r"^[ \t(]*A[.)].*\n+[ \t(]*B[.)].*(?:\n+[ \t(]*[C-J][.)].*)*", re.MULTILINE)
_SECOND_LETTER = re.compile(
    rf"[)*]{{0,4}}\s?(?:[,/、，和]|and|{'|'.join(sorted(OR))})\s?[(*]{{0,4}}[A-J](?!{_IN_A_WORD}|\s+[a-z]|{IS_WRONG})"
)
_LETTER_BELOW = re.compile(r"\n([A-J])$", re.MULTILINE)
_RULED_OUT = re.compile(rf"[)*]{{0,4}}(?:{IS_WRONG})")
_RULED_IN = re.compile(rf"(?<!{_IN_A_WORD})([A-J])[)*]{{0,4}}(?:{IS_RIGHT})")
_NEXT_WORD = re.compile(r" +([A-Za-zÀ-ɏ0-9]+)")
_CLOSING = re.compile(r"[.!?\n]\s?\s?(?:So|Thus|Hence|Therefore)\b((?:[^.!?\n]|\.\d)++)[.!]?\Z")
_SHORT_REPLY_SENTENCES = 3
_AFTER_A_LETTER = frozenset({"is", "because", "since", "as", "and", "which", "but"})


def find_choice(reply: str, choices: tuple[str, ...], cut_off: bool) -> str | None:
    letters = OPTION_LETTERS[: len(choices)] if choices else OPTION_LETTERS
    if not reply.isascii():
        reply = _OTHER_LETTER.sub(lambda found: _OTHER_LETTERS[found[0]], reply)
    # A list of options after an answer is an invented next question; before one, the question repeated.
    listing = _OPTION_LIST.search(reply)
    if listing and (early := _stated(reply[: listing.start()], letters)):
        return early
    reply = _OPTION_LIST.sub(_verdict_at_its_end, reply)
    if stated := _stated(reply, letters, None if cut_off else _on_last_line(reply, letters, choices)):
        return stated
    if len(endorsed := set(_RULED_IN.findall(reply)) & set(letters)) == 1:
        return str(endorsed.pop())
    return _named(reply, choices, cut_off)


def _verdict_at_its_end(listing: re.Match[str]) -> str:
    """A reply that weighs each option may give its answer on the last one's line."""
    last_line = listing[0].rpartition("\n")[2]
    marker = _PICKS.search(last_line)
    return last_line[marker.start() :] if marker else ""


def _is_long(reply: str) -> bool:
    return sum(bool(sentence.strip()) for sentence in SENTENCE_END.split(reply)) > _SHORT_REPLY_SENTENCES


def _on_last_line(reply: str, letters: str, choices: tuple[str, ...]) -> str | None:
    """A letter that ends the reply on a line of its own, with or without its option's text."""
    *earlier, last_line = reply.rstrip().split("\n")
    if not earlier or not (match := _LETTER.match(last_line)) or match[1] not in letters:
        return None
    rest, place = terms(last_line[match.end() :].strip("*_$`)]}\\. ")), letters.index(match[1])
    # A reply that ends by going through the options has not picked the last.
    in_a_list = any(
        (other := _LETTER.fullmatch(line.rstrip(".)* "))) and other[1] != match[1] for line in earlier
    )
    return (
        match[1]
        if not in_a_list and (not rest or [rest] == list(map(terms, choices[place : place + 1])))
        else None
    )


def _stated(reply: str, letters: str, on_last_line: str | None = None) -> str | None:
    """The letter after the last "answer is", else the one on the last line, else the one that opens the reply."""
    for start in [*reversed([marker.end() for marker in _PICKS.finditer(reply)]), 0]:
        if start == 0 and on_last_line:
            return on_last_line
        match = _LETTER.match(reply, start)
        if not match or match[1].upper() not in letters:
            continue
        if _RULED_OUT.match(reply, match.end()):
            continue
        below = _LETTER_BELOW.match(reply, match.end())
        if _SECOND_LETTER.match(reply, match.end()) or (below and below[1] != match[1]):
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
    if (
        not cut_off
        and not ANSWER_MARKER.search(reply)
        and (closing := _CLOSING.search(reply[-SENTENCE_CHARS:]))
    ):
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
    said, options = terms(phrase), [tuple(terms(choice)) for choice in choices]
    spellings = {option: letter for letter, option in zip(OPTION_LETTERS, options, strict=False)}
    # Long working mentions much in its first sentence. An answer there ends it.
    found = {
        letter for letter, places in named(spellings, said) if not in_passing or places.stop == len(said)
    }
    if len(found) != 1:
        return None
    # Options that differ only in their signs, such as 2 and -2, have the same terms.
    letter = found.pop()
    return letter if options.count(options[OPTION_LETTERS.index(letter)]) == 1 else None
