"""A log of requests for sums, and scripted judges of replies to them."""

import re

from tests.support.server import asked_number, reply


def logged(number, answer=None, **fields):
    """One row as LiteLLM logs it."""
    message = {"role": "assistant", "content": answer or f"It is {number + 1}, as you can check."}
    return {
        "id": f"call-{number}",
        "call_type": "acompletion",
        "status": "success",
        "model": "large-2025-01-31",
        "messages": [{"role": "user", "content": f"What is {number} + 1?"}],
        "response": {"choices": [{"message": message, "finish_reason": "stop"}]},
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "startTime": 1_750_000_000.0 + number,
        "endTime": 1_750_000_002.0 + number,
    } | fields


def right_below(limit):
    """An edge that can add only small numbers."""
    return lambda body: reply(f"I say {asked_number(body) + (1 if asked_number(body) < limit else 3)}.")


def replies_in(body):
    prompt = body["messages"][-1]["content"]
    return [
        re.search(rf"reply {name} begins (\w+) ---\n(.*)\n--- reply {name} ends \1", prompt, re.S)[2]
        for name in "AB"
    ]


def fair(body):
    wanted = str(asked_number(body) + 1)
    first, second = (wanted in re.findall(r"\d+", text) for text in replies_in(body))
    return reply(f"I did the sum. {'[[tie]]' if first == second else '[[A]]' if first else '[[B]]'}")


def says(text):
    return lambda body: reply(text)
