"""The command line's grammar. It imports nothing slow, so that `--help` is instant."""

from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from console.cli.tuning_arguments import add_report, add_tune, check_tune
from console.config.values import address, number, port
from console.records import SIDES
from console.store.location import store_path
from console.text import nearest

PROGRAM = "cloudedge-console"
COMMANDS = {
    "cache": "open the cache inspector; or: list, diff, import, export, merge, delete",
    "tune": "fit routers to the job, choose one and its threshold, and say whether it helps",
    "report": "show the leaderboard of stored runs, compare two, or write CSV or HTML",
    "serve": "put a policy behind an OpenAI-compatible endpoint",
    "speed": "time a local model with no speculation and with each method, and say which to use",
    "train-draft": "train an EAGLE or Medusa head for a local model, on the job's prompts",
    "doctor": "show what this machine can run, and how to get the rest",
}
CACHE_ACTIONS = {
    "list": "show every cached config, with its id",
    "diff": "compare a job with the nearest cached configs, or with one by id, or two ids with each other",
    "import": "take in an Ianvs cache.json, or every one in a workspace",
    "export": "write a new store, or for a name that ends in .json an Ianvs cache",
    "merge": "add other stores' answers and runs to this one",
    "delete": "delete the answers of some configs",
}

_DESCRIPTION = """Measure how to split LLM traffic between a small edge model and a large cloud model.
Opens the console on JOB, or with --batch runs it without a screen."""
_EXIT_CODES = (
    "exit codes: 0 done; 1 a run failed or has errors; 2 bad input, nothing started; 130 interrupted"
)


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any) -> None:
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        parser.exit()


def parse_arguments(argv: list[str]) -> Namespace:
    command = _first_word(argv)
    if command in COMMANDS:
        rest = list(argv)
        rest.remove(command)
        action = _first_word(rest) if command == "cache" else None
        if action in CACHE_ACTIONS:
            rest.remove(action)
            arguments = _cache_parser(action).parse_args(rest, Namespace(command=command, action=action))
        else:
            parser = _command_parser(command)
            if action:
                _refuse_misspelling(parser, Path(action), CACHE_ACTIONS)
            arguments = parser.parse_args(rest, Namespace(command=command, action=None))
            if command == "tune":
                check_tune(parser, arguments)
    else:
        arguments = _parse_run(argv)
    arguments.db = store_path(arguments.db)
    return arguments


def _first_word(argv: list[str]) -> str | None:
    """The first argument that is neither an option nor an option's value."""
    for before, word in zip(["", *argv], argv, strict=False):
        if not word.startswith("-") and before not in (
            "--db",
            "--set",
            "--outcomes",
            "--save",
            "--config",
            "--attach",
        ):
            return word
    return None


def _add_common(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--db", type=Path, metavar="FILE", help="the store (default: CLOUDEDGE_DB, else your data folder)"
    )
    parser.add_argument("--debug", action="store_true", help="show tracebacks")


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="machine-readable stdout")


def _add_job(parser: ArgumentParser) -> None:
    parser.add_argument(
        "job",
        nargs="?",
        type=Path,
        metavar="JOB",
        help="a job file, ours or Ianvs' (default: the starter job)",
    )
    _add_overrides(parser)


def _add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="FIELD=VALUE",
        help="override a field, as in edge.max_tokens=64; null removes it; repeatable",
    )


def _command_parser(command: str) -> ArgumentParser:
    parser = ArgumentParser(f"{PROGRAM} {command}", description=COMMANDS[command], allow_abbrev=False)
    if command == "serve":
        _add_serving(parser)
    elif command not in ("doctor", "report"):
        _add_job(parser)
    if command in ("tune", "report"):
        (add_tune if command == "tune" else add_report)(parser)
    if command in ("speed", "train-draft"):
        (_add_speed if command == "speed" else _add_training)(parser)
        parser.add_argument("--side", choices=SIDES, default="edge", help="whose model (default: edge)")
    if command != "cache":
        _add_json(parser)
    _add_common(parser)
    return parser


