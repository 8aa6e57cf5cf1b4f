"""The worker process: one task from stdin, events on stdout, everything else to the log on stderr."""

import asyncio
import importlib
import logging
import os
import sys

from console.backends.process import prepare_for_inference
from console.worker.link import Link


def main() -> None:
    link = Link()
    prepare_for_inference()
    task = link.read_task()
    loop = asyncio.new_event_loop()
    code = 0
    try:
        loop.run_until_complete(importlib.import_module(f"console.worker.{task.module}").run(task, link))
    except BaseException:
        logging.exception("the worker failed")
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    # All is committed. An ordinary exit would wait for a thread that is still downloading or loading.
    os._exit(code)


if __name__ == "__main__":
    main()
