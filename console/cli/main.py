"""The entry point: parses the command line, hands over to one command, and turns errors into exit codes."""

import gc
import importlib
import os
import signal
import sys
import time
import traceback
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from console.cli import exits
from console.cli.arguments import parse_arguments
from console.errors import OperatorError
from console.store.location import log_folder
from console.text import printable


def main(argv: list[str] | None = None) -> int:
    # A dataset is a great many small objects and no cycles, so the default of 700 only wastes time.
    gc.set_threshold(50_000)
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if argv is None:
        # It then cleans up as on Ctrl-C. A container's first process would otherwise ignore it.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    module = f"console.cli.{arguments.command.replace('-', '_')}"
    try:
        code: int = importlib.import_module(module).run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return exits.INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return exits.FAILED
    except OperatorError as error:
        _report(str(error), arguments)
        return exits.BAD_INPUT
    except Exception as error:
        log = _log_traceback(arguments.db)
        where = f"The traceback is in {log}." if log else "Add --debug for the traceback."
        _report(f"unexpected {type(error).__name__}: {error}. {where}", arguments)
        return exits.FAILED
    return code


def _report(message: str, arguments: Namespace) -> None:
    if arguments.debug:
        traceback.print_exc()
    print(f"error: {printable(message)}", file=sys.stderr)


def _log_traceback(store: Path) -> Path | None:
    log = log_folder(store) / "console.log"
    with suppress(OSError):
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(f"{time.ctime()}\n{traceback.format_exc()}\n")
        return log
    return None
