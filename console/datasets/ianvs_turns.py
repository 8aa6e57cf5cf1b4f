"""Rows of Ianvs' speculative-decoding example, whose `query` may be a whole request written as JSON."""

import json
from contextlib import suppress
from dataclasses import replace

from console.datasets.rows import Row, column_key

LABELS = ("requestid", "taskname", "conversationid", "turnindex", "category")
"""Columns that only describe a row."""


def unwrapped(row: Row) -> Row:
    """With the question in place of the JSON around it. Any other query, even one in JSON, stays as it is."""
    query, request = row.cells.get("query"), None
    if isinstance(query, dict):
        request = query
    elif isinstance(query, str) and query.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            request = json.loads(query)
    if not isinstance(request, dict) or "query" not in request:
        return row
    cells = row.cells | {column_key(name): value for name, value in request.items()}
    if not cells.keys() & set(LABELS[:-1]):
        return row
    if cells.get("turnindex") not in (None, 0, "0"):
        raise row.error(
            "this is a later turn of a conversation. Ianvs asks it after the model's own earlier replies, and "
            "a run here fixes every prompt before it starts. Keep only the rows whose turn_index is 0, or use "
            "a single-turn set such as gsm8k or humaneval."
        )
    return replace(row, cells=row.cells | {"query": request["query"]})
