"""The body of a request to OpenAI's chat or Responses API or to Anthropic's, alone or beside its response.

A row of an OpenAI fine-tuning file is such a body, whose last message is the reply.
"""

import re
from typing import Any

from console.datasets.cells import listed
from console.datasets.columns import REPLY_COLUMNS
from console.datasets.logs.entry import Entry, Skip, UnusableError
from console.datasets.logs.fields import Fields, fields_of
from console.datasets.logs.forms import read_form
from console.datasets.logs.replies import (
    as_response,
    check_succeeded,
    json_reply,
    read_usage,
    reference,
    reply_turn,
    with_facts,
)
from console.datasets.logs.turns import read_turns, text_in

_TURNS = ("messages", "conversation", "input", "prompt")
_REQUESTS = ("request", "request_body", "body")
TIMES = ("timestamp", "time", "created_at", "created", "start_time", "at", "ts")
_OTHER_ENDPOINTS = re.compile(r"(?<!chat)/completions|/(?:embeddings|moderations|rerank|audio|images)\b")
_SESSIONS = ("session_id", "session", "conversation_id", "thread_id")


def is_chat(value: Any) -> bool:
    """Whether it is a list of turns, and not of passages or of options."""
    return isinstance(value, list) and any(
        isinstance(one, dict) and ("role" in one or "from" in one or "call_id" in one) for one in value
    )


def is_body(row: Fields) -> bool:
    if any(is_chat(row.nested(name)) for name in _TURNS):
        return True
    if "input" not in row or row.get("model", "instructions", "previous_response_id") is None:
        return False
    # A table of questions may have columns named input and model too, beside an output that is its gold answer.
    response = row.get(*REPLY_COLUMNS)
    return response is None or isinstance(next(iter(listed(as_response(response))), None), dict)


def is_pair(row: Fields) -> bool:
    request = _unwrapped(row.part(*_REQUESTS))
    return is_body(request) or ("model" in request and request.get(*_TURNS) is not None)


def read_body_row(row: Fields) -> Entry:
    check_succeeded(row)
    response = row.get(*REPLY_COLUMNS)
    if "choices" in row or isinstance(row.get("output"), list):
        # The response's own fields are in the row, beside the request's.
        response = row.by_key
    return _with_row(read_body(row, as_response(response), may_end_in_reply=True), row)


def read_pair(row: Fields) -> Entry:
    check_succeeded(row)
    request, response = row.part(*_REQUESTS), as_response(row.get(*REPLY_COLUMNS))
    check_endpoint(row.get("url", "path", "endpoint") or request.get("url", "path"))
    if "body" in (envelope := fields_of(response)):
        check_succeeded(envelope)
        response = envelope.nested("body")
    return _with_row(read_body(_unwrapped(request), response), row)


def read_body(request: Fields, response: Any = None, may_end_in_reply: bool = False) -> Entry:
    """Without `may_end_in_reply`, a last message from the assistant is a reply that the client has begun."""
    logged = next((value for name in _TURNS if is_chat(value := request.nested(name))), None)
    if "embed" in str(request.get("model")) or (logged is None and "prompt" in request):
        # The Responses API's `prompt` is one that the provider keeps.
        raise UnusableError(Skip.EARLIER_TURNS if request.part("prompt") else Skip.NOT_CHAT)
    if not (logged := logged or request.get("messages", "input")):
        raise UnusableError(Skip.NO_TEXT)
    if isinstance(logged, list) and not isinstance(logged[0], dict):
        raise UnusableError(Skip.NOT_CHAT)
    entry = Entry(read_turns(logged), read_form(request))
    entry.instructions = text_in(request.get("system", "instructions"))
    response = json_reply(response) if entry.form.response_format else response
    entry.reply_turn = reply_turn(response)
    if may_end_in_reply and not response and entry.messages and entry.messages[-1]["role"] == "assistant":
        last = entry.messages.pop()
        # The authors of a fine-tuning file give this weight to a reply that is not to be learned from.
        entry.reply_turn = None if logged[-1].get("weight") in (0, "0") else last
    entry.reply = reference(entry.reply_turn, response)
    entry.reply = with_facts(entry.reply, model=request.name("model"))
    _add_links(entry, request, fields_of(response if isinstance(response, dict) else None))
    return entry


def _add_links(entry: Entry, request: Fields, response: Fields) -> None:
    if response.get("object") == "list":
        raise UnusableError(Skip.NOT_CHAT)
    entry.reply_id, entry.follows = response.name("id"), request.name("previous_response_id")
    entry.asked_at = response.time("created", "created_at")
    entry.session = request.part("metadata").name(*_SESSIONS)
    # The provider keeps such a conversation's turns, and a log cannot show that it holds them all.
    if "input" in request and "conversation" in request and not is_chat(request.nested("conversation")):
        raise UnusableError(Skip.EARLIER_TURNS)


def check_endpoint(url: Any) -> None:
    if url and _OTHER_ENDPOINTS.search(str(url)):
        raise UnusableError(Skip.NOT_CHAT)


def _unwrapped(request: Fields) -> Fields:
    return request.part("body") or request


def _with_row(entry: Entry, row: Fields) -> Entry:
    entry.id = row.name("id", "request_id", "question_id", "record_id")
    entry.session = row.name(*_SESSIONS) or entry.session
    entry.asked_at = row.time(*TIMES) or entry.asked_at
    latency_ms = row.number("latency_ms", "duration_ms")
    latency_s = latency_ms / 1000 if latency_ms else row.number("latency_s")
    entry.reply = with_facts(entry.reply, usage=read_usage(row.part("usage")), latency_s=latency_s)
    return entry
