"""The settings of the gateway, under `serve` in a policy."""

from pydantic import Field

from console.config.base import Settings


class ServeSettings(Settings):
    cloud_fallback: bool = False
    """While the edge is down, send its questions to the cloud. Their text then leaves this machine."""
    apply_template: bool = False
    """Put a request's last user message into `dataset.template`, as a run does, unless it is in it already."""
    max_queue: int = Field(256, ge=0, le=100_000)
    """Requests that may wait, beyond the sides' `concurrency`. One more gets a 429."""
    max_body_bytes: int = Field(4_000_000, ge=1, le=1_000_000_000)
    """A larger request gets a 413."""
    record: str | None = Field(None, min_length=1)
    """A file to which each prompt and reply is added, as a JSON line. Unset, no text is kept."""
