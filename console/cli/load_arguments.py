"""The flags of `load`."""

from argparse import ArgumentParser

from console.config.load import DEFAULT_DURATION_S, DEFAULT_LATENCY_S, rates
from console.config.values import number


def add_load(parser: ArgumentParser) -> None:
    about = "requests a second, a step for each (default: search for the capacity)"
    parser.add_argument("--rate", type=rates, action="extend", metavar="2,4,8", help=about)
    seconds = {
        "--duration": f"the length of each step (default: {DEFAULT_DURATION_S:g})",
        "--ttft": "a good request gets its first token within this (default: no limit)",
        "--latency": f"a good request gets its whole reply within this (default: {DEFAULT_LATENCY_S:g})",
    }
    for flag, about in seconds.items():
        parser.add_argument(flag, type=number(float), metavar="SECONDS", help=about)
    about = "of the arrivals, and of the order of the requests (default: 0)"
    parser.add_argument("--seed", type=number(int, True), metavar="N", help=about)
    parser.add_argument("--dry-run", action="store_true", help="print the plan and its cost, and stop")
