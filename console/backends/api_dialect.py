"""Words a request as its server takes it. Only what leaves the answer unchanged is ever dropped or renamed."""

import re
from typing import Any

from console.backends.api_faults import Refusal
from console.config.sides import ApiSettings
from console.errors import OperatorError, RequestError, RewordedError, UnwantedSettingError
from console.records import Message, Sampling

_UNWANTED = re.compile(
    r"unsupported|not (\w+ )?(support|permitted|allowed|available|implemented)|unknown|unrecognized|unexpected"
    r"|extra_forbidden|extra inputs|additional propert"
)
_ONLY_ASKS = ("stream_options", "logprobs")
_NEUTRAL = {"temperature": 1, "top_p": 1}
_DECIDING = ("temperature", "top_p", "stop", "seed")


class Dialect:
    def __init__(self, settings: ApiSettings) -> None:
        self._settings = settings
        # The older name first: a server that does not know it says so, but Ollama ignores the newer one.
        self._limit_name = "max_tokens"
        self._refused: dict[frozenset[str], set[str]] = {}
        """By a request's other fields: llama.cpp gives log-probabilities, but not beside tools."""

    def body(self, messages: list[Message], sampling: Sampling) -> dict[str, Any]:
        if sampling.repetition_penalty != 1:
            raise RequestError(f"repetition_penalty: {ApiSettings.refusals['repetition_penalty']}.")
        body = {
            "model": self._settings.model,
            "messages": messages,
            self._limit_name: sampling.max_tokens,
            # Sent even when neutral, since servers fill in defaults of their own.
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "stop": list(sampling.stop) or None,
            "seed": sampling.seed,
            "logprobs": sampling.logprobs or None,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        dropped = {
            name for name in self._refused.get(frozenset(sampling.extra), ()) if _can_go(name, body[name])
        }
        sent = {name: value for name, value in body.items() if value is not None and name not in dropped}
        return sent | self._settings.extra_body | dict(sampling.extra)

    def adapt(self, refusal: Refusal, sent: dict[str, Any], sampling: Sampling) -> OperatorError | None:
        """If the refusal is of a field: the error that has the request sent again, or that ends the run."""
        # OpenAI refuses log-probabilities with a 403, and llama.cpp some fields with a 500.
        if refusal.status not in (400, 403, 422, 500, 501) or not _UNWANTED.search(refusal.everything):
            return None
        named = [name for name in sent if name in refusal.fields]
        if "max_tokens" in named:
            self._limit_name = "max_completion_tokens"
            return RewordedError("the server calls the token limit max_completion_tokens.")
        own = [name for name in named if name not in (*self._settings.extra_body, *sampling.extra)]
        if spare := [name for name in own if _can_go(name, sent[name])]:
            self._refused.setdefault(frozenset(sampling.extra), set()).update(spare)
            return RewordedError(f"the server takes no {spare[0]}.")
        for name in named:
            if name in _DECIDING or name not in own:
                fix = f"Set {name} to {_NEUTRAL[name]}" if name in _NEUTRAL else f"Remove {name}"
                return UnwantedSettingError(f"{refusal} {fix}, or choose another model.")
        # Sending it again would not help, whatever its status says.
        return (
            RequestError(str(refusal)) if refusal.status >= 500 and "support" in refusal.everything else None
        )


def _can_go(name: str, value: Any) -> bool:
    return name in _ONLY_ASKS or (name in _NEUTRAL and value == _NEUTRAL[name])
