"""Records with plain values, for tests that care about one field."""

from console.records import Answer, Conditions, Timing, Usage


def answer(text="4", finish="stop", **fields):
    plain = {
        "usage": Usage(10, 5),
        "timing": Timing(1.0, 0.2, 0.8, 4),
        "conditions": Conditions("a laptop", 1),
        "created_at": 100.0,
    }
    return Answer(text, finish, **plain | fields)
