"""`/v1/responses` on a real gateway, through the openai SDK."""

import json
from typing import Literal

import openai
import pytest
from pydantic import BaseModel

from tests.support.gateway import Gateway
from tests.support.models import SMALL, user
from tests.support.responses import checked_events, checked_response, outline
from tests.support.server import Refusal, chunk, reply, usage
from tests.support.workspace import wait_for

ADDRESS = "ada@lovelace.org"
NOW = {"type": "function", "name": "now"}


class Add(BaseModel):
    a: int


class Weather(BaseModel):
    city: Literal["Oslo", "Lima"]
    hot: bool


def adds_with_a_tool(body):
    if (last := body["messages"][-1])["role"] == "tool":
        return reply(json.dumps({"a": int(last["content"])}))
    pieces = [
        {"id": "c1", "function": {"name": "Add", "arguments": '{"a"'}},
        {"function": {"arguments": ": 1}"}},
    ]
    calls = (chunk(tool_calls=[{"index": 0, **one}]) for one in pieces)
    return [chunk(reasoning_content="Use it."), *calls, chunk(finish="tool_calls"), usage(7, 3)]


def test_each_of_the_sdks_ways_runs_a_tool_loop_and_learns_of_a_failure(workspace, serve):
    server = serve(adds_with_a_tool)
    gateway = Gateway(workspace.write(edge=server.side()))
    responses = gateway.client.responses

    def streamed(**fields):
        with responses.stream(**fields, text_format=Add) as stream:
            return stream.get_final_response()

    def parsed(**fields):
        return responses.parse(**fields, text_format=Add)

    def as_events(**fields):
        return list(responses.create(**fields, stream=True))[-1].response

    # These two take the SDK's own form of a tool, and add what they parse to the items that go back.
    parsing, function = (streamed, parsed), openai.pydantic_function_tool(Add)
    for ask in (responses.create, as_events, *parsing):
        tool = function if ask in parsing else {"type": "function", **function["function"]}
        fields = {"model": "any", "instructions": "Be brief.", "tools": [tool]}
        first = ask(input="Add.", **fields)
        assert outline(first) == [("reasoning_text", "Use it."), ("call", "Add", '{"a": 1}')]
        result = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "2"}
        second = ask(input=(so_far := [*user("Add."), *first.output, result]), **fields)
        assert second.output_text == '{"a": 2}' and (ask not in parsing or second.output_parsed == Add(a=2))
        ask(input=[*so_far, *second.output, *user("Again.")], **fields)
        call = {"id": "c1", "type": "function", "function": {"name": "Add", "arguments": '{"a": 1}'}}
        assert server.bodies[-1]["messages"] == [
            {"role": "system", "content": "Be brief."},
            *user("Add."),
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "2"},
            {"role": "assistant", "content": '{"a": 2}'},
            *user("Again."),
        ]
    assert server.bodies[-1]["response_format"]["json_schema"]["name"] == "Add"

    server.respond = lambda body: [chunk("Half"), 0.05, {"error": {"message": "overloaded", "code": 503}}]
    with pytest.raises(openai.APIError, match="overloaded"):
        streamed(model="any", input="Hi")
    *_, error, end = checked_events(gateway.fetch("/v1/responses", b'{"input": "Hi", "stream": true}')[1])
    assert (error.code, end.type, end.response.output_text) == ("edge_unavailable", "response.failed", "Half")
    assert end.response.output[0].status == "incomplete"

    server.respond = lambda body: Refusal(400, {"message": "Too long", "code": "context_length_exceeded"})
    for fields, param in (({}, "input"), ({"previous_response_id": first.id}, "previous_response_id")):
        with pytest.raises(openai.BadRequestError) as refusal:
            responses.create(model="any", input="Hi", stream=True, **fields)
        assert refusal.value.param == param
    with pytest.raises(openai.NotFoundError, match="POST /v1/chat/completions, POST /v1/responses"):
        responses.retrieve(first.id)


def test_both_routes_have_the_same_rules_headers_record_and_metrics(workspace, serve):
    edge, cloud = serve(lambda body: reply("From the edge.")), serve(lambda body: reply("From the cloud."))
    sections = {"rules": {"private": True}, "serve": {"record": "kept.jsonl"}}
    router = {"name": "random", "threshold": 0}
    gateway = Gateway(workspace.write(router, edge=edge.side(), cloud=cloud.side(model="large"), **sections))
    create = gateway.client.responses.with_raw_response.create

    headers, completion = gateway.ask("Hi", max_completion_tokens=9)
    raw = create(model="any", input="Hi", max_output_tokens=9)
    response = checked_response(json.loads(raw.text))
    assert (response.model, response.cloudedge) == ("large", completion.cloudedge)
    assert all(raw.headers[name] == headers[name] for name in headers if name.startswith("x-cloudedge-"))
    assert cloud.bodies[0] == cloud.bodies[1]

    call = {"type": "function_call", "call_id": "c1", "name": "now", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c1", "output": "noon"}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": ADDRESS}]}
    private = [
        {"input": user([{"type": "input_text", "text": ADDRESS}])},
        {"input": [*user("Hi"), call | {"arguments": json.dumps({"to": ADDRESS})}, result]},
        {"input": [*user("Hi"), call, result | {"output": ADDRESS}]},
        {"input": [*user("Hi"), thought, call, result]},
        {"instructions": ADDRESS},
        {"tools": [NOW | {"description": ADDRESS}]},
        {"text": {"format": {"type": "json_schema", "name": "to", "schema": {"const": ADDRESS}}}},
        {"user": ADDRESS},
        {"extra_headers": {"x-cloudedge-private": "true"}},
    ]
    for fields in private:
        raw = create(**{"model": "any", "input": "Hi", "stream": True} | fields)
        created, *_ = raw.parse()
        assert raw.headers["x-cloudedge-reason"] == created.response.cloudedge["reason"] == "private", fields
    assert (len(edge.bodies), len(cloud.bodies)) == (len(private), 2)

    record, count = workspace.folder / "kept.jsonl", len(private) + 2
    wait_for(lambda: len(gateway.status()["latest"]) == record.read_text().count("\n") == count)
    assert {one["outcome"] for one in gateway.status()["latest"]} == {"ok"}
    by_chat, by_responses, *_ = map(json.loads, record.read_text().splitlines())
    times = dict.fromkeys(("at", "arrived_at", "latency_s"))
    assert by_chat | times == by_responses | times and ADDRESS not in record.read_text()


@pytest.mark.slow
def test_a_real_local_model_streams_keeps_to_a_schema_and_is_cut_off(workspace):
    gateway = Gateway(workspace.write(edge={"backend": "huggingface", "model": SMALL, "max_tokens": 30}))
    responses, asked = gateway.client.responses, "What is the capital of France?"
    body = {"input": asked, "stream": True, "max_output_tokens": 12}
    events = checked_events(gateway.fetch("/v1/responses", json.dumps(body).encode())[1])
    chat = gateway.ask(asked, max_tokens=12)[1]
    assert "Paris" in events[-1].response.output_text == chat.choices[0].message.content
    assert events[-1].response.usage.total_tokens == chat.usage.total_tokens

    cut = responses.create(model="any", input=asked, max_output_tokens=2)
    assert (cut.incomplete_details.reason, cut.usage.output_tokens) == ("max_output_tokens", 2)
    weather = responses.parse(model="any", input="Is it hot in Lima?", text_format=Weather)
    assert isinstance(weather.output_parsed, Weather)
    with pytest.raises(openai.BadRequestError) as refusal:
        responses.create(model="any", input=asked, tools=[NOW])
    assert refusal.value.param == "tools"
