"""`cloudedge-console tune`: which router to deploy, at which threshold, and whether it helps."""

import json
import shlex
import sys
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter

from console.analysis.tuned import Tuned
from console.cli import exits, printing
from console.cli.batch import carry_out, show_plan
from console.cli.following import follow
from console.cli.what_if import what_if_of
from console.config.tuning import Target, TargetKind, Tuning
from console.datasets.outcome_table import read_outcomes
from console.errors import InputError
from console.pairs import Pair
from console.records import SIDES
from console.run import tuning_tables
from console.run.opening import open_job, read_any_job
from console.run.plan import make_plan
from console.run.policy import check_folder, write_policy
from console.run.tuning import Subject, check, check_table, gathered, subject_of, tune_task
from console.store.database import Store
from console.text import dollars

_NO_RESULT: dict[str, Any] = {"routers": [], "verdict": None, "policy": None}


def run(arguments: Namespace) -> int:
    given = {kind: getattr(arguments, kind) for kind in get_args(TargetKind)}
    targets = [Target(kind, value) for kind, value in given.items() if value is not None]
    asked = Tuning(
        targets[0] if targets else Target(), what_if_of(arguments), arguments.train_size, arguments.seed
    )
    if arguments.output:
        check_folder(arguments.output)
    return (_from_table if arguments.table else _from_job)(asked, arguments)


def _from_table(asked: Tuning, arguments: Namespace) -> int:
    warnings: list[str] = []
    columns = {side: getattr(arguments, side) for side in SIDES}
    asked = replace(asked, models=columns)
    subject = subject_of(read_any_job(arguments.job, arguments.overrides)) if arguments.job else None
    if subject:
        asked, warnings = subject.completed(asked), list(subject.warnings)
        warnings += [
            f"the column {column} is taken for the job's {side}, {asked.models[side]}."
            for side, column in columns.items()
            if column != asked.models[side]
        ]
    pairs = read_outcomes(arguments.table, columns, warnings)
    check(asked, len(pairs))
    check_table(asked, pairs, columns)
    return _tune(pairs, asked, subject, warnings, arguments, {})


def _from_job(asked: Tuning, arguments: Namespace) -> int:
    subject = subject_of(open_job(arguments.job, arguments.overrides, arguments.db, printing.tell))
    asked = subject.completed(asked)
    with Store(arguments.db, create=False) as store:
        plan = make_plan(
            subject.document, store, arguments.cache_mode, specs=[subject.spec], tell=printing.tell
        )
    cautions = [*plan.cautions, *subject.warnings, *check(asked, len(plan.runs[0].dataset.questions))]
    plan = replace(plan, cautions=cautions)
    show_plan(plan, arguments)
    if arguments.dry_run:
        return exits.DONE
    state, code = carry_out(plan, arguments)
    gathering = state.runs[0]
    known = {"run": gathering.id, "spent_usd": gathering.summary.spent_usd, "warnings": state.warnings}
    if gathering.status != "done" or code == exits.INTERRUPTED:
        if arguments.json:
            print(
                json.dumps(
                    _NO_RESULT | {"status": gathering.status, "error": gathering.error} | known, indent=2
                )
            )
        return code
    printing.tell(f"New spend: {dollars(gathering.summary.spent_usd)}")
    with Store(arguments.db) as store:
        pairs, asked = gathered(store, gathering.id or 0, asked, arguments.cache_mode)
    return _tune(pairs, asked, subject, [], arguments, known) or code


def _tune(
    pairs: list[Pair],
    asked: Tuning,
    subject: Subject | None,
    warnings: list[str],
    arguments: Namespace,
    known: dict[str, Any],
) -> int:
    """`known` is what the JSON says of the run that got the answers."""
    err = printing.terminal(sys.stderr)
    followed = follow(
        tune_task(pairs, asked, subject, arguments.db, arguments.cache_mode), warnings, err, arguments.debug
    )
    tuned = TypeAdapter(Tuned).validate_python(followed.report) if followed.report else None
    skips = [f"{name} was skipped: {reason}" for name, reason in (tuned.skipped if tuned else {}).items()]
    for skip in skips:
        printing.say(err, skip)
    file, code = None, followed.exit_code
    if tuned and tuned.policy and arguments.output:
        try:
            file = write_policy(tuned, subject.spec if subject else None, arguments.output)
        except InputError as error:  # The findings are still worth printing.
            printing.say(err, str(error), "error")
            code = exits.FAILED
    if arguments.json:
        ending = {"status": followed.status, "error": followed.error}
        every_warning = [*known.get("warnings", []), *followed.warnings, *skips]
        print(json.dumps(_json(tuned, file) | ending | known | {"warnings": every_warning}, indent=2))
    elif tuned:
        printing.print_parts(printing.terminal(sys.stdout), [*tuning_tables.parts(tuned), "", tuned.sentence])
    if tuned and code != exits.FAILED:
        printing.say(err, _next_step(tuned, file, subject, arguments))
    return code


def _json(tuned: Tuned | None, file: Path | None) -> dict[str, Any]:
    if tuned is None:
        return _NO_RESULT
    found = asdict(replace(tuned, fitted=None))
    del found["fitted"]
    return found | {"policy": found["policy"] and found["policy"] | {"path": file and str(file.absolute())}}


def _next_step(tuned: Tuned, file: Path | None, subject: Subject | None, arguments: Namespace) -> str:
    if tuned.policy is None:
        return "There is no policy to write."
    if file is None:
        return "Add -o DIR to write this policy."
    if subject is None:
        return f"Wrote {file}, which has only the router. Add a dataset and both sides, or give `tune` a JOB too."
    return f"Wrote {file}. To serve it: cloudedge-console serve {shlex.quote(str(file))}"
