"""OpenTelemetry's spans of model calls, in OTLP JSON or flat, by today's GenAI conventions or the older ones."""

from collections.abc import Iterator
from typing import Any

from console.datasets.logs.bodies import read_body
from console.datasets.logs.entry import Entry, Skip, UnusableError
from console.datasets.logs.fields import Fields, parsed, seconds_between
from console.datasets.logs.replies import finish_reason, usage_of, with_facts
from console.records import Usage

_CHAT_CALLS = ("chat", "generate_content")


def spans_in(export: dict[str, Any]) -> Iterator[Any]:
    for resource in export["resourceSpans"]:
        for scope in resource.get("scopeSpans") or ():
            yield from scope.get("spans") or ()


def is_span(row: Fields) -> bool:
    if row.get("span_id", "start_time_unix_nano") or "span_id" in row.part("context"):
        return row.get("attributes", "span_attributes", "start_time", "start_time_unix_nano") is not None
    return any(name.startswith("genai.") for name in _attributes(row).by_key)


def read(span: Fields) -> Entry:
    said = _attributes(span)
    operation = said.get("gen_ai.operation.name", "llm.request.type")
    if operation not in (None, *_CHAT_CALLS) or not any(name.startswith("genai.") for name in said.by_key):
        raise UnusableError(Skip.NOT_CHAT)
    status = str(span.part("status").get("code", "status_code") or span.get("status_code")).upper()
    if status == "2" or status.endswith("ERROR") or "error.type" in said:
        raise UnusableError(Skip.FAILED)
    replies = said.nested("gen_ai.output.messages") or _numbered(said, "genai.completion.")
    entry = read_body(_request(said), {"role": "assistant"} | replies[0] if replies else None)
    entry.id = span.name("span_id") or span.part("context").name("span_id")
    entry.session = said.name("gen_ai.conversation.id", "session.id")
    entry.asked_at = started = span.time("start_time_unix_nano", "start_time")
    reasons = said.nested("gen_ai.response.finish_reasons")
    entry.reply = with_facts(
        entry.reply,
        finish_reason=finish_reason(reasons[0] if isinstance(reasons, list) and reasons else reasons),
        model=said.name("gen_ai.response.model", "gen_ai.request.model"),
        usage=_usage(said),
        latency_s=seconds_between(started, span.time("end_time_unix_nano", "end_time")),
        ttft_s=said.number("gen_ai.response.time_to_first_chunk"),
    )
    return entry


def _request(said: Fields) -> Fields:
    system = said.nested("gen_ai.system_instructions")
    tools = said.nested("gen_ai.tool.definitions") or _numbered(said, "llm.request.functions.")
    wants_json = said.get("gen_ai.output.type") == "json"
    return Fields(
        {
            "system": system if isinstance(system, list) else said.get("gen_ai.system_instructions"),
            "messages": said.nested("gen_ai.input.messages")
            or _numbered(said, "genai.prompt.")
            or said.nested("gen_ai.prompt"),
            "tools": tools,
            "response_format": {"type": "json_object"} if wants_json else None,
        }
    )


def _usage(said: Fields) -> Usage | None:
    return usage_of(
        said.number("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        said.number("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        said.number("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    )


def _attributes(span: Fields) -> Fields:
    """OTLP lists them with their types. Other exporters give an object, or put them in the row itself."""
    given = span.nested("attributes", "span_attributes")
    if isinstance(given, list) and all(isinstance(one, dict) and "key" in one for one in given):
        given = {one["key"]: _untyped(one.get("value")) for one in given}
    return Fields(given) if isinstance(given, dict) else span


def _untyped(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "arrayValue" in value:
        return [_untyped(one) for one in value["arrayValue"].get("values", ())]
    if "kvlistValue" in value:
        return {one["key"]: _untyped(one.get("value")) for one in value["kvlistValue"].get("values", ())}
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


def _numbered(said: Fields, prefix: str) -> list[dict[str, Any]]:
    """The older conventions spell a list out, as in `gen_ai.prompt.0.role`. The names here are `column_key`s."""
    items: dict[int, dict[str, Any]] = {}
    for name, value in said.by_key.items():
        number, _, rest = name.removeprefix(prefix).partition(".")
        if name.startswith(prefix) and number.isdecimal():
            items.setdefault(int(number), {})[rest] = value
    return [_item(Fields(items[number])) for number in sorted(items)]


def _item(flat: Fields) -> dict[str, Any]:
    names = ("role", "content", "tool_call_id", "finish_reason", "id", "name", "arguments")
    item = {name: flat.get(name) for name in (*names, "description", "parameters") if name in flat}
    parts = parsed(item.get("content"))
    if isinstance(parts, list) and parts and all(isinstance(one, dict) and "type" in one for one in parts):
        item["content"] = parts
    return item | {"tool_calls": _numbered(flat, "toolcalls.")}
