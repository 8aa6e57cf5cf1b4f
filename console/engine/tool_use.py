"""Finds out whether a chat template takes tools, and words earlier calls and results so that it shows them."""

from typing import Any

from console.conversation import Message, ToolCall, calls_of
from console.engine.call_styles import (
    ABLE_MODEL,
    STYLES,
    CallStyle,
    DescribedCalls,
    MarkedCalls,
    arguments_of,
)
from console.engine.template import ChatTemplate
from console.errors import RequestError

_FIX = f"Choose a model whose template takes tools, such as {ABLE_MODEL}."

# Templates fail in silence, so each ability is tried with words that no template has of its own.
_PARAMETERS = {"type": "object", "properties": {"word": {"type": "string", "description": "A word."}}}
_TOOLS = (
    {"type": "function", "function": {"name": "zebra", "description": "Tries.", "parameters": _PARAMETERS}},
)
_CALLS = (ToolCall("zebra", '{"word": "quagga"}'), ToolCall("zebra", '{"word": "okapi"}'))
_QUESTION, _SAID, _RESULT = "Aardvark?", "Pangolin.", "Wombat."


class ToolUse:
    def __init__(self, tokenizer: Any, template: ChatTemplate | None) -> None:
        self._template = template
        self.style: CallStyle | None = None
        self.lack: str | None = None
        """Why the model cannot use tools, and what to do about it."""
        offer = self._trial()
        if "zebra" not in offer:
            self.lack = (
                f"{'its chat template ignores tools' if template else 'it has no chat template'}. {_FIX}"
            )
            return
        one_call, two_calls = self._trial(_CALLS[:1]), self._trial(_CALLS, _SAID)
        self.style = _style_of(offer, one_call) or DescribedCalls.of(tokenizer)
        if self.style is None:
            self.lack = (
                "it writes tool calls in a way that this backend cannot read. Serve it with llama.cpp or vLLM "
                f"and use backend: api, or choose a model such as {ABLE_MODEL}."
            )
        self._shows_calls = all(word in two_calls for word in ("quagga", "okapi", _SAID))
        self._shows_results = _RESULT in one_call

    def worded(self, messages: list[Message]) -> list[Message]:
        """The messages as the template needs them. Each has text as its content."""
        names = {
            call.get("id"): made.name
            for message in messages
            for call, made in zip(message.get("tool_calls") or (), calls_of(message), strict=True)
        }
        return [self._worded(message, names) for message in messages]

    def _worded(self, message: Message, names: dict[Any, str]) -> Message:
        if message["role"] == "tool" and not self._shows_results:
            return {"role": "user", "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
        if message["role"] == "tool":
            return {"name": names.get(str(message.get("tool_call_id")), "")} | message
        if not (calls := calls_of(message)):
            return message
        if self._shows_calls or not isinstance(self.style, MarkedCalls):
            ids = [call.get("id") for call in message["tool_calls"]]
            return message | {"tool_calls": list(map(_for_template, calls, ids))}
        text = "\n".join(filter(None, (message["content"], self.style.write(calls))))
        return {"role": message["role"], "content": text}

    def _trial(self, calls: tuple[ToolCall, ...] = (), said: str = "") -> str:
        """The prompt for a question with tools, and for any calls with their results. Empty if that fails."""
        messages: list[Message] = [{"role": "user", "content": _QUESTION}]
        if made := [_for_template(call, f"call0000{place}") for place, call in enumerate(calls)]:
            result = {"role": "tool", "name": "zebra", "content": _RESULT}
            messages.append({"role": "assistant", "content": said, "tool_calls": made})
            messages += [result | {"tool_call_id": call["id"]} for call in made]
        try:
            return self._template.render(messages, tools=_TOOLS) if self._template else ""
        except RequestError:
            return ""


def _for_template(call: ToolCall, call_id: Any) -> dict[str, Any]:
    """Given the arguments as a string, most templates would encode them a second time."""
    return {
        "id": call_id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments_of(call)},
    }


def _style_of(offer: str, one_call: str) -> MarkedCalls | None:
    """The style that reads back a call as the template wrote it, or else the one that its prompt asks for."""
    if "quagga" not in one_call:
        told = [style for style in STYLES if style.opening and style.opening in offer]
        return next((one for one in told if (one.body == "tags") == ("<function=" in offer)), None)
    turn = one_call.rpartition(_QUESTION)[2]
    for style in STYLES:
        start = turn.find(style.opening or '{"name": "zebra", "parameters"')
        if start >= 0 and style.read(turn[start:], _TOOLS)[0] == [_CALLS[0]]:
            return style
    return None
