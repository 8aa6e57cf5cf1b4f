"""A conversation on the screen."""

from rich.text import Text

from console.conversation import Conversation
from console.text import one_line, printable
from console.tui.drawing import shortened
from console.views.transcript import Block, blocks_of

# Wrapping more than this would freeze the screen.
_MOST_CHARS = 60_000
MOST_BLOCKS = 200


def transcript(conversation: Conversation, question: str) -> Text:
    """Its tools and response format, and then each turn under its role. The longest texts lose their middles."""
    blocks = first_and_last(blocks_of(conversation, question))
    most = _longest_allowed(blocks)
    return Text("\n\n").join(
        # Only a heading is underlined, so no turn's text can pass for another turn.
        Text.assemble((f"{one_line(heading)}:", "bold underline"), "\n", printable(shortened(text, most)))
        for heading, text in blocks
    )


def first_and_last(blocks: list[Block], most: int = MOST_BLOCKS) -> list[Block]:
    if (over := len(blocks) - most) <= 1:
        return blocks
    return [*blocks[: most // 2], ("not shown", f"… {over:,} more turns …"), *blocks[-most // 2 :]]


def _longest_allowed(blocks: list[Block]) -> int:
    """The short texts stay whole, and the long ones share what room is left."""
    room, lengths = _MOST_CHARS, sorted(len(text) for _, text in blocks)
    for place, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - place)):
            return share
        room -= length
    return _MOST_CHARS
