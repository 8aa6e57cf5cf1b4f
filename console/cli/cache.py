"""`cloudedge-console cache`: opens the cache inspector."""

from argparse import Namespace

from console.cli import screen


def run(arguments: Namespace) -> int:
    return screen.run(arguments, first_screen="cache")
