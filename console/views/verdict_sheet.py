"""A blind sheet: pairs for an operator to give verdicts on, in a spreadsheet or an editor."""

import json
from pathlib import Path

from console.analysis.blind import BlindPair
from console.errors import InputError
from console.files import replacing, require_new
from console.operations.check_judge import CheckResult
from console.text import printable
from console.views.spreadsheet import write_csv
from console.views.transcript import form_blocks, turn_blocks

SHEET_PAIRS = 100
"""So many verdicts give the agreement to about 8 points either way."""
# Excel's cells hold 32,767 UTF-16 units, and it breaks a longer one across rows. A character takes two at most.
_CELL_CHARS = 16_000


def write_sheet(file: Path, result: CheckResult, count: int | None = None) -> int:
    """Writes the next pairs that have no verdict, and returns how many. An older sheet is never overwritten."""
    if (suffix := file.suffix.lower()) not in (".csv", ".jsonl"):
        raise InputError(f"the name of the sheet {file} should end in .csv or .jsonl.")
    if not (rows := [_row(one) for one in result.waiting[: count or SHEET_PAIRS]]):
        raise InputError(f"run {result.run} has no pair left that needs your verdict, so there is no sheet.")
    require_new(file)
    if suffix == ".csv":
        cut = ({name: _fitted(text) for name, text in row.items()} for row in rows)
        write_csv(file, list(rows[0]), cut)
    else:
        with replacing(file) as draft:
            draft.write_bytes("".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows).encode())
    return len(rows)


def _row(blind: BlindPair) -> dict[str, str]:
    conversation, (first, second) = blind.pair.conversation, blind.replies
    blocks = [*form_blocks(conversation.form), *turn_blocks(conversation.messages(blind.pair.question))]
    asked = "\n\n".join(f"{heading}: {text}" for heading, text in blocks)
    texts = {"pair": blind.code, "conversation": asked, "reply_a": first, "reply_b": second, "verdict": ""}
    return {name: printable(text) for name, text in texts.items()}


def _fitted(text: str) -> str:
    if len(text) <= _CELL_CHARS:
        return text
    half = _CELL_CHARS // 2
    return f"{text[:half]}\n… too long for a cell; a .jsonl sheet has all of it …\n{text[-half:]}"
