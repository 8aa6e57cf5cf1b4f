import json

import pytest

from console.backends.retry import with_retries
from console.config.api import ApiSettings
from console.conversation import ReplyForm, ToolCall
from console.errors import CapabilityError, RequestError, UnwantedSettingError
from console.records import Sampling
from tests.support.models import started, user
from tests.support.server import Refusal, chunk, reply, usage

TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Tells the weather. " * 20}}]
WHOLE_FORM = {
    "tools": TOOLS,
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "response_format": {"type": "json_object"},
}


def piece(index=0, id=None, **function):
    return chunk(tool_calls=[{"index": index, "id": id, "function": function}])


async def ask(server, form=WHOLE_FORM, messages=None, logprobs=False, **fields):
    sampling = Sampling(64, logprobs=logprobs, form=ReplyForm.of(form))
    async with started(ApiSettings(**server.side(**fields))) as api:
        return await with_retries(lambda: api.ask(messages or user("Hi"), sampling), 0, lambda *_: None)


async def test_the_form_is_sent_and_a_reply_of_only_calls_is_finished_and_timed(serve):
    script = [
        piece(0, "a", name="weather", arguments=""),
        piece(1, "b", name="time"),
        piece(0, arguments='{"city": '),
        piece(0, arguments='"Oslo"}'),
        piece(0, "c", name="weather", arguments={"city": "Łódź"}),
        chunk(finish="tool_calls"),
        usage(9, 5),
    ]
    server = serve(lambda body: script)
    answer = await ask(server, logprobs=True)
    assert server.bodies[0].items() >= WHOLE_FORM.items()
    assert answer.tool_calls == (
        ToolCall("weather", '{"city": "Oslo"}'),
        ToolCall("time", "{}"),
        ToolCall("weather", '{"city": "Łódź"}'),
    )
    assert (answer.text, answer.finish_reason, answer.logprobs) == ("", "stop", ())
    assert answer.timing.ttft_s is not None


@pytest.mark.parametrize("begun", ["", '{"city": "Os'])
async def test_a_call_that_was_cut_off_is_no_call(serve, begun):
    calls = [piece(0, "a", name="time", arguments="{}"), piece(1, "b", name="weather", arguments=begun)]
    answer = await ask(serve(lambda body: [*calls, chunk(finish="length")]))
    assert (answer.tool_calls, answer.finish_reason) == ((ToolCall("time", "{}"),), "length")


async def test_estimates_count_tools_and_calls_and_a_key_in_a_call_is_masked(serve, monkeypatch):
    monkeypatch.setenv("OWN_KEY", key := "a-long-secret-key")
    arguments = json.dumps({"key": key, "more": "x" * 200})
    script = [piece(0, "a", name="weather", arguments=arguments[:15]), piece(arguments=arguments[15:])]
    server = serve(lambda body: [*script, chunk(finish="tool_calls")])
    called = {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": "y" * 400}}]}
    answer = await ask(server, messages=[*user("Hi"), called], api_key_env="OWN_KEY")
    assert json.loads(answer.tool_calls[0].arguments)["key"] == "[key]"
    assert answer.usage.estimated
    assert answer.usage.prompt_tokens > 200
    assert answer.usage.completion_tokens > 50


async def test_extra_body_may_add_to_a_form_but_not_change_it(serve):
    server = serve(lambda body: reply("ok"))
    await ask(server, {"tools": TOOLS}, extra_body={"tools": TOOLS, "tool_choice": "required"})
    with pytest.raises(UnwantedSettingError, match="extra_body sets tool_choice"):
        await ask(server, extra_body={"tool_choice": "none"})
    assert [body["tool_choice"] for body in server.bodies] == ["required"]


@pytest.mark.parametrize(
    ("status", "message", "field"),
    [
        (400, "registry.ollama.ai/library/gemma:2b does not support tools", "tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser', "tools"),
        (500, "tools param requires --jinja flag", "tools"),
        (404, "No endpoints found that support tool use.", "tools"),
        (400, "Unsupported parameter: 'parallel_tool_calls'", "parallel_tool_calls"),
        (400, "'response_format' of type 'json_schema' is not supported with this model.", "response_format"),
        (400, "Invalid schema for response_format 'x': 'oneOf' is not permitted.", None),
    ],
)
async def test_a_server_that_lacks_a_part_of_the_form_is_told_from_a_bad_schema(
    serve, status, message, field
):
    server = serve(lambda body: Refusal(status, {"message": message}))
    with pytest.raises(RequestError) as refused:
        await ask(server, WHOLE_FORM | {"tool_choice": "auto"})
    assert message.rstrip(".") in str(refused.value)
    assert (
        isinstance(refused.value, CapabilityError) == (f"needs {field}," in str(refused.value)) == bool(field)
    )
    assert len(server.bodies) == 1
