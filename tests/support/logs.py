"""One model-written conversation with a tool, as each kind of log would hold it."""

import json
from datetime import UTC, datetime

SYSTEM, ASKED, RESULT, REPLY = "Be brief.", "Où est la commande 7?", '{"city": "Lyon"}', "It is in Lyon."
ARGUMENTS = {"order": 7}
SCHEMA = {"type": "object", "properties": {"order": {"type": "number", "minimum": 0.5}}}
FUNCTION = {"name": "track", "description": "Finds an order.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
# The id is the one that is made for a format without ids, so that every format gives one conversation.
CALL_ID = "call00001"
CALLED = {"name": "track", "arguments": json.dumps(ARGUMENTS)}
MESSAGES = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi"},
    {"role": "user", "content": ASKED},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": CALL_ID, "type": "function", "function": CALLED}],
    },
    {"role": "tool", "tool_call_id": CALL_ID, "content": RESULT},
]
ANSWERED = {"role": "assistant", "content": REPLY}
START = 1_700_000_000
REQUEST = {"model": "big", "messages": MESSAGES, "tools": TOOLS, "tool_choice": "auto"}
USAGE = {"prompt_tokens": 90, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 60}}
RESPONSE = {
    "id": "chatcmpl-1",
    "created": START,
    "model": "big-1",
    "choices": [{"index": 0, "message": ANSWERED | {"refusal": None}, "finish_reason": "stop"}],
    "usage": USAGE,
}


def chat(question, reply="Yes.", **fields):
    return {
        "messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
    } | fields


def fine_tuning():
    return {"messages": [*MESSAGES, ANSWERED | {"weight": 1}], "tools": TOOLS}


def legacy_functions():
    call = {"role": "assistant", "function_call": CALLED}
    result = {"role": "function", "name": "track", "content": RESULT}
    return {"messages": [*MESSAGES[:4], call, result, ANSWERED], "functions": [FUNCTION]}


def batch_input(name="a", body=REQUEST, url="/v1/chat/completions"):
    return {"custom_id": name, "method": "POST", "url": url, "body": body}


def batch_output(name="a", body=RESPONSE, status=200):
    return {"id": "b", "custom_id": name, "response": {"status_code": status, "body": body}, "error": None}


def sharegpt():
    turns = [("human", "Hello"), ("gpt", "Hi"), ("human", ASKED)]
    turns += [("function_call", json.dumps({"name": "track", "arguments": ARGUMENTS}))]
    turns += [("observation", RESULT), ("gpt", REPLY)]
    listed = [{"from": who, "value": text} for who, text in turns]
    return {"system": SYSTEM, "conversations": listed, "tools": json.dumps([FUNCTION])}


def responses():
    items = [
        {"role": "user", "content": "Hello"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]},
        {"role": "user", "content": [{"type": "input_text", "text": ASKED}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc_1", "call_id": CALL_ID} | CALLED,
        {"type": "function_call_output", "call_id": CALL_ID, "output": RESULT},
    ]
    request = {
        "model": "big",
        "instructions": SYSTEM,
        "input": items,
        "tools": [{"type": "function"} | FUNCTION],
    }
    usage = {"input_tokens": 90, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 60}}
    return {"request": request, "response": responded("resp_1", REPLY) | {"usage": usage}}


def responded(name, text):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    output = [{"type": "reasoning", "summary": []}, message]
    return {"id": name, "created_at": START, "model": "big-1", "status": "completed", "output": output}


def anthropic():
    call = {"type": "tool_use", "id": CALL_ID, "name": "track", "input": ARGUMENTS}
    result = {"type": "tool_result", "tool_use_id": CALL_ID, "content": [{"type": "text", "text": RESULT}]}
    request = {
        "model": "big",
        "system": [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}],
        "messages": [
            *MESSAGES[1:4],
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Look it up."}, call]},
            {"role": "user", "content": [result]},
        ],
        "tools": [{"name": "track", "description": FUNCTION["description"], "input_schema": SCHEMA}],
        "tool_choice": {"type": "auto"},
    }
    usage = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 20}
    response = {"type": "message", "role": "assistant", "model": "big-1", "stop_reason": "end_turn"}
    response |= {"content": [{"type": "text", "text": REPLY}], "usage": usage | {"output_tokens": 5}}
    return {"timestamp": moment(0), "request": request, "response": response}


def litellm(**fields):
    return {
        "id": "chatcmpl-1",
        "trace_id": "s1",
        "call_type": "acompletion",
        "status": "success",
        "model": "big",
        "startTime": START,
        "completionStartTime": START + 0.5,
        "endTime": START + 2,
        "prompt_tokens": 90,
        "completion_tokens": 5,
        "messages": MESSAGES,
        "model_parameters": {"tools": TOOLS, "temperature": 0.7},
        "response": RESPONSE,
    } | fields


