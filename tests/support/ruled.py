"""Sums of which some are private, some too long for the edge, and some the turns of conversations."""

import random

from tests.support.conversations import CALL
from tests.support.routing import PRICE
from tests.support.server import Refusal, chunk, usage

SECRET = "zanzibar 90417 quokka@example.com"
PADDING = "with a long preamble"


def number_in(body):
    asked = next(one["content"] for one in reversed(body["messages"]) if one["role"] == "user")
    return int(asked.partition("What is ")[2].split()[0]), asked


def is_hard(number):
    """Nothing in the question shows it."""
    return random.Random(number).random() < 0.25


def answering(number, logprob=-0.01):
    sent = chunk(f"Answer: {number}")
    sent["choices"][0]["logprobs"] = {"content": [{"logprob": logprob}]}
    return [sent, chunk(finish="stop"), usage(10, 1)]


def edge(body):
    """The model `roomy` takes any prompt. `useless` is always wrong, and `perfect` never. Tools make it right."""
    number, asked = number_in(body)
    if PADDING in asked and body["model"] != "roomy":
        return Refusal(400, {"message": "This is over the context length."})
    struggles = is_hard(number) and body["messages"][-1]["role"] == "user"
    wrong = {"useless": True, "perfect": False}.get(body["model"], struggles)
    return answering(number + 1 + wrong, -1.0 if wrong else -0.01)


def cloud(body):
    return answering(number_in(body)[0] + 1)


def rows(count, private=False, too_long=False, turns=1):
    """With several `turns`, the last of each conversation is the result of a tool call."""
    for number in range(count):
        marks = [SECRET] * (private and number % 10 == 3) + [PADDING] * (too_long and number % 10 == 6)
        row = {"question": " ".join([*marks, f"What is {number} + 1?"]), "answer": number + 1}
        if turns > 1:
            messages = [{"role": "user", "content": row.pop("question")}]
            if number % turns == turns - 1:
                messages += [{"role": "assistant", "tool_calls": [CALL]}]
                messages += [{"role": "tool", "tool_call_id": "c1", "content": "4"}]
            row |= {"messages": messages, "session_id": f"Łódź\n{number // turns}"}
        yield row


def write_job(workspace, serve, questions, router="cascade", **sections):
    workspace.questions(questions)
    workspace.edge, workspace.cloud = serve(edge), serve(cloud)
    sides = {
        "edge": workspace.edge.side(price={"input": 0.1, "output": 0.1}),
        "cloud": workspace.cloud.side(model="large", price=PRICE),
    }
    return workspace.write(router, **sides, **sections)
