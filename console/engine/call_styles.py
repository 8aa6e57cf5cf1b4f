"""The ways in which models write tool calls, and how each is read and written."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from console.conversation import ToolCall
from console.text import encodable

Tools = Sequence[dict[str, Any]]

# Not strict, since models put real line breaks in strings.
_read_json = json.JSONDecoder(strict=False).raw_decode
_BROKEN_CALL = re.compile(r'"name"\s*:\s*"([^"]+)"(?:\s*,\s*"(?:arguments|parameters)"\s*:)?(.*)', re.S)
_FUNCTION_TAG = re.compile(r"\s*<function=([^>\n]+)>")
_PARAMETER_TAG = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.S)
_PYTHON_WORDS = {"True": True, "False": False, "None": None}
ABLE_MODEL = "HuggingFaceTB/SmolLM3-3B"
BARE_START = r'\s*\{\s*"(name|type)"'


@dataclass(frozen=True)
class MarkedCalls:
    """Calls that stand between two marks. With no opening mark, they are the whole reply."""

    name: str
    opening: str
    closing: str
    body: Literal["object", "list", "tags"]
    arguments_key: str = "arguments"

    @property
    def start_pattern(self) -> str:
        return rf"\s*{re.escape(self.opening)}" if self.opening else BARE_START

    @property
    def marks(self) -> str:
        return self.opening + self.closing

    def write(self, calls: Sequence[ToolCall]) -> str:
        bodies = [self._written(call) for call in calls]
        if self.body == "list":
            return f"{self.opening}[{', '.join(bodies)}]"
        return "\n".join("\n".join(filter(None, (self.opening, body, self.closing))) for body in bodies)

    def _written(self, call: ToolCall) -> str:
        if self.body != "tags":
            return f'{{"name": {_as_json(call.name)}, "{self.arguments_key}": {call.arguments or "{}"}}}'
        arguments = arguments_of(call)
        pairs = arguments.items() if isinstance(arguments, dict) else [("arguments", arguments)]
        tags = "".join(f"<parameter={key}>\n{_as_text(value)}\n</parameter>\n" for key, value in pairs)
        return f"<function={call.name}>\n{tags}</function>"

    def read(self, text: str, tools: Tools, cut_off: bool = False) -> tuple[list[ToolCall], str]:
        """The calls in a text that begins with one, and whatever else the text says."""
        if not self.opening:
            return self._read_bare(text, cut_off)
        calls, (said, opened, rest) = [], text.partition(self.opening)
        while opened:
            try:
                found, rest = _read_tags(rest, tools) if self.body == "tags" else _read_objects(rest)
                rest = rest.lstrip().removeprefix(self.closing)
            except (ValueError, RecursionError):
                body, closed, rest = rest.partition(self.closing) if self.closing else (rest, "", "")
                found, unread = ([], "") if cut_off and not closed else _salvaged(body)
                said += unread
            calls += found
            between, opened, rest = rest.partition(self.opening)
            said += between
        return calls, said.rstrip()

    def _read_bare(self, text: str, cut_off: bool) -> tuple[list[ToolCall], str]:
        """With no mark to go by, only an object that has a name and arguments is a call."""
        calls: list[ToolCall] = []
        with suppress(ValueError, RecursionError):
            while text:
                found, rest = _read_objects(text, with_arguments=True)
                calls, text = calls + found, rest.lstrip("; \n")
        return calls, "" if cut_off and f'"{self.arguments_key}"' in text else text


STYLES = (
    MarkedCalls("JSON in <tool_call>", "<tool_call>", "</tool_call>", "object"),  # SmolLM3, Qwen2.5, Qwen3
    MarkedCalls("tags in <tool_call>", "<tool_call>", "</tool_call>", "tags"),  # Qwen3.5
    MarkedCalls("JSON after <|tool_call|>", "<|tool_call|>", "", "list"),  # Granite 3
    MarkedCalls("bare JSON", "", "", "object", "parameters"),  # Llama 3
)


class DescribedCalls:
    """Calls that the tokenizer's own `response_template` describes, and that transformers reads."""

    name = "the tokenizer's response_template"

    def __init__(self, tokenizer: Any, template: dict[str, Any]) -> None:
        field = template["fields"]["tool_calls"]
        literals = [field["open"]] if isinstance(field.get("open"), str) else field.get("open", ())
        self.start_pattern = rf"\s*(?:{field.get('open_pattern') or '|'.join(map(re.escape, literals))})"
        self.marks = json.dumps(field, ensure_ascii=False).replace("\\", "")
        # Thinking and text are streamed as they come, so only the calls are left for it to find.
        self._template = template | {"fields": {"tool_calls": field, "content": {"content": "text"}}}
        self._tokenizer = tokenizer

    @classmethod
    def of(cls, tokenizer: Any) -> "DescribedCalls | None":
        template = getattr(tokenizer, "response_template", None) or {}
        field = template.get("fields", {}).get("tool_calls", {})
        return cls(tokenizer, template) if field.keys() & {"open", "open_pattern"} else None

    def read(self, text: str, tools: Tools, cut_off: bool = False) -> tuple[list[ToolCall], str]:
        try:
            message = self._tokenizer.parse_response(text, self._template, prefix="", tools=list(tools))
            calls = [_call_in(one.get("function", one)) for one in message.get("tool_calls", ())]
        except (ValueError, AttributeError, RecursionError):
            return [], "" if cut_off else text
        return calls, message.get("content", "")


