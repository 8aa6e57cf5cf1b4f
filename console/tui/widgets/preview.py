"""A question as its models will get it, with its gold answer and its grader."""

from collections.abc import Callable

from textual.content import Content

from console.planning.preview import Preview
from console.tui.drawing import MUTED, lines, literal
from console.tui.transcript import MOST_BLOCKS, first_and_last
from console.views.preview import grading_text, prompt_blocks


def preview_content(
    preview: Preview, shortened: Callable[[str], str], most_blocks: int = MOST_BLOCKS
) -> Content:
    blocks = (
        lines(literal(f"{heading}:", MUTED), literal(shortened(text)))
        for heading, text in first_and_last(prompt_blocks(preview), most_blocks)
    )
    return lines(*blocks, Content(), literal(grading_text(preview), "bold"))
