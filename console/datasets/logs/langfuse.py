"""Langfuse's observations, from its API or its storage export, and the traces that name their sessions."""

from typing import Any

from console.datasets.logs.bodies import is_chat, read_body
from console.datasets.logs.entry import Entry, Skip, Supplement, UnusableError
from console.datasets.logs.fields import Fields, fields_of, parsed, seconds_between
from console.datasets.logs.replies import as_response, read_usage, usage_of, with_facts
from console.datasets.logs.turns import checked
from console.records import Usage


def is_observation(row: Fields) -> bool:
    return row.get("type") == "GENERATION" or ("type" in row and "trace_id" in row and "start_time" in row)


def is_trace(row: Fields) -> bool:
    return "timestamp" in row and "id" in row and row.get("bookmarked", "html_path") is not None


def read_trace(row: Fields) -> Supplement:
    return Supplement(f"trace {row.name('id')}", session=row.name("session_id"), is_result=False)


def read(row: Fields) -> Entry:
    if str(row.get("type")).upper() != "GENERATION" or "embed" in str(
        row.get("model", "provided_model_name")
    ):
        raise UnusableError(Skip.NOT_CHAT)
    if str(row.get("level")).upper() == "ERROR":
        raise UnusableError(Skip.FAILED)
    entry = read_body(_request(row), _response(row))
    entry.id, entry.session = row.name("id"), row.name("session_id")
    entry.asked_at = started = row.time("start_time")
    entry.link = f"trace {row.name('trace_id')}"
    entry.reply = with_facts(
        entry.reply,
        model=row.name("model", "provided_model_name"),
        usage=_usage(row.part("usage_details") or row.part("usage")),
        latency_s=seconds_between(started, row.time("end_time")),
        ttft_s=seconds_between(started, row.time("completion_start_time")),
    )
    return entry


def _request(row: Fields) -> Fields:
    # The wrapper for OpenAI's client keeps the response format among the metadata.
    request = row.part("model_parameters") | {"tools": _defined_tools(row)}
    request |= {
        "response_format": row.part("metadata").get("response_format") or request.get("response_format")
    }
    logged = row.nested("input")
    if is_chat(logged):
        # The integration for LangChain lists each tool as a message.
        tools = [one["content"] for one in logged if _defines_a_tool(one)]
        turns = [one for one in logged if not _defines_a_tool(one)]
        return request | {"messages": turns, "tools": tools or request.get("tools")}
    if isinstance(logged, dict) and (body := Fields(logged)).get("messages", "input"):
        return request | body.by_key
    if isinstance(logged, dict | list):
        raise UnusableError(Skip.UNKNOWN if logged else Skip.NO_TEXT)
    if logged and checked(logged).startswith(('[{"', '{"messages"')):
        raise UnusableError(Skip.REDACTED)  # It is JSON that was cut off, as a spreadsheet cuts a long cell.
    return request | {"messages": logged}


def _defines_a_tool(turn: dict[str, Any]) -> bool:
    content = turn.get("content")
    return turn.get("role") == "tool" and isinstance(content, dict) and "function" in content


def _defined_tools(row: Fields) -> Any:
    defined = row.nested("tool_definitions")
    if isinstance(defined, dict):
        return [{"name": name} | parsed(rest) for name, rest in defined.items()]
    return defined or row.part("model_parameters").get("tools")


def _response(row: Fields) -> Any:
    output = row.get("output")
    if calls := row.nested("tool_calls"):
        names = row.nested("tool_call_names") or [None] * len(calls)
        listed = [{"name": name} | parsed(call) for name, call in zip(names, calls, strict=True)]
        response = as_response(output)
        if isinstance(response, str | None) or (isinstance(response, dict) and "choices" not in response):
            message = response if isinstance(response, dict) else {"content": response}
            return message | {"tool_calls": message.get("tool_calls") or listed}
    # Langfuse gives every output as text, so here a message may lack its role.
    is_message = fields_of(output).by_key.keys() == {"content"}
    return parsed(output) if is_message else as_response(output)


def _usage(counts: Fields) -> Usage | None:
    """Langfuse counts each token once, so `input` leaves out those under a name such as `input_cached_tokens`."""

    def all_of(word: str) -> float:
        return sum(counts.number(name) or 0 for name in counts.by_key if word in name and "cost" not in name)

    prompt, completion = counts.number("input"), counts.number("output")
    if prompt is None or completion is None:
        return read_usage(counts)
    if prompt + completion != counts.number("total"):
        prompt, completion = all_of("input"), all_of("output")
    cached = counts.number("input_cached_tokens", "cache_read_input_tokens", "input_cache_read")
    return usage_of(prompt, completion, cached)
