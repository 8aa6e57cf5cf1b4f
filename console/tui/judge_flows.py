"""The console's way to check a judge: blind verdicts first, then the report, and from there sheets and files."""

import asyncio
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from console.config import values
from console.operations.check_judge import CheckResult, check_judge
from console.text import counted
from console.tui.dialogs.ask import Ask, Field
from console.tui.dialogs.blind_pairs import BlindPairs
from console.tui.dialogs.judge_report import JudgeReport, Next
from console.views.verdict_sheet import SHEET_PAIRS, write_sheet

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp


async def check(app: "ConsoleApp", run_id: int) -> None:
    checked = partial(check_judge, app.store_path, run_id)
    result = await asyncio.to_thread(checked)
    step: Next | None = "give"
    while step:
        if step == "give" and result.waiting:
            given = result.check.agreement.verdicts
            await app.push_screen_wait(BlindPairs(app.store_path, result.waiting, given))
            result = await asyncio.to_thread(checked)
        elif step == "write":
            await _write(app, result)
        elif step == "read":
            about = "A sheet that has been filled in, or rows with the columns id and better."
            fields = [Field("File", "verdicts.csv", values.path)]
            if read := await app.push_screen_wait(Ask("Read verdicts", about, fields, checked)):
                result = read
        step = await app.push_screen_wait(JudgeReport(result))


async def _write(app: "ConsoleApp", result: CheckResult) -> None:
    def write(file: Path, count: int) -> str:
        return f"Wrote {counted(write_sheet(file, result, count), 'pair')} to {file.absolute()}"

    about = "A new .csv or .jsonl file. Put A, B or tie in its column verdict, and then read it back with r."
    fields = [
        Field("File", "verdicts.csv", values.path),
        Field("Pairs", str(SHEET_PAIRS), values.number(int)),
    ]
    if done := await app.push_screen_wait(Ask("Write a blind sheet", about, fields, write)):
        app.tell(done)