CallStyle = MarkedCalls | DescribedCalls


def arguments_of(call: ToolCall) -> Any:
    """As templates want them: an object, unless the model wrote something that is not JSON."""
    try:
        return json.loads(call.arguments or "{}")
    except (ValueError, RecursionError):
        return call.arguments


def _read_objects(text: str, with_arguments: bool = False) -> tuple[list[ToolCall], str]:
    """One object or a list of them, and the text that follows. A mark inside a JSON string ends nothing."""
    value, end = _read_json(text := text.lstrip())
    return [_call_in(one, with_arguments) for one in (value if isinstance(value, list) else [value])], text[
        end:
    ]


def _call_in(value: Any, with_arguments: bool = False) -> ToolCall:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        raise ValueError("no name")
    arguments = value.get("arguments", value.get("parameters"))
    if arguments is None and with_arguments:
        raise ValueError("no arguments")
    return ToolCall(encodable(value["name"]), _as_text({} if arguments is None else arguments))


def _read_tags(text: str, tools: Tools) -> tuple[list[ToolCall], str]:
    if not (function := _FUNCTION_TAG.match(text)):
        raise ValueError("no function")
    named: dict[str, Any] = next(
        (tool["function"] for tool in tools if tool["function"]["name"] == function[1]), {}
    )
    schemas, arguments, end = (named.get("parameters") or {}).get("properties") or {}, {}, function.end()
    while parameter := _PARAMETER_TAG.match(text, end):
        arguments[parameter[1]], end = _typed(parameter[2], schemas.get(parameter[1])), parameter.end()
    if not (rest := text[end:].lstrip()).startswith("</function>"):
        raise ValueError("no end")
    return [ToolCall(function[1], _as_json(arguments))], rest.removeprefix("</function>")


def _typed(text: str, schema: Any) -> Any:
    """Tags do not tell the string "7" from the number, so the parameter's schema decides."""
    options = [schema, *(schema.get("anyOf") or ())] if isinstance(schema, dict) else []
    kinds = str([option.get("type") for option in options if isinstance(option, dict)])
    if "null" in kinds and text in ("null", "None"):
        return None
    if "string" not in kinds:
        with suppress(ValueError):
            return _PYTHON_WORDS[text] if text in _PYTHON_WORDS else json.loads(text)
    return text


def _salvaged(body: str) -> tuple[list[ToolCall], str]:
    """A call that cannot be parsed keeps its arguments as they were written. With no name, it is only text."""
    if found := _BROKEN_CALL.search(body):
        return [ToolCall(found[1], found[2].strip().removesuffix("}"))], ""
    if found := _FUNCTION_TAG.match(body):
        return [ToolCall(found[1], body[found.end() :].strip())], ""
    return [], body


def _as_json(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False))


def _as_text(value: Any) -> str:
    return encodable(value) if isinstance(value, str) else _as_json(value)
