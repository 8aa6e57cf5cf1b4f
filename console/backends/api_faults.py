"""Sorts an API's errors: try again, give up on this question, or give up on the run."""

import time
from email.utils import parsedate_to_datetime

import aiohttp
import openai

from console.config.sides import ApiSettings
from console.errors import BackendError, OperatorError, RequestError, TransientError, UnreachableError
from console.text import clock, one_line

LONGEST_WAIT_S = 300.0

_CONTENT_REFUSALS = ("content_filter", "content_policy_violation", "content_policy_violation_error")


def is_content_refusal(error: openai.APIError) -> bool:
    return error.code in _CONTENT_REFUSALS or error.type in _CONTENT_REFUSALS


def refuses(error: openai.APIError, field: str) -> bool:
    """Whether the server turned the request down and named this field. OpenAI says so with a 403."""
    turned_down = isinstance(error, openai.APIStatusError) and error.status_code in (400, 403, 422, 501)
    return turned_down and field in str(error.body).lower()


def explain(error: openai.APIError, settings: ApiSettings) -> OperatorError:
    host = settings.host
    if isinstance(error, openai.APIConnectionError):
        # The client reports a dropped connection as a timeout too, so only aiohttp's own error tells.
        if _caused_by(error, aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            return UnreachableError(f"{host} cannot be reached.")
        if _caused_by(error, TimeoutError):
            return TransientError(f"{host} sent nothing for {settings.timeout_s:g} s (timeout_s).")
        return TransientError(f"the connection to {host} broke.")
    said = _server_message(error, settings.key())
    if not isinstance(error, openai.APIStatusError):
        return TransientError(f"{host} reported an error in mid-reply: {said}.")
    status = error.status_code
    answered = f"{host} answered {status}: {said}."
    if status in (401, 403):
        fix = (
            f"Check the key in {settings.key_env}."
            if settings.key()
            else "Name a key's variable in api_key_env."
        )
        return BackendError(f"{answered} {fix}")
    if status in (404, 405):
        return BackendError(f"{answered} Check the model's name, and base_url, which usually ends in /v1.")
    if status == 402 or "insufficient_quota" in (error.code, error.type):
        return BackendError(f"{answered} The quota is used up; run the job again when there is more.")
    if status not in (408, 409, 429) and status < 500:
        return RequestError(answered)
    wait_s = _retry_after_s(error.response.headers.get("retry-after", ""))
    if wait_s and wait_s > LONGEST_WAIT_S:
        return BackendError(
            f"{answered} It asks for a wait of {clock(wait_s)}; run the job again after that."
        )
    return TransientError(answered, wait_s)


def _caused_by(error: BaseException | None, *kinds: type[Exception]) -> bool:
    return error is not None and (isinstance(error, kinds) or _caused_by(error.__cause__, *kinds))


def _server_message(error: openai.APIError, key: str | None) -> str:
    body = error.body
    message = str(
        (body.get("message") or body.get("detail") or body) if isinstance(body, dict) else body or ""
    )
    return one_line(message.replace(key, "[key]") if key else message, 300).rstrip(".") or "no reason given"


def _retry_after_s(header: str) -> float | None:
    """The header holds seconds or a date."""
    try:
        wait_s = float(header)
    except ValueError:
        try:
            wait_s = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return max(wait_s, 0.0) if wait_s < 1e9 else None
