"""Conversations for tests. All of them are model-written."""

from console.conversation import Conversation, ReplyForm
from console.records import Question

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Tells the weather.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Łódź"}'}}


def after(*asked, system=None, said="Shall I go on?", **form):
    """The conversation in which the user has asked these, and had the same reply to each."""
    turns = [{"role": "system", "content": system}] if system else []
    for text in asked:
        turns += [{"role": "user", "content": text}, {"role": "assistant", "content": said}]
    return Conversation(tuple(turns), form=ReplyForm.of(form))


def with_tools(text="Do I need a coat?"):
    """A question that has every part: a system prompt, an earlier turn, a call, its result and a format."""
    earlier = after(
        "I land in Poland at [b]noon[/b].", system="Be brief.", said="Have a good flight."
    ).earlier
    later = (
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "4 degrees and sleet"},
    )
    form = ReplyForm.of({"tools": [WEATHER], "response_format": {"type": "json_object"}})
    return Question("coat", text, conversation=Conversation(earlier, later, form), session="trip")
