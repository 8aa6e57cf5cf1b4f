"""`console.cli.cache_diff`, which is now a part of `console.cli.cache`."""

from argparse import Namespace

from console.cli import cache


def run(arguments: Namespace) -> int:
    return cache.run(Namespace(**vars(arguments) | {"action": "diff"}))
