"""Reads the tool calls that a gold answer or a reference asks for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from console.conversation import ReplyForm, ToolCall
from console.graders.differences import Accepted, Schema, Words
from console.graders.json_text import parse_json
from console.text import one_line


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


def offered(form: ReplyForm) -> dict[str, Schema]:
    """The schema of each function's arguments, by the function's name."""
    functions = [one for tool in form.tools if isinstance(one := tool.get("function"), dict)]
    parameters = {str(one.get("name")): Schema(one, {}).at("parameters").rules for one in functions}
    return {name: Schema(rules, rules) for name, rules in parameters.items()}


def flaw_in_call(call: Call, schemas: dict[str, Schema]) -> str | None:
    """Why no reply could rightly make the call, if that is so."""
    if call.name not in schemas:
        return "which is not among its tools"
    required = schemas[call.name].rules.get("required")
    missing = (
        [name for name in required if str(name) not in call.arguments] if isinstance(required, list) else []
    )
    return f"without the required {one_line(str(missing[0]), 40)}" if missing else None


def parsed_calls(calls: Iterable[ToolCall]) -> list[Call]:
    """Raises ValueError if any call's arguments are not a JSON object."""
    return [Call(call.name, _arguments(call.arguments)) for call in calls]


def gold_calls(gold: str) -> list[Call]:
    """Raises ValueError unless it is a call, a list of calls, or a message with `tool_calls`."""
    value = parse_json(gold)
    if isinstance(value, dict):
        value = value.get("tool_calls", [value])
    if not isinstance(value, list):
        raise ValueError("it is not a list")
    return [_call(entry) for entry in value]


def _call(entry: Any) -> Call:
    fields = entry if isinstance(entry, dict) else {}
    for one in (fields, fields.get("function")):
        if (
            isinstance(one, dict)
            and isinstance(one.get("name"), str)
            and ("arguments" in one or len(one) == 1)
        ):
            return Call(one["name"], _arguments(one.get("arguments")))
    if len(fields) == 1:
        ((name, arguments),) = fields.items()
        if _lists_accepted_values(arguments):
            return Call(name, _accepted(arguments))
    raise ValueError("it is not a call")


def _arguments(given: Any) -> dict[str, Any]:
    """Some servers send nothing at all for a function that takes no arguments."""
    value = parse_json(given.strip() or "{}") if isinstance(given, str) else {} if given is None else given
    if not isinstance(value, dict):
        raise ValueError("its arguments are not an object")
    return value


def _lists_accepted_values(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(one, list) for one in value.values())


def _accepted(value: Any) -> Any:
    """BFCL lists each field's accepted values, at any depth. Among them, "" lets the field be left out."""
    if _lists_accepted_values(value):
        return {
            name: Accepted(tuple(_accepted(one) for one in values if one != ""), omittable="" in values)
            for name, values in value.items()
        }
    if isinstance(value, dict):
        return {name: _accepted(one) for name, one in value.items()}
    if isinstance(value, list):
        return [_accepted(one) for one in value]
    return Words(value) if isinstance(value, str) else value
