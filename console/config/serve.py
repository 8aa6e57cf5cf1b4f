"""The settings of the gateway, under `serve` in a policy."""

from pydantic import Field

from console.config.base import Settings
from console.config.origins import Origins
from console.config.sides import SideSettings
from console.records import NO_TOKEN_LIMIT

_BUDGETED_TOKENS = 4096
_BUDGET_SHARE_PER_REPLY = 0.1


class ServeSettings(Settings):
    cloud_fallback: bool = False
    """Send the cloud what the edge cannot answer, as when it is down. That text then leaves this machine."""
    apply_template: bool = False
    """Put a request's last user message into `dataset.template`, as a run does, unless it is in it already."""
    max_queue: int = Field(256, ge=0, le=100_000)
    """Requests that may wait, beyond the sides' `concurrency`. One more gets a 429."""
    max_body_bytes: int = Field(4_000_000, ge=1, le=1_000_000_000)
    """A larger request gets a 413."""
    allow_origins: Origins = ()
    """The web pages that may call the gateway, each by its origin, such as `https://app.example.com`."""
    record: str | None = Field(None, min_length=1)
    """A file to which each prompt and reply is added, as a JSON line. Unset, no text is kept."""
    spend_file: str | None = Field(None, min_length=1)
    """The file that keeps the spend across starts and crashes. Unset, it is kept beside the store."""
    max_sessions: int = Field(10_000, ge=2, le=10_000_000)
    """The size of the table of conversations for `rules.sticky`. When it is full, the longest idle one goes."""
    session_idle_s: float = Field(3600.0, gt=0)
    """A conversation is forgotten after this many seconds without a request."""
    shadow: float = Field(0.0, ge=0, le=1)
    """The share of answered requests that is also put to the other side, for the record only."""

    @property
    def files(self) -> dict[str, str]:
        """The paths that are set, by field."""
        return {name: path for name in ("record", "spend_file") if (path := getattr(self, name))}


def default_reply_limit(settings: SideSettings) -> int:
    """The tokens allowed to a request that names no limit. A benchmark's default would cut ordinary replies."""
    if "max_tokens" in settings.model_fields_set:
        return settings.max_tokens
    if settings.max_cost_usd is None or settings.price is None or not settings.price.output:
        return NO_TOKEN_LIMIT
    # A request starts only if the most that it can cost fits, so a small budget needs a small limit.
    affordable = settings.max_cost_usd * _BUDGET_SHARE_PER_REPLY / settings.price.output * 1e6
    return max(round(min(affordable, _BUDGETED_TOKENS)), settings.max_tokens)
