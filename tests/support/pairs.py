"""Lines of a gateway's record, with and without a shadow. The edge in them is wrong on every third sum."""

import json

from tests.support.routing import question


def _reply(number, side):
    hard = side == "edge" and number % 3 == 0
    return {
        "route": side,
        "model": "small" if side == "edge" else "large",
        "reply": f"The {side} says {number + 1 + hard}.",
        "tool_calls": [],
        "finish_reason": "stop",
        "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        "latency_s": 0.5 if side == "edge" else 2.0,
    } | ({"logprobs": [-0.01, -1.0 if hard else -0.01]} if side == "edge" else {})


def unpaired(number, route="edge", **fields):
    at, sent = 1_750_000_000.0 + 60 * number, [{"role": "user", "content": question(number)}]
    asked = {"at": at + 1, "arrived_at": at, "question": question(number), "sent": sent, "reason": "score"}
    return asked | _reply(number, route) | fields


def paired(number, route="edge", **fields):
    return unpaired(number, route, shadow=_reply(number, "cloud" if route == "edge" else "edge"), **fields)


def write_record(folder, lines):
    file = folder / "record.jsonl"
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return file
