"""The marks that reasoning models put around their thinking."""

from collections.abc import Collection

MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",  # EXAONE Deep
    "<reasoning>": "</reasoning>",
    "[THINK]": "[/THINK]",  # Magistral
    "<seed:think>": "</seed:think>",  # Seed-OSS
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command A
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",  # gpt-oss
}
"""Each opening mark, with the mark that closes it."""


def open_mark(text: str) -> str:
    """The opening mark of a block that is still open at the end of the text, or an empty string."""
    places = {mark: text.rfind(mark) for mark in MARKS}
    still_open = (mark for mark, place in places.items() if place > text.rfind(MARKS[mark]))
    return max(still_open, key=places.__getitem__, default="")


def thinking_length(reply: str) -> int:
    """The length of the block that the reply begins with. A block that never closes is the whole reply."""
    start = reply.lstrip()
    for opening, closing in MARKS.items():
        if start.startswith(opening):
            return len(reply) - len(reply.partition(closing)[2])
    return 0


def tokens_in_marks(special_tokens: Collection[str]) -> set[str]:
    """Those of a tokenizer's special tokens that its thinking marks are made of."""
    own = [
        opening + closing
        for opening, closing in MARKS.items()
        if any(opening.startswith(token) or closing == token for token in special_tokens)
    ]
    return {token for token in special_tokens if any(token in marks for marks in own)}
