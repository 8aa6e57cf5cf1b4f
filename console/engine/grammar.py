"""Writes what a request demands of its reply as a grammar, in llguidance's form of Lark.

Both local backends enforce the same grammar. llguidance is imported only for a request that needs one.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from console.conversation import ReplyForm
from console.engine.call_styles import ABLE_MODEL, BARE_START, CallStyle, MarkedCalls
from console.engine.thinking import MARKS
from console.engine.turns import schema_of
from console.errors import CapabilityError, RequestError
from console.text import one_line

# Left free to write whitespace, a small model may write nothing else until its limit.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_GAP = r"[ \n]{0,4}"
_ANY_TEXT = "/(?s:.*)/"
_ANY_OBJECT = {"type": "object"}
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}


@dataclass(frozen=True, slots=True)
class Thinking:
    mark: str
    is_open: bool
    """The prompt has opened the block. Otherwise the model may."""


class Grammar:
    def __init__(self, form: ReplyForm, style: CallStyle | None, added_tokens: dict[str, int]) -> None:
        self._form, self._style, self._added = form, style, added_tokens
        self._rules: list[str] = []

    def text(self, thinking: Thinking | None) -> str:
        """Thinking is left free, and the answer that follows it is held to the form."""
        start = self._answer()
        if thinking:
            thought = self._until(MARKS[thinking.mark])
            start = (
                f"{thought} {start}"
                if thinking.is_open
                else f"({self._mark(thinking.mark)} {thought})? {start}"
            )
        return "\n".join(("%llguidance {}", f"start: {start}", *self._rules))

    def _answer(self) -> str:
        form, style = self._form, self._style
        schema = schema_of(form.response_format)
        formatted = schema is not None and f"/{_GAP}/ {self._json(schema, 'response_format')}"
        if not form.tools or (formatted and form.tool_choice == "none"):
            return formatted or _ANY_TEXT
        if not isinstance(style, MarkedCalls):
            raise _cannot("tool_choice, strict tools, or tools beside a response_format")
        if form.tool_choice == "none":
            return self._no_call(style)
        if formatted and not style.opening and not form.tool_choice:
            raise _cannot("tools beside a response_format, since its calls look like any other JSON")
        calls, opening = self._calls(style), f"/{_GAP}/ {self._mark(style.opening)}"
        if form.tool_choice:
            return f"{opening} {calls}"
        if formatted:
            return f"({formatted} | {opening} {calls})"
        return f"({self._no_call(style)} | {self._until(style.opening) if style.opening else ''} {calls})"

    def _no_call(self, style: MarkedCalls) -> str:
        if style.opening:
            return self._rule(f"{_ANY_TEXT} & ~({_ANY_TEXT} {_quoted(style.opening)} {_ANY_TEXT})", "TEXT")
        return self._rule(f"{_ANY_TEXT} & ~(/{BARE_START}/ {_ANY_TEXT})", "TEXT")

    def _calls(self, style: MarkedCalls) -> str:
        """All that follows the first opening mark."""
        form, choice = self._form, self._form.tool_choice
        named = choice["function"]["name"] if isinstance(choice, dict) else None
        functions = [tool["function"] for tool in form.tools if named in (None, tool["function"]["name"])]
        call = (self._tagged_call if style.body == "tags" else self._json_call)(functions, style)
        only_one = named or form.parallel_tool_calls is False or not style.opening
        if style.body == "list":
            return rf"/{_GAP}\[/ {call} {'' if only_one else f'(/,/ {call})*'} /{_GAP}\]/"
        block = self._rule(f"{call} /{_GAP}/ {self._mark(style.closing)}")
        return block if only_one else f"{block} (/{_GAP}/ {self._mark(style.opening)} {block})*"

    def _json_call(self, functions: list[dict[str, Any]], style: MarkedCalls) -> str:
        key = f', "{style.arguments_key}": '
        options = " | ".join(
            f"{_quoted(_quoted(one['name']) + key)} {self._arguments(one)}" for one in functions
        )
        return self._rule(rf'/{_GAP}\{{"name"/ ": " ({options}) "}}"')

    def _arguments(self, function: dict[str, Any]) -> str:
        """A strict tool's must fit its schema. So must those of a forced call, if that can be enforced."""
        schema, strict = function.get("parameters") or _NO_ARGUMENTS, function.get("strict")
        try:
            if strict or self._form.tool_choice:
                return self._json(_ANY_OBJECT | schema, f"the strict tool {one_line(function['name'], 80)}")
        except RequestError:
            if strict:
                raise
        return self._json(_ANY_OBJECT, "arguments")

    def _tagged_call(self, functions: list[dict[str, Any]], style: MarkedCalls) -> str:
        if any(one.get("strict") for one in functions):
            raise _cannot("strict tools, since it does not write its arguments as JSON")
        names = " | ".join(_quoted(f"\n<function={one['name']}>\n") for one in functions)
        parameter = rf'/<parameter=[^>\n]+>/ {self._until("</parameter>")} "\n"'
        return self._rule(f'({names}) ({parameter})* "</function>"')

    def _json(self, schema: dict[str, Any], owner: str) -> str:
        from llguidance import LLMatcher

        # It replaces any options in the schema itself, which could tell llguidance to skip keywords.
        written = json.dumps(schema | {"x-guidance": _LAYOUT})
        try:
            problem = LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(written))
        except ValueError as error:
            problem = str(error)
        if problem:
            reason = one_line(problem, 300).rstrip(".")
            raise RequestError(f"the schema of {owner} cannot be enforced: {reason}. Correct or simplify it.")
        return self._rule(f"%json {written}")

    def _until(self, mark: str) -> str:
        """Any text, and then the mark, whether the model spells it out or has tokens for it."""
        spelled = self._rule(f"{_ANY_TEXT} {_quoted(mark)}", options="[lazy]")
        tokens = self._mark(mark)
        return spelled if tokens == _quoted(mark) else f"({spelled} | {_ANY_TEXT} {tokens})"

    def _mark(self, mark: str) -> str:
        """To llguidance, an added token matches no text, not even its own."""
        inside = sorted((token for token in self._added if token in mark), key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, inside))})", mark) if inside else [mark]
        return " ".join(f"<[{self._added[one]}]>" if one in inside else _quoted(one) for one in parts if one)

    def _rule(self, body: str, stem: str = "rule", options: str = "") -> str:
        name = f"{stem}{len(self._rules)}"
        self._rules.append(f"{name}{options}: {body}")
        return name


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _cannot(what: str) -> CapabilityError:
    return CapabilityError(
        f"this model cannot be held to {what}. Leave that out, or choose a model such as {ABLE_MODEL}."
    )
