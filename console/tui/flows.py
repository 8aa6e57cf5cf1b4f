"""The console's ways to tune, to time and to train, and to write a report: what each asks, and what follows."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from console.analysis.comparison import RunComparison
from console.analysis.leaderboard import Leaderboard
from console.config import values
from console.config.diff import replacing
from console.config.document import Override
from console.config.price import RATES
from console.config.tuning import Target, TargetKind, TuneOptions, WhatIf
from console.errors import InputError
from console.operations import speed, train_draft
from console.operations import tune as tuning
from console.operations.background import BackgroundOperation
from console.operations.report import RunsReport
from console.records import HEAD_KINDS, SIDES, Side
from console.tui.dialogs.ask import Ask, Field
from console.tui.dialogs.operation import Findings, OperationDialog
from console.views.report_files import write_report_files
from console.views.speed import speed_parts
from console.views.train_draft import describe_head
from console.views.tune import parts

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp

_TARGETS: dict[str, TargetKind] = {
    "keep this share of the cloud's accuracy": "keep",
    "send at most this share to the cloud": "max_cloud",
    "spend at most these USD on 1,000 questions": "max_cost",
}


async def tune(app: "ConsoleApp", what_if: WhatIf) -> None:
    job = app.document

    def prepare(typed: str, wording: str) -> tuning.TuneOperation:
        parse = values.number(float, True) if _TARGETS[wording] == "max_cost" else values.share
        options = TuneOptions(Target(_TARGETS[wording], Field("Value", parse=parse).value(typed)), what_if)
        return tuning.prepare(app.new_context(), job, options, app.cache_mode)

    def present(result: tuning.TuneResult) -> Findings:
        if not (report := result.report):
            return Findings([])
        offer = "saves the policy" if report.policy else None
        return Findings([report.sentence, *parts(report), *result.notes, *report.notices], offer)

    about = "Gets both sides' answers to the job in Set up, fits routers on half, and judges on the rest."
    fields = [Field("Value", "95%"), Field("Target", choices=tuple(_TARGETS))]
    if not (operation := await app.push_screen_wait(Ask("Tune", about, fields, prepare))):
        return
    if not (running := await app.past_its_run(operation)):
        return
    if result := await app.push_screen_wait(
        OperationDialog(f"To {operation.task.asked.target}", running, present)
    ):
        about, fields = (
            "A job with the chosen router, to run or to serve.",
            [Field("Folder", "policy", values.path)],
        )
        if file := await app.push_screen_wait(
            Ask("Save the policy", about, fields, partial(tuning.save_policy, result))
        ):
            app.tell(f"Wrote {file.absolute()}. ctrl+l in Set up opens it.")


async def compare_speed(app: "ConsoleApp") -> None:
    job = app.document

    def prepare(count: int | None, draft: str | None, side: Side) -> speed.SpeedOperation:
        return speed.prepare(app.new_context(), job, side, [draft] if draft else [], count)

    def present(result: speed.SpeedResult) -> Findings:
        if not (report := result.report):
            return Findings([])
        failed = [f"! {name}: {reason}" for name, reason in report.failed.items()]
        return Findings(
            [*failed, *speed_parts(result)], f"puts {report.use} into Set up" if result.setting else None
        )

    fields = [
        Field("Questions", parse=values.number(int), blank="dataset.limit, else 12 batches"),
        Field("Also try", blank="a head or draft model: its folder or hub name"),
        Field("Side", choices=SIDES),
    ]
    about = "The local model in Set up answers the same prompts with each method, and in each quantisation."
    if operation := await app.push_screen_wait(Ask("Compare speed", about, fields, prepare)):
        dialog = OperationDialog(operation.described, BackgroundOperation(operation), present)
        if result := await app.push_screen_wait(dialog):
            _use_speculation(app, result.plan.side, result.setting)


async def train_head(app: "ConsoleApp") -> None:
    job = app.document

    prepare = partial(train_draft.prepare, app.new_context(), job)

    fields = [Field("Folder", "head", values.path), Field("Minutes", "30", values.number(float))]
    fields += [Field("Method", choices=HEAD_KINDS), Field("Side", choices=SIDES)]
    about = "For the local model in Set up, on the job's prompts. About half the time goes to its replies."
    if not (operation := await app.push_screen_wait(Ask("Train a draft head", about, fields, prepare))):
        return
    side, kind = operation.side, operation.training.task.kind

    def present(result: train_draft.TrainResult) -> Findings:
        if not result.head:
            return Findings([])
        return Findings([describe_head(result.head, job, side)], "puts it into Set up")

    dialog = OperationDialog(f"Training {kind}", BackgroundOperation(operation), present)
    if (result := await app.push_screen_wait(dialog)) and result.head:
        _use_speculation(app, side, result.head.setting)


def _use_speculation(app: "ConsoleApp", side: Side, setting: dict[str, Any] | None) -> None:
    key = f"{side}.speculation"
    document = app.edited.with_overrides(Override(key, None))
    app.replace_job(replace(document, overrides=(*document.overrides, *replacing(key, {}, setting))))
    app.switch_mode("setup")


async def ask_what_if(app: "ConsoleApp", now: WhatIf) -> WhatIf | None:
    def price_field(side: Side) -> Field:
        given = dict(now.prices.get(side) or ())
        text = ",".join(f"{given[name]:g}" for name in RATES if given.get(name) is not None)
        return Field(f"{side.capitalize()} price", text, values.price, "IN,OUT[,CACHED] in USD for a million")

    def made(*given: object) -> WhatIf:
        return WhatIf.of(
            dict(zip(("cloud_price", "edge_price", "rtt_ms", "bandwidth_mbps"), given, strict=True))
        )

    fields = [
        price_field("cloud"),
        price_field("edge"),
        Field("Round trip", str(now.rtt_ms or ""), values.number(float, True), "ms more to the cloud"),
        Field("Bandwidth", str(now.bandwidth_mbps or ""), values.number(float), "Mbit/s to the cloud"),
    ]
    about = "Simulated from stored answers. Blank changes nothing."
    return await app.push_screen_wait(Ask("What if", about, fields, made))


async def write_report(
    app: "ConsoleApp", board: Leaderboard, what_if: WhatIf, comparison: RunComparison | None
) -> None:
    def write(file: Path, contents: str) -> Path:
        if file.suffix.lower() not in (".html", ".htm", ".csv"):
            raise InputError("File should end in .html or .csv.")
        csv, html = (file, None) if file.suffix.lower() == ".csv" else (None, file)
        write_report_files(
            RunsReport(app.store_path, [board], what_if, comparison), csv, html, contents == choices[1]
        )
        return file.absolute()

    choices = ("figures only", "the missed questions")
    fields = [Field("File", "report.html", values.path), Field("With", choices=choices)]
    about = "One self-contained page, or for a name in .csv a spreadsheet. It replaces any file there."
    if file := await app.push_screen_wait(Ask("Write the report", about, fields, write)):
        app.tell(f"Wrote {file}")