def _cache_parser(action: str) -> ArgumentParser:
    parser = ArgumentParser(
        f"{PROGRAM} cache {action}", description=CACHE_ACTIONS[action], allow_abbrev=False
    )
    match action:
        case "diff":
            parser.add_argument("names", nargs="*", metavar="JOB_OR_ID")
            _add_overrides(parser)
        case "import":
            parser.add_argument("path", type=Path, metavar="PATH")
        case "export":
            parser.add_argument("file", type=Path, metavar="FILE")
            only = "only this config, and no runs; repeatable"
            parser.add_argument(
                "--config", action="append", default=[], dest="configs", metavar="ID", help=only
            )
        case "merge":
            parser.add_argument("stores", nargs="+", type=Path, metavar="STORE")
        case "delete":
            parser.add_argument("configs", nargs="+", metavar="ID")
            parser.add_argument("--yes", action="store_true", help="do not ask")
    _add_json(parser)
    _add_common(parser)
    return parser


def _refuse_misspelling(parser: ArgumentParser, job: Path, names: Iterable[str]) -> None:
    if not job.suffix and (meant := nearest(str(job), names, cutoff=0.75)) and not job.exists():
        parser.error(f"{job} is neither a job file nor a command. Did you mean {meant}?")


def _add_serving(parser: ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="POLICY", help="what `tune` wrote, or any job with one run")
    _add_overrides(parser)
    parser.add_argument("--host", default="127.0.0.1", help="any but this default needs CLOUDEDGE_TOKEN")
    parser.add_argument("--port", type=port, default=8080, help="0 takes any that is free (default: 8080)")


def _add_speed(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--draft",
        action="append",
        default=[],
        dest="drafts",
        metavar="NAME",
        help="also try this head or draft model, a folder or a hub name; repeatable",
    )
    parser.add_argument(
        "--questions",
        type=number(int),
        metavar="N",
        help="how many to ask (default: dataset.limit, else 12 batches)",
    )


def _add_training(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        type=str.lower,
        choices=("eagle3", "eagle", "medusa"),
        default="eagle3",
        help="the kind of head (default: eagle3)",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the head's folder")
    parser.add_argument(
        "--minutes",
        type=number(float),
        default=30.0,
        metavar="N",
        help="the time for it all, replies included (default: 30)",
    )


def _parse_run(argv: list[str]) -> Namespace:
    commands = "\n".join(f"  {name:<13}{summary}" for name, summary in COMMANDS.items())
    parser = ArgumentParser(
        PROGRAM,
        usage=f"%(prog)s [--batch] [JOB] [options]\n       %(prog)s {{{','.join(COMMANDS)}}} [options]",
        description=_DESCRIPTION,
        epilog=f"commands:\n{commands}\n\n{_EXIT_CODES}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--batch", action="store_true", help="run without a screen")
    _add_job(parser)
    parser.add_argument("--dry-run", action="store_true", help="print the plan and stop")
    _add_json(parser)
    parser.add_argument("--outcomes", type=Path, metavar="FILE", help="write one JSON line for each outcome")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the job, with its --set, and stop")
    parser.add_argument("--attach", type=address, metavar="URL", help="open the console on a running gateway")
    modes = parser.add_mutually_exclusive_group()
    for flag, mode, summary in (
        ("--cache-only", "only", "load no model and call no API; a miss is an error outcome"),
        ("--remeasure", "remeasure", "generate again, for fresh timings"),
    ):
        modes.add_argument(
            flag, action="store_const", const=mode, dest="cache_mode", default="use", help=summary
        )
    _add_common(parser)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")

    arguments = parser.parse_args(argv)
    arguments.command = "batch" if arguments.batch or arguments.dry_run or arguments.save else "screen"
    if arguments.command == "screen" and (arguments.json or arguments.outcomes):
        parser.error("--json and --outcomes need --batch")
    if arguments.command != "screen" and arguments.attach:
        parser.error("--attach needs the console. For a script, read the gateway's /status or /metrics")
    if arguments.dry_run and arguments.outcomes:
        parser.error("--dry-run has no outcomes to write. Drop --outcomes")
    if arguments.save and (
        arguments.dry_run or arguments.json or arguments.outcomes or arguments.cache_mode != "use"
    ):
        parser.error("--save runs nothing, so it takes only a job and --set")
    if arguments.job:
        _refuse_misspelling(parser, arguments.job, COMMANDS)
    return arguments
