"""`cloudedge-console [JOB]`: opens the console."""

import sys
from argparse import Namespace

from console.cli import exits
from console.config.document import JobDocument, Override
from console.config.resolve import resolve
from console.errors import InputError


def run(arguments: Namespace, first_screen: str = "setup") -> int:
    document = JobDocument.load(arguments.job, map(Override.parse, arguments.overrides))
    # A fault in the file is best read here, with its line. The form cannot mend a misspelt key.
    resolve(document)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("the console needs a terminal. Use --batch to run without one.")

    from console.tui.app import ConsoleApp

    app = ConsoleApp(document, arguments.db, getattr(arguments, "cache_mode", "use"), first_screen)
    app.run()
    return app.return_code or exits.DONE
