"""The command line's grammar. It imports nothing slow, so that `--help` is instant."""

from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any

from console.store.location import store_path
from console.text import nearest

PROGRAM = "cloudedge-console"
COMMANDS = {
    "cache": "open the cache inspector",
    "doctor": "show what this machine can run, and how to get the rest",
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
        arguments = _command_parser(command).parse_args(rest, Namespace(command=command))
    else:
        arguments = _parse_run(argv)
    arguments.db = store_path(arguments.db)
    return arguments


def _first_word(argv: list[str]) -> str | None:
    """The first argument that is neither an option nor an option's value."""
    for before, word in zip(["", *argv], argv, strict=False):
        if not word.startswith("-") and before not in ("--db", "--set", "--outcomes"):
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
        "job", nargs="?", type=Path, metavar="JOB", help="a job file (default: the starter job)"
    )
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
    if command == "cache":
        _add_job(parser)
    else:
        _add_json(parser)
    _add_common(parser)
    return parser


def _parse_run(argv: list[str]) -> Namespace:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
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
    arguments.command = "batch" if arguments.batch or arguments.dry_run else "screen"
    if arguments.command == "screen" and (arguments.json or arguments.outcomes):
        parser.error("--json and --outcomes need --batch")
    if arguments.dry_run and arguments.outcomes:
        parser.error("--dry-run has no outcomes to write. Drop --outcomes")
    job = arguments.job
    if job and not job.suffix and (meant := nearest(str(job), COMMANDS, cutoff=0.75)) and not job.exists():
        parser.error(f"{job} is neither a job file nor a command. Did you mean {meant}?")
    return arguments
