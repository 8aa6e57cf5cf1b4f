"""What the gateway records can be replayed as it was first sent."""

import json

from console.conversation import ToolCall
from console.records import Usage
from tests.support import logs
from tests.support.gateway import Gateway
from tests.support.server import chunk, reply, usage
from tests.support.workspace import wait_for

FORM = {
    "tools": logs.TOOLS,
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "response_format": {"type": "json_schema", "json_schema": {"name": "place", "schema": logs.SCHEMA}},
}
ARGUMENTS = '{"order":7}'


def calls_and_then_answers(body):
    if body["messages"][-1]["role"] == "tool":
        return reply(logs.REPLY, finish="length")
    call = {"index": 0, "id": "c1", "function": {"name": "track", "arguments": ARGUMENTS}}
    counts = usage(90, 5, prompt_tokens_details={"cached_tokens": 60})
    return [chunk(tool_calls=[call]), chunk(finish="tool_calls"), counts]


def test_a_recorded_conversation_with_tools_reaches_the_model_as_it_first_did(workspace, serve):
    server, file = serve(calls_and_then_answers), workspace.folder / "kept.jsonl"
    gateway = Gateway(workspace.write(edge=server.side()), "--set", f"serve.record={file}")
    fields = FORM | {"extra_headers": {"x-cloudedge-session": "s1"}}
    _, first = gateway.ask(logs.MESSAGES[:4], temperature=0.5, user="private", **fields)
    result = {"role": "tool", "tool_call_id": "c1", "content": logs.RESULT}
    gateway.ask([*logs.MESSAGES[:4], first.choices[0].message.to_dict(), result], stream=True, **fields)
    wait_for(lambda: file.read_text().count("\n") == 2)

    called, streamed = map(json.loads, file.read_text().splitlines())
    assert (called["sampling"], called["reason"], called["ttft_s"]) == ({"temperature": 0.5}, "score", None)
    assert called["arrived_at"] < called["at"] and "private" not in file.read_text()
    assert 0 < streamed["ttft_s"] <= streamed["latency_s"]

    calling, answering = workspace.plan(f"dataset.path={file}").runs[0].dataset.questions
    assert (calling.session, calling.asked_at, calling.gold) == ("s1", called["arrived_at"], None)
    assert calling.recorded.tool_calls == (ToolCall("track", ARGUMENTS),)
    assert (calling.recorded.usage, calling.recorded.side) == (Usage(90, 5, False, 60), "edge")
    assert (answering.recorded.text, answering.recorded.finish_reason) == (logs.REPLY, "length")

    def prompts():
        return [{name: body[name] for name in ("messages", *FORM)} for body in server.bodies]

    served = prompts()
    server.forget()
    workspace.run("--set", f"dataset.path={file}", "--set", "dataset.grader=none")
    assert sorted(prompts(), key=lambda one: len(one["messages"])) == served
