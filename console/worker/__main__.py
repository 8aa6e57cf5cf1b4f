"""The worker process: one task from stdin, events on stdout, everything else to the log on stderr."""

import asyncio
import gc
import importlib
import logging
import os
import sys

from console.worker.link import Link


def main() -> None:
    link = Link()
    # Collecting after every 700 allocations, the default, stalls requests in flight and shows in their timings.
    gc.set_threshold(50_000)
    # Torch's threads spin while they wait for each other. By default they spin so long that one core taken by
    # another program slows decoding forty times; with this, four times, and an idle machine is no slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # In a file, each step of a progress bar is a line.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("console").setLevel(logging.INFO)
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