def moment(seconds, style="%Y-%m-%dT%H:%M:%S.%fZ"):
    return datetime.fromtimestamp(START + seconds, UTC).strftime(style)


def langfuse_api(**fields):
    return {
        "id": "o1",
        "traceId": "t1",
        "type": "GENERATION",
        "model": "big-1",
        "sessionId": "s1",
        "startTime": moment(0),
        "completionStartTime": moment(0.5),
        "endTime": moment(2),
        "input": json.dumps({"messages": MESSAGES, "tools": TOOLS}),
        "output": json.dumps(ANSWERED),
        "usageDetails": {"input": 30, "input_cached_tokens": 60, "output": 5, "total": 95},
    } | fields


def langfuse_export(**fields):
    style = "%Y-%m-%d %H:%M:%S.%f"
    return {
        "id": "o1",
        "trace_id": "t1",
        "type": "GENERATION",
        "provided_model_name": "big-1",
        "session_id": "s1",
        "start_time": moment(0, style),
        "completion_start_time": moment(0.5, style),
        "end_time": moment(2, style),
        "input": json.dumps(MESSAGES),
        "tool_definitions": {"track": json.dumps({"description": "Finds an order.", "parameters": SCHEMA})},
        "output": REPLY,
        "usage_details": {"input": 30, "input_cached_tokens": 60, "output": 5, "total": 95},
    } | fields


_SPAN_FACTS = {
    "gen_ai.response.model": "big-1",
    "gen_ai.conversation.id": "s1",
    "gen_ai.usage.input_tokens": 90,
    "gen_ai.usage.output_tokens": 5,
    "gen_ai.usage.cache_read.input_tokens": 60,
}


def flat_span():
    def said(role, text):
        return {"role": role, "parts": [{"type": "text", "content": text}]}

    call = {"type": "tool_call", "id": CALL_ID, "name": "track", "arguments": ARGUMENTS}
    messages = [said(turn["role"], turn["content"]) for turn in MESSAGES[1:4]]
    messages += [{"role": "assistant", "parts": [call]}]
    messages += [
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": CALL_ID, "response": RESULT}]}
    ]
    attributes = _SPAN_FACTS | {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": SYSTEM}]),
        "gen_ai.input.messages": json.dumps(messages),
        "gen_ai.tool.definitions": json.dumps([{"type": "function"} | FUNCTION]),
        "gen_ai.output.messages": json.dumps([said("assistant", REPLY) | {"finish_reason": "stop"}]),
    }
    times = {"start_time": moment(0), "end_time": moment(2)}
    return {"name": "chat big", "context": {"span_id": "0x1"}, "attributes": attributes} | times


def older_span():
    attributes = _SPAN_FACTS | {
        "gen_ai.completion.0.content": REPLY,
        "gen_ai.completion.0.finish_reason": "stop",
    }
    for number, turn in enumerate(MESSAGES):
        attributes |= {f"gen_ai.prompt.{number}.{name}": turn[name] for name in turn.keys() - {"tool_calls"}}
    attributes |= {f"gen_ai.prompt.4.tool_calls.0.{name}": value for name, value in CALLED.items()}
    function = FUNCTION | {"parameters": json.dumps(SCHEMA)}
    attributes |= {f"llm.request.functions.0.{name}": value for name, value in function.items()}
    return flat_span() | {"attributes": attributes}


def otlp():
    attributes = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in flat_span()["attributes"].items()
    ]
    times = {"startTimeUnixNano": f"{START}000000000", "endTimeUnixNano": f"{START + 2}000000000"}
    span = {"traceId": "t", "spanId": "1", "name": "chat big", "attributes": attributes, "status": {}} | times
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def record():
    asked = {"at": START + 2, "arrived_at": START, "question": ASKED, "sent": MESSAGES, "tools": TOOLS}
    reply = {"route": "cloud", "reply": REPLY, "finish_reason": "stop", "model": "big-1", "usage": USAGE}
    return asked | reply | {"latency_s": 2.0, "ttft_s": 0.5, "session": "s1"}


EVERY_FORMAT = {
    "fine-tuning": [fine_tuning()],
    "legacy functions": [legacy_functions()],
    "sharegpt": [sharegpt()],
    "batch": [batch_output(), batch_input()],
    "chat pair": [{"request": REQUEST, "response": RESPONSE}],
    "chat with its response": [REQUEST | {"response": RESPONSE}],
    "responses": [responses()],
    "anthropic": [anthropic()],
    "litellm": [litellm()],
    "langfuse api": [langfuse_api()],
    "langfuse page": [{"data": [langfuse_api()], "meta": {"page": 1}}],
    "langfuse export": [langfuse_export()],
    "flat span": [flat_span()],
    "older span": [older_span()],
    "otlp": [otlp()],
    "record": [record()],
}
