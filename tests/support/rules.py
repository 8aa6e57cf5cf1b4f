"""Sides whose routes a test can steer from the text of a turn, and the turns of conversations with them."""

from console.conversation import text_of
from tests.support.conversations import CALL
from tests.support.server import Refusal, chunk, reply, usage

BY_WORDS = {"name": "cascade", "threshold": 0.5}
"""With `edge_model`, it sends a turn to the cloud exactly when that says "hard"."""
CARD, EMAIL = "4111 1111 1111 1111", "ada@example.org"
FAULTS = {
    "down": Refusal(503),
    "long": Refusal(400, {"message": "The context length is exceeded."}),
    "beyond": Refusal(400, {"message": "This model does not support tools."}),
}


def edge_model(body):
    said = text_of(body["messages"][-1])
    if fault := next((refusal for word, refusal in FAULTS.items() if f"edge {word}" in said), None):
        return fault
    text = chunk("From the edge.")
    text["choices"][0]["logprobs"] = {"content": [{"logprob": -3.0 if "hard" in said else -0.01}]}
    return [text, chunk(finish="stop"), usage(10, 1)]


def cloud_model(body):
    return Refusal(503) if "cloud down" in text_of(body["messages"][-1]) else reply("From the cloud.")


def chat(*turns):
    """Each turn is the user's, unless it starts with "result", when it is a tool's."""
    messages = []
    for text in turns:
        if text.startswith("result"):
            messages.append({"role": "assistant", "content": None, "tool_calls": [CALL]})
            messages.append({"role": "tool", "tool_call_id": CALL["id"], "content": text})
        else:
            messages += [{"role": "assistant", "content": "Go on."}] if messages else []
            messages.append({"role": "user", "content": text})
    return messages


def requests_of(*turns):
    return [chat(*turns[:count]) for count in range(1, len(turns) + 1)]


def sides(serve):
    edge, cloud = serve(edge_model), serve(cloud_model)
    sections = {
        "edge": edge.side(max_retries=0, concurrency=8),
        "cloud": cloud.side(model="large", max_retries=0, concurrency=8),
    }
    return edge, cloud, sections
