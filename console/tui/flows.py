"""The console's ways to tune, to time and to train, and to write a report: what each asks, and what follows."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from console.analysis.speed import SpeedReport
from console.analysis.tuned import Tuned
from console.config import values
from console.config.diff import replacing
from console.config.document import Override
from console.config.sides import Price
from console.config.tuning import Target, TargetKind, Tuning, WhatIf
from console.errors import InputError
from console.records import SIDES, Side
from console.report.board import Board
from console.report.comparison import Comparison
from console.run import speed_tables, tuning_tables
from console.run.plan import Plan, make_plan
from console.run.policy import write_policy
from console.run.speed import SpeedPlan, plan_speed
from console.run.training import TrainingPlan, head_text, plan_training
from console.run.tuning import Subject, check, gathered, subject_of, tune_task
from console.store.database import Store
from console.tui.dialogs.ask import Ask, Field
from console.tui.dialogs.errand import ErrandDialog, Findings
from console.tui.reading import from_store

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp

_TARGETS: dict[str, TargetKind] = {
    "keep this share of the cloud's accuracy": "keep",
    "send at most this share to the cloud": "max_cloud",
    "spend at most these USD on 1,000 questions": "max_cost",
}


async def tune(app: "ConsoleApp", what_if: WhatIf) -> None:
    document = app.document

    def prepare(wording: str, typed: str) -> tuple[Subject, Tuning, Plan]:
        kind, subject = _TARGETS[wording], subject_of(document)
        value = Field(
            "Value", parse=values.number(float, True) if kind == "max_cost" else values.share
        ).value(typed)
        asked = subject.completed(Tuning(Target(kind, value), what_if))
        with Store(app.store_path, create=False) as store:
            plan = make_plan(subject.document, store, app.cache_mode, app.prober, [subject.spec], app.tell)
        if obstacle := plan.runs[0].obstacle:
            raise InputError(obstacle)
        return (
            subject,
            asked,
            replace(plan, cautions=[*subject.warnings, *check(asked, len(plan.runs[0].dataset.questions))]),
        )

    about = "Gets both sides' answers to the job in Set up, fits routers on half, and judges on the rest."
    fields = [Field("Value", "95%"), Field("Target", choices=tuple(_TARGETS))]
    if not (
        ready := await app.push_screen_wait(
            Ask("Tune", about, fields, lambda typed, kind: prepare(kind, typed))
        )
    ):
        return
    subject, asked, plan = ready
    if not (run := await app.run_to_the_end(plan)):
        return
    pairs, asked = await from_store(
        app.store_path, lambda store: gathered(store, run.id or 0, asked, app.cache_mode)
    )
    task = tune_task(pairs, asked, subject, app.store_path, app.cache_mode)
    if report := await app.push_screen_wait(
        ErrandDialog(f"To {asked.target}", task, plan.cautions, _tuning_findings)
    ):
        save = partial(write_policy, TypeAdapter(Tuned).validate_python(report), subject.spec)
        about = "A job with the chosen router, to run or to serve."
        if file := await app.push_screen_wait(
            Ask("Save the policy", about, [Field("Folder", "policy", values.path)], save)
        ):
            app.tell(f"Wrote {file.absolute()}. ctrl+l in Set up opens it.")


def _tuning_findings(report: dict[str, Any]) -> Findings:
    tuned = TypeAdapter(Tuned).validate_python(report)
    skips = [f"{name} was skipped: {reason}" for name, reason in tuned.skipped.items()]
    return Findings(
        [tuned.sentence, *tuning_tables.parts(tuned), *skips], "saves the policy" if tuned.policy else None
    )


async def compare_speed(app: "ConsoleApp") -> None:
    document = app.document

    def prepare(count: int | None, draft: str | None, side: Side) -> SpeedPlan:
        return plan_speed(document, side, [draft] if draft else [], count, app.store_path, app.prober)

    fields = [
        Field("Questions", parse=values.number(int), blank="dataset.limit, else 12 batches"),
        Field("Also try", blank="a head or draft model: its folder or hub name"),
        Field("Side", choices=SIDES),
    ]
    about = "The local model in Set up answers the same prompts with no speculation, and with each method."
    if not (plan := await app.push_screen_wait(Ask("Compare speed", about, fields, prepare))):
        return

    def present(found: dict[str, Any]) -> Findings:
        report = TypeAdapter(SpeedReport).validate_python(found)
        failed = [f"! {name}: {reason}" for name, reason in report.failed.items()]
        offer = f"puts {report.use} into Set up" if speed_tables.setting(report) else None
        return Findings([*failed, *(speed_tables.parts(plan, report) if report.methods else [])], offer)

    if found := await app.push_screen_wait(ErrandDialog(plan.described, plan.task, plan.warnings, present)):
        _use_speculation(
            app, plan.side, speed_tables.setting(TypeAdapter(SpeedReport).validate_python(found))
        )


async def train_head(app: "ConsoleApp") -> None:
    document = app.document

    def prepare(folder: Path, minutes: float, kind: str, side: Side) -> tuple[TrainingPlan, Side]:
        with Store(app.store_path, create=False) as store:
            return plan_training(document, side, kind, folder, minutes, store), side

    fields = [Field("Folder", "head", values.path), Field("Minutes", "30", values.number(float))]
    fields += [Field("Method", choices=("eagle3", "eagle", "medusa")), Field("Side", choices=SIDES)]
    about = "For the local model in Set up, on the job's prompts. About half the time goes to its replies."
    if not (ready := await app.push_screen_wait(Ask("Train a draft head", about, fields, prepare))):
        return
    plan, side = ready

    def present(report: dict[str, Any]) -> Findings:
        return Findings([head_text(report, document, side)], "puts it into Set up")

    if head := await app.push_screen_wait(
        ErrandDialog(f"Training {plan.task.kind}", plan.task, plan.warnings, present)
    ):
        _use_speculation(
            app, side, {"method": head["method"].removesuffix("3"), "draft_model": head["folder"]}
        )


def _use_speculation(app: "ConsoleApp", side: Side, setting: dict[str, Any] | None) -> None:
    key = f"{side}.speculation"
    document = app.edited.with_overrides(Override(key, None))
    app.replace_job(replace(document, overrides=(*document.overrides, *replacing(key, {}, setting))))
    app.switch_mode("setup")


async def ask_what_if(app: "ConsoleApp", now: WhatIf) -> WhatIf | None:
    def made(*given: Any) -> WhatIf:
        prices = zip(reversed(SIDES), given, strict=False)
        return WhatIf({side: Price(input=one[0], output=one[1]) for side, one in prices if one}, *given[2:])

    priced = {side: f"{price.input:g},{price.output:g}" for side, price in now.prices.items()}
    fields = [
        *(
            Field(
                f"{side.capitalize()} price",
                priced.get(side, ""),
                values.price,
                "IN,OUT in USD for a million tokens",
            )
            for side in reversed(SIDES)
        ),
        Field("Round trip", str(now.rtt_ms or ""), values.number(float, True), "ms more to the cloud"),
        Field("Bandwidth", str(now.bandwidth_mbps or ""), values.number(float), "Mbit/s to the cloud"),
    ]
    return await app.push_screen_wait(
        Ask("What if", "Simulated from stored answers. Blank changes nothing.", fields, made)
    )


async def write_report(
    app: "ConsoleApp", board: Board, what_if: WhatIf, comparison: Comparison | None
) -> None:
    from console.report import page, spreadsheet

    def write(file: Path, contents: str) -> Path:
        with_answers, kind = contents != "figures only", file.suffix.lower()
        if kind not in (".html", ".htm", ".csv"):
            raise InputError("File should end in .html or .csv.")
        with Store(app.store_path, create=False) as store:
            if kind != ".csv":
                page.write_page(file, store, [board], what_if, comparison, with_answers)
            elif with_answers:
                spreadsheet.write_misses(file, store, [board])
            else:
                spreadsheet.write_leaderboard(file, [board], what_if)
        return file.absolute()

    fields = [
        Field("File", "report.html", values.path),
        Field("With", choices=("figures only", "the missed questions")),
    ]
    about = "One self-contained page, or for a name in .csv a spreadsheet. It replaces any file there."
    if file := await app.push_screen_wait(Ask("Write the report", about, fields, write)):
        app.tell(f"Wrote {file}")
