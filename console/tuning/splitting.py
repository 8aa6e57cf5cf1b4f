"""Divides questions into a part to fit on and a part to judge on."""

import re
import unicodedata
from collections import Counter

from console.keys import digest, text_key


def group_of(question: str) -> str:
    """The same for copies that differ in case, spacing, punctuation or the order of their options."""
    plain = unicodedata.normalize("NFKC", question).casefold()
    return text_key(" ".join(sorted(re.findall(r"\w+", plain))) or plain)


def split(groups: list[str], fit_size: int, seed: int) -> tuple[list[int], list[int]]:
    """The places of at most `fit_size` questions, and of the rest. No group is in both."""
    sizes, chosen, room = Counter(groups), set(), fit_size
    for group in sorted(sizes, key=lambda group: digest(["split", seed, group])):
        if sizes[group] <= room:
            chosen.add(group)
            room -= sizes[group]
    places = range(len(groups))
    return [i for i in places if groups[i] in chosen], [i for i in places if groups[i] not in chosen]
