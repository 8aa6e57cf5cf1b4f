"""Sets up a process that is going to run and time models: a worker, or a replica on a cluster's node."""

import gc
import logging
import os


def prepare_for_inference() -> None:
    # Collecting after every 700 allocations, the default, stalls requests in flight and shows in their timings.
    gc.set_threshold(50_000)
    # Torch's threads spin while they wait for each other. By default they spin so long that one core taken by
    # another program slows decoding forty times; with this, four times, and an idle machine is no slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # In a file, each step of a progress bar is a line.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("console").setLevel(logging.INFO)
