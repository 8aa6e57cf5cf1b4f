"""The grading process. It reads pickled batches of replies, and writes one line for each grade."""

import json
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

LOADING, READY = "loading", "ready"
"""Lines that stop and start the time limit's clock, since importing a library is no fault of a reply's."""


def _say(line: str) -> None:
    os.write(1, f"{line}\n".encode())


@cache
def _algebra() -> Callable[[str, str], bool]:
    _say(LOADING)
    # Algebra is the only heavy grading, and it must not take a core from a model that is being timed.
    if sys.platform != "win32":
        os.nice(10)
    from console.graders.algebra import same_formula

    same_formula("x + 1", "1 + x")  # The parser and sympy load more on first use.
    _say(READY)
    return same_formula


def main() -> None:
    # Imported here, because the worker imports this module too.
    from console.graders.grade import grade_reply

    sys.stdout = sys.stderr  # Whatever a library prints goes to the log.
    _say(READY)
    with suppress(EOFError, BrokenPipeError):
        while True:
            for expected, reply, finish_reason, calls in pickle.load(sys.stdin.buffer):
                grade = grade_reply(expected, reply, finish_reason, lambda *pair: _algebra()(*pair), calls)
                _say(json.dumps([grade.status, grade.prediction]))


if __name__ == "__main__":
    main()
