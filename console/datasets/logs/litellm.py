"""LiteLLM's standard logging payload, and the rows of its spend logs."""

from console.datasets.logs.bodies import read_body
from console.datasets.logs.entry import Entry, Skip, UnusableError
from console.datasets.logs.fields import Fields, seconds_between
from console.datasets.logs.replies import as_response, check_succeeded, read_usage, with_facts

_CHAT_CALLS = ("completion", "acompletion", "responses", "aresponses", "anthropic_messages")


def is_litellm(row: Fields) -> bool:
    if "call_type" in row:
        return row.get("messages", "model", "model_parameters") is not None
    return "messages" in row and "start_time" in row and row.get("end_time", "model_parameters") is not None


def read(row: Fields) -> Entry:
    check_succeeded(row)
    if row.get("call_type") not in (None, *_CHAT_CALLS):
        raise UnusableError(Skip.NOT_CHAT)
    request = row.part("proxy_server_request", "model_parameters")
    if messages := row.nested("messages"):
        request |= {"messages": messages if isinstance(messages, list | str) else [messages]}
    entry = read_body(request, as_response(row.get("response")))
    entry.id, entry.session = row.name("id", "request_id"), row.name("session_id", "trace_id")
    entry.asked_at = started = row.time("start_time")
    if entry.reply and not entry.reply.usage:
        usage = read_usage(row.part("metadata").part("usage_object")) or read_usage(row)
        entry.reply = with_facts(entry.reply, usage=usage)
    # A reply from the proxy's own cache says nothing about the model's speed.
    timed_from = None if row.is_true("cache_hit") else started
    latency_s = seconds_between(timed_from, row.time("end_time"))
    ttft_s = seconds_between(timed_from, row.time("completion_start_time"))
    # For a reply that was not streamed, LiteLLM gives its end as the time of its first token.
    ttft_s = None if ttft_s == latency_s else ttft_s
    entry.reply = with_facts(entry.reply, model=row.name("model"), latency_s=latency_s, ttft_s=ttft_s)
    return entry
