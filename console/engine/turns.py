"""Checks a request in OpenAI's shape, and keeps what it says from passing for a template's own marks."""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from console.conversation import Message, ReplyForm, text_of
from console.errors import CapabilityError, RequestError
from console.text import encodable

_ROLES = {"developer": "system", "function": "tool"}


def uses_tools(messages: Iterable[Message], form: ReplyForm) -> bool:
    """Whether a request offers tools, or holds earlier calls or their results."""
    return bool(form.tools) or any(m["role"] in ("tool", "function") or m.get("tool_calls") for m in messages)


def needs_grammar(form: ReplyForm) -> bool:
    """Whether it rules out some replies. Tools that are only offered leave the model free."""
    functions = (tool.get("function") for tool in form.tools)
    strict = any(isinstance(function, dict) and function.get("strict") for function in functions)
    return bool(form.response_format or form.tool_choice or strict)


def as_text(message: Message) -> Message:
    """With a role that templates know, and with text as its content."""
    content = message.get("content")
    if isinstance(content, list) and not all(isinstance(part.get("text"), str) for part in content):
        raise CapabilityError(
            "a local model reads only text, and a message holds an image, audio or a file.", "messages"
        )
    # Some templates ask only whether a message has a field, such as `tool_calls`.
    given = {name: value for name, value in message.items() if value}
    return given | {"role": _ROLES.get(message["role"], message["role"]), "content": text_of(message)}


def with_plain_calls(message: Message) -> Message:
    """Its calls' arguments lose their needless escapes, which would hide a mark from the guard."""
    if "tool_calls" not in message:
        return message
    calls = message["tool_calls"]
    return message | {"tool_calls": list(map(_plain_call, calls if isinstance(calls, list) else [None]))}


def _plain_call(call: Any) -> dict[str, Any]:
    name = _function_name(call)
    if not name or not isinstance(arguments := call["function"].get("arguments") or "{}", str):
        raise RequestError("each of tool_calls needs a function, with a name and a string of arguments.")
    with suppress(ValueError, RecursionError):
        arguments = encodable(json.dumps(json.loads(arguments), ensure_ascii=False))
    return {"id": str(call.get("id")), "function": {"name": name, "arguments": arguments}}


def check_form(form: ReplyForm) -> None:
    names = list(map(_function_name, form.tools))
    if not all(names) or not all(isinstance(t["function"].get("parameters") or {}, dict) for t in form.tools):
        raise RequestError(
            "each tool should be {type: function, function: {name, parameters}}, with a JSON schema as its "
            "parameters. A local model has no tools of its own."
        )
    if form.tool_choice not in (None, "none", "required") and _function_name(form.tool_choice) not in names:
        raise RequestError(
            "tool_choice should be auto, none, required, or {type: function, function: {name}} with the name "
            "of one of the tools."
        )
    if form.response_format is not None and schema_of(form.response_format) is None:
        raise RequestError(
            "response_format should be {type: text}, {type: json_object} or "
            "{type: json_schema, json_schema: {schema}}."
        )


def schema_of(response_format: Any) -> dict[str, Any] | None:
    match response_format:
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
        # llama.cpp's clients put a schema beside this type.
        case {"type": "json_object", "schema": dict(schema)}:
            return schema
        case {"type": "json_object"}:
            return {"type": "object"}
    return None


def _function_name(value: Any) -> str | None:
    match value:
        case {"function": {"name": str(name)}} if value.get("type", "function") == "function":
            return name
    return None


class MarkGuard:
    """A tokenizer would read `<|im_end|>` in a tool's result as the end of the turn, and what follows as orders.

    So a seam goes into each such mark before the template is applied, and the prompt is encoded seam by seam.
    transformers can do the same only in releases newer than the oldest that we support.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._seam = tokenizer, secrets.token_hex(16)
        added = tokenizer.added_tokens_decoder.values()
        marks = [
            one.content for one in added if len(one.content) > 1 and (one.special or "tool" in one.content)
        ]
        self._marks = re.compile("|".join(map(re.escape, marks)) or "(?!)")

    def guarded(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.guarded(name): self.guarded(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.guarded, value))
        if isinstance(value, str):
            return self._marks.sub(lambda mark: mark[0][0] + self._seam + mark[0][1:], value)
        return value

    def encode(self, text: str) -> list[int]:
        parts = (self._tokenizer.encode(part, add_special_tokens=False) for part in text.split(self._seam))
        return [token for part in parts for token in part]
