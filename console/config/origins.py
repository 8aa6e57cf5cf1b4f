"""Reads the origin of a web page, and spells it as a browser does in its `Origin` header."""

import ipaddress
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

_DEFAULT_PORTS = {"http": 80, "https": 443}
_EXAMPLE = "such as https://app.example.com or http://localhost:5173"


def _as_a_browser_sends_it(given: str) -> str:
    text = given.strip().lower()
    if "*" in text:
        raise ValueError(f"takes no wildcard. Name each origin, {_EXAMPLE}")
    if text == "null" or text.startswith("file:"):
        raise ValueError(
            "cannot allow a file or null, because any site can send that origin. "
            f"Serve the page over HTTP and name its origin, {_EXAMPLE}"
        )
    if not text.isascii():
        raise ValueError("should spell its host in ASCII, in the xn-- form that a browser sends")
    try:
        origin, rest = _split(text)
    except ValueError:
        raise ValueError(f"should be a scheme, a host and perhaps a port, {_EXAMPLE}") from None
    if rest:
        # Dropping it in silence would let in more pages than were named.
        raise ValueError(f"cannot have a path, because browsers send none. Write {origin} for the whole site")
    return origin


def _split(text: str) -> tuple[str, bool]:
    """The origin, and whether more than a slash follows it."""
    url = urlsplit(text)
    host = url.hostname or ""
    if not url.scheme or "@" in url.netloc or not re.fullmatch(r"[\w.:-]+", host):
        raise ValueError(text)
    host = f"[{ipaddress.IPv6Address(host)}]" if ":" in host else host
    port = "" if url.port in (None, _DEFAULT_PORTS.get(url.scheme)) else f":{url.port}"
    return f"{url.scheme}://{host}{port}", bool(url.path.strip("/") or url.query or url.fragment)


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _null_as_text(value: Any) -> Any:
    """YAML reads a bare `null` in the list as no value."""
    return "null" if value is None else value


Origin = Annotated[str, BeforeValidator(_null_as_text), AfterValidator(_as_a_browser_sends_it)]
Origins = Annotated[tuple[Origin, ...], BeforeValidator(_one_or_many)]
