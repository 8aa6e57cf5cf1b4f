"""Checks a response and its events against the openai SDK's own types, which the SDK itself does not enforce."""

import json
from functools import cache

from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter


@cache
def _event_type():
    return TypeAdapter(ResponseStreamEvent)


def checked_response(body):
    return Response.model_validate(body, strict=True)


def checked_events(stream):
    """From the text of a whole stream."""
    events = []
    for number, block in enumerate(stream.removesuffix("\n\n").split("\n\n")):
        name, data = block.split("\n")
        events.append(_event_type().validate_python(json.loads(data.removeprefix("data: ")), strict=True))
        assert (f"event: {events[-1].type}", events[-1].sequence_number) == (name, number)
    return events


def outline(response):
    """Each output item as its kind and what it says."""

    def said(item):
        if item.type == "function_call":
            return "call", item.name, item.arguments
        (part,) = item.content or item.summary
        return part.type, part.refusal if part.type == "refusal" else part.text

    return list(map(said, response.output))
