"""Finds what LaTeX's \\boxed holds, in a reply or in a worked solution."""

import re
from typing import NamedTuple

_BRACE = re.compile(r"\\(?:boxed|fbox) ?\{|\\[\\{}]|[{}]")
_WITHOUT_BRACES = re.compile(r"\\boxed ([^\s$]{1,40})\$")


class Box(NamedTuple):
    text: str
    start: int
    end: int


def last_boxes(text: str) -> list[Box]:
    """The last box that is closed and not empty, after any that lead up to it as in "[2] and [3]"."""
    spans = _spans(text) if "box" in text else []
    last = spans[-1:]
    for span in reversed(spans[-8:-1]):
        between = text[span[2] : last[0][0]]
        if not re.fullmatch(r"(?:[\s$,]|\\[()\[\]]|\\text\{ ?(?:and|or) ?\}|and|or){1,12}", between):
            break
        last.insert(0, span)
    boxes = [Box(text[inside : end - 1].strip(), start, end) for start, inside, end in last]
    return boxes or [Box(found[1], *found.span()) for found in _WITHOUT_BRACES.finditer(text)][-1:]


def _spans(text: str) -> list[tuple[int, int, int]]:
    """Where each innermost box starts, where its content starts, and where it ends."""
    spans: list[tuple[int, int, int]] = []
    opened: list[re.Match[str]] = []
    for brace in _BRACE.finditer(text):
        if brace[0] == "{" or "box" in brace[0]:
            opened.append(brace)
        elif brace[0] == "}" and opened and "box" in (opening := opened.pop())[0]:
            holds_a_box = spans and spans[-1][0] > opening.start()
            if not holds_a_box and text[opening.end() : brace.start()].strip():
                spans.append((opening.start(), opening.end(), brace.end()))
    return spans


def boxed_text(boxes: list[Box]) -> str:
    return ", ".join(dict.fromkeys(box.text for box in boxes))
