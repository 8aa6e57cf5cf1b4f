"""What a request's cost grows with. Saved routers depend on this, so a change needs a new format."""

import json

from console.routers.base import RouterInput
from console.routers.turns import said


def sizes(clues: RouterInput) -> tuple[int, int, int]:
    """1 for what every request costs, then the characters of the whole request and of the edge's reply.

    The edge's reply stands in for the cloud's, which is not known yet. It is 0 if it is not read.
    """
    others, form = clues.conversation.earlier + clues.conversation.later, clues.conversation.form
    offered = sum(len(json.dumps(one)) for one in (*form.tools, form.response_format) if one)
    return 1, len(clues.question) + len(said(others)) + offered, len(clues.reply.text) if clues.reply else 0
