"""A conversation on the screen."""

from rich.text import Text

from console.conversation import Conversation
from console.text import one_line, printable
from console.tui.drawing import shortened
from console.views.transcript import Block, form_blocks, turn_blocks

# Wrapping more than this would freeze the screen.
_MOST_CHARS = 60_000
_MOST_TURNS = 200


def transcript(conversation: Conversation, question: str) -> Text:
    """Its tools and response format, and then each turn under its role. The longest texts lose their middles."""
    turns = list(turn_blocks(conversation.messages(question)))
    if (over := len(turns) - _MOST_TURNS) > 0:
        half = _MOST_TURNS // 2
        turns = [*turns[:half], (f"… {over:,} more", "these turns are not shown"), *turns[-half:]]
    blocks = form_blocks(conversation.form) + turns
    most = _longest_allowed(blocks)
    return Text("\n\n").join(
        # Only a heading is underlined, so no turn's text can pass for another turn.
        Text.assemble((f"{one_line(heading)}:", "bold underline"), "\n", printable(shortened(text, most)))
        for heading, text in blocks
    )


def _longest_allowed(blocks: list[Block]) -> int:
    """The short texts stay whole, and the long ones share what room is left."""
    room, lengths = _MOST_CHARS, sorted(len(text) for _, text in blocks)
    for place, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - place)):
            return share
        room -= length
    return _MOST_CHARS
