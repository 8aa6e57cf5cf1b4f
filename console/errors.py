"""Errors written for the operator: each message names the cause and the fix, and needs no traceback."""

from typing import Self


class OperatorError(Exception):
    """Something the operator can put right."""

    reason: str | None = None
    """The cause alone, where the message also holds advice, a path or a server's own words."""

    def with_reason(self, reason: str | None) -> Self:
        self.reason = reason
        return self


class InputError(OperatorError):
    """A bad job, dataset or command line. Nothing has started."""


class SettingError(InputError):
    """A refused setting. `field` is its dotted name, so that a form can show `reason` beside it."""

    def __init__(self, field: str, reason: str, where: str | None = None) -> None:
        super().__init__(": ".join(part for part in (where, field, reason) if part))
        self.field = field
        self.reason: str = reason


class StoreError(OperatorError):
    """The store cannot be opened, read or written."""


class BackendError(OperatorError):
    """A backend can answer nothing more (a bad key, a model that will not load), so the run ends."""


class EngineCrashError(BackendError):
    """An engine's own process failed, and only the log says why."""


class UnwantedSettingError(BackendError):
    """A server takes no request with one of the job's settings."""


class BudgetError(BackendError):
    """The next answer could cost more than is left, so the run stops."""


class RequestError(OperatorError):
    """One request cannot be answered. It becomes an `error` outcome and the run goes on."""


class BeyondModelError(RequestError):
    """This model can never answer the request, though another may. It still answers other requests."""


class PromptTooLongError(BeyondModelError):
    """It does not fit in the model's context."""


class CapabilityError(BeyondModelError):
    """The model or its server cannot take a part of it, such as tools, a response format or an image."""

    def __init__(self, message: str, field: str = "tools") -> None:
        """`field` is the part of the request that it cannot take."""
        super().__init__(message)
        self.field = field


class TransientError(RequestError):
    """A fault that may pass, so the request is worth sending again."""

    def __init__(self, message: str, retry_after_s: float | None = None, billed: bool = True) -> None:
        """`billed` is false where the server surely did no work."""
        super().__init__(message)
        self.retry_after_s, self.billed = retry_after_s, billed


class RateLimitError(TransientError):
    """We are asking too fast."""


class RewordedError(RequestError):
    """The server refused a part of the request, which the backend will drop or change when it is sent again."""


class UnreachableError(TransientError):
    """The server took no connection. If that outlasts the retries, the run ends."""


def message_of(error: BaseException) -> str:
    return str(error) if isinstance(error, OperatorError) else f"unexpected {type(error).__name__}: {error}"
