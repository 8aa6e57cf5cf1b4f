"""OpenAI's Responses API without stored state: a response object and its events, made from chat chunks."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count

from console.backends.api_pieces import Fields
from console.backends.api_usage import count_in
from console.gateway.chat import Chat, HttpError
from console.gateway.completion import ChatCompletion
from console.gateway.responses.given import FieldError
from console.gateway.responses.output import Output, new_id
from console.gateway.responses.request import read_request

_CUT_OFF = {"length": "max_output_tokens", "content_filter": "content_filter"}
# An error names the field that the client sent, and not the one that it became.
_OWN_NAMES = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "response_format": "text.format",
    "verbosity": "text.verbosity",
    "reasoning_effort": "reasoning.effort",
}


class ResponsesFormat:
    def __init__(self) -> None:
        self._output, self._numbers = Output(as_summary=False), count()
        self._cut_off: str | None = None
        self._response: Fields = {
            "id": new_id("resp_"),
            "object": "response",
            "status": "in_progress",
            "output": [],
            **dict.fromkeys(("error", "incomplete_details", "usage")),
        }

    def read(self, body: bytes) -> Chat:
        request = read_request(body)
        self._output = Output(request.wants_summary)
        self._response |= request.echoed
        return request.chat

    def whole(self, completion: ChatCompletion, chunks: list[Fields]) -> Fields:
        """It is the response with which the stream would have ended."""
        _unsent(self._steps(chunks))
        _unsent(self._last_steps())
        return self._response

    def events(self, chunks: list[Fields]) -> str:
        return self._written(self._steps(chunks))

    def ending(self) -> str:
        return self._written(self._last_steps())

    def error_body(self, error: HttpError) -> Fields:
        told = error.body["error"]
        param = told["param"] or ""
        if not isinstance(error, FieldError) and (own := _OWN_NAMES.get(param.partition(".")[0])):
            message = told["message"].replace(f"{param}: ", f"{own}: ", 1)
            told |= {"param": own, "message": message.replace(f"takes no {param}.", f"takes no {own}.")}
        return {"error": told}

    def error_event(self, error: HttpError) -> str:
        """The openai SDK raises only for an event with an `error` field, and Codex reads `response.failed`."""
        told = self.error_body(error)["error"]
        # No item is announced as done, so that no client runs a call from a reply that broke off.
        _unsent(self._output.close(cut_off=True))
        cause = {
            "code": "server_error" if error.status >= 500 else "invalid_prompt",
            "message": told["message"],
        }
        failed = self._response | {"status": "failed", "error": cause, "output": self._output.items}
        return self._written(
            [told | {"type": "error", "error": told}, {"type": "response.failed", "response": failed}]
        )

    def _steps(self, chunks: list[Fields]) -> Iterator[Fields]:
        for chunk in chunks:
            if "cloudedge" in chunk:  # Only the first has it.
                head = {"created_at": chunk["created"], "model": chunk["model"]}
                self._response |= head | {"cloudedge": chunk["cloudedge"]}
                yield {"type": "response.created", "response": self._response}
            if "usage" in chunk:
                self._response["usage"] = _usage(chunk["usage"])
            for choice in chunk["choices"]:
                yield from self._output.add(choice["delta"])
                self._cut_off = _CUT_OFF.get(choice["finish_reason"])

    def _last_steps(self) -> Iterator[Fields]:
        yield from self._output.close(cut_off=bool(self._cut_off))
        status = "incomplete" if self._cut_off else "completed"
        details = self._cut_off and {"reason": self._cut_off}
        self._response |= {"status": status, "incomplete_details": details, "output": self._output.items}
        yield {"type": f"response.{status}", "response": self._response}

    def _written(self, events: Iterable[Fields]) -> str:
        numbered = (event | {"sequence_number": next(self._numbers)} for event in events)
        return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in numbered)


def _unsent(steps: Iterator[Fields]) -> None:
    """Takes the steps without telling the client of them."""
    deque(steps, maxlen=0)


def _usage(chat: Fields) -> Fields:
    """Clients' types require each detail to be a number, so one that the side does not report is 0."""
    prompt, completion = chat.get("prompt_tokens_details"), chat.get("completion_tokens_details")
    return {
        "input_tokens": chat["prompt_tokens"],
        "input_tokens_details": {
            name: count_in(prompt, name) or 0 for name in ("cached_tokens", "cache_write_tokens")
        },
        "output_tokens": chat["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": count_in(completion, "reasoning_tokens") or 0},
        "total_tokens": chat["total_tokens"],
    } | ({"estimated": True} if chat.get("estimated") else {})
