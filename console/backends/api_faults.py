"""Sorts an API's errors: try again, give up on this question, or give up on the run."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import openai

from console.backends.api_reply import StreamedError
from console.config.sides import ApiSettings
from console.errors import (
    BackendError,
    OperatorError,
    PromptTooLongError,
    RateLimitError,
    RequestError,
    TransientError,
    UnreachableError,
)
from console.text import clock, one_line

LONGEST_WAIT_S = 300.0
_CONTENT = {"content_filter", "content_policy_violation", "content_policy_violation_error", "invalid_prompt"}
_NO_MODEL = {"model_not_found", "model_decommissioned", "invalid_model", "deploymentnotfound"}
_NO_QUOTA = {"insufficient_quota", "billing_hard_limit_reached", "billing_not_active"}
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(prompt|input) is too long|request too large|reduce the length"
)
_BAD_KEY = re.compile(r"invalid_api_key|api key not valid|incorrect api key")


@dataclass(frozen=True)
class Refusal:
    """What a server said against a request, as a status or inside its stream."""

    settings: ApiSettings
    status: int | None
    body: Any
    headers: Mapping[str, str]
    streamed: bool

    @classmethod
    def of(cls, error: openai.APIStatusError | StreamedError, settings: ApiSettings) -> "Refusal":
        if isinstance(error, openai.APIStatusError):
            return cls(settings, error.status_code, error.body, error.response.headers, False)
        # llama.cpp and vLLM give the status that they would have sent.
        code = error.body.get("code") if isinstance(error.body, dict) else None
        status = code if isinstance(code, int) and 400 <= code < 600 else None
        return cls(settings, status, error.body, {}, True)

    def _part(self, name: str) -> Any:
        return self.body.get(name) if isinstance(self.body, dict) else None

    @property
    def _codes(self) -> set[str]:
        return {str(self._part(name)).lower() for name in ("code", "type")}

    @property
    def everything(self) -> str:
        return json.dumps(self.body, default=str)[:20_000].lower()

    @property
    def fields(self) -> set[str]:
        """The words that may name a field of the request. A validation error also repeats the whole request."""
        if isinstance(param := self._part("param"), str) and param:
            return {param.partition(".")[0]}
        places = re.findall(r'\\?"loc\\?": \[(.*?)\]', self.everything)
        return set(re.findall(r"\w+", " ".join(places) or self.everything))

    @property
    def on_content(self) -> bool:
        return bool(self._codes & _CONTENT) or (self.status == 403 and "flagged" in self.everything)

    @property
    def summary(self) -> str:
        """What happened, without the server's own words, which may quote the request."""
        how = "reported an error in mid-reply" if self.streamed else f"answered {self.status}"
        return f"{self.settings.host} {how}"

    def __str__(self) -> str:
        message = self._part("message") or self._part("detail") or self.body or ""
        said = one_line(self.settings.without_key(str(message), shortest=1), 300).rstrip(".")
        return f"{self.summary}: {said or 'no reason given'}."

    def explained(self) -> OperatorError:
        status, settings = self.status, self.settings
        if status in (401, 403) or _BAD_KEY.search(self.everything):
            if settings.key():
                return BackendError(f"{self} Check the key in {settings.key_env}.")
            return BackendError(f"{self} Name a key's variable in api_key_env.")
        if status in (404, 405) or self._codes & _NO_MODEL:
            return BackendError(f"{self} Check the model's name, and base_url, which usually ends in /v1.")
        if status == 402 or self._codes & _NO_QUOTA:
            return BackendError(f"{self} The quota is used up; run the job again when there is more.")
        if status and status < 400:
            return BackendError(f"{settings.host} redirects the request. Set base_url to the final address.")
        if "context size has been exceeded" in self.everything:
            # llama.cpp's words when the requests in flight overflow the cache that they share.
            return RateLimitError(str(self))
        if status == 413 or _TOO_LONG.search(self.everything):
            return PromptTooLongError(str(self))
        if status and status not in (408, 409, 429) and status < 500:
            return RequestError(str(self))
        wait_s = _retry_after_s(self.headers)
        if wait_s and wait_s > LONGEST_WAIT_S:
            return BackendError(
                f"{self} It asks for a wait of {clock(wait_s)}; run the job again after that."
            )
        return (RateLimitError if status == 429 else TransientError)(str(self), wait_s, billed=self.streamed)


def lost_connection(error: Exception, settings: ApiSettings) -> OperatorError:
    host = settings.host
    # The client reports a dropped connection as a timeout too, so only aiohttp's own error tells.
    if _caused_by(error, aiohttp.ClientSSLError):
        return BackendError(f"{host} has no valid certificate, or does not speak https. Check base_url.")
    if _caused_by(error, aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
        return UnreachableError(f"{host} cannot be reached.", billed=False)
    if _caused_by(error, TimeoutError):
        return TransientError(f"{host} sent nothing for {settings.timeout_s:g} s (timeout_s).")
    return TransientError(f"the connection to {host} broke.")


def _caused_by(error: BaseException | None, *kinds: type[Exception]) -> bool:
    return error is not None and (isinstance(error, kinds) or _caused_by(error.__cause__, *kinds))


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    """OpenAI and Azure give milliseconds. The standard header holds seconds or a date."""
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if (wait_s := float(headers.get(name, "")) * unit_s) < 1e9:
                return max(wait_s, 0.0)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0.0)
    return None
