"""Finds keys, tokens and passwords, by their own shape or by the words before them."""

import re
from collections.abc import Iterator

from console.privacy.finding import ascii_pattern
from console.privacy.reading import Reading, Span

_SHAPES = {
    "OpenAI, Anthropic and OpenRouter": r"sk-(?:proj|svcacct|admin|ant|or-v1)-[\w-]{20,}",
    "older OpenAI keys, and their imitators": r"\bsk-[\w-]{0,16}[A-Za-z0-9]{20}[\w-]*",
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    "GitLab": r"gl(?:pat|dt|rt)-[\w-]{20,}",
    "Google": r"AIza[\w-]{35,}|ya29\.[\w.-]{20,}[\w-]|GOCSPX-[\w-]{20,}",
    "Slack": r"(?:xox[abeprs]|xapp)-\d[\w-]{9,}|hooks\.slack\.com/services/[\w/]{20,}",
    "Stripe": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}",
    "Hugging Face": r"hf_[A-Za-z0-9]{30,}",
    "Groq, xAI, Perplexity and Replicate": r"(?:gsk_|xai-|pplx-|\br8_)[A-Za-z0-9]{36,}",
    "npm and PyPI": r"npm_[A-Za-z0-9]{36,}|pypi-AgE[\w-]{40,}",
    "SendGrid": r"SG\.[\w-]{22}\.[\w-]{43}",
    "Shopify and DigitalOcean": r"(?:shp(?:at|ss|ca)|do[opr]_v1)_[0-9a-f]{32,}",
}
_BASE64 = "[A-Za-z0-9+/=]"
_PEM_WHOLE = r"(?:-{0,4}[^\x00-])*-----END [A-Z0-9 ]{0,40}-----"
_PEM_CUT_OFF = rf"(?:\s*(?:[\w-]{{1,20}}: [^\n\x00]*|{_BASE64}{{16,}}))*(?:\r?\n{_BASE64}+)?"
# Those that can read far and then fail stand alone. Beside others, each match would make them read it again.
_BY_SHAPE = [
    ascii_pattern("|".join(_SHAPES.values())),
    ascii_pattern(r"eyJ[\w-]{8,}\.[\w-]*\.[\w-]*(?:\.[\w-]{8,}){0,2}"),
    ascii_pattern(rf"-----BEGIN [A-Z0-9 ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----(?:{_PEM_WHOLE}|{_PEM_CUT_OFF})"),
]

_IS = r"""["']?[ \t]{0,4}[:=][ \t]{0,4}["']?"""
_KEY_NAMES = (
    r"(?:api|access|account|secret|private)[_ -]?key|(?:api|access|auth|refresh|session)[_-]?token|secret"
)
_AFTER_A_NAME = ascii_pattern(
    rf"(?i)(?:bearer\s{{1,4}}|(?:{_KEY_NAMES}){_IS})([\w.~+/-]{{15,}}[\w+/-]=*)"
    rf"""|(?:password|passwd){_IS}([^\s"',;\x00]{{8,}})"""
)
_IN_A_LOGIN = ascii_pattern(
    rf"""(?i)://[^\s/:"\x00]*:([^\s/"\x00]+)@[\w\[]|authorization{_IS}(?:basic|token) ([\w+/]{{8,}}=*)"""
)
_PLACEHOLDER = re.compile(r"<.*>|\$?\{.*\}|\$[A-Z_]+|%s|\*+|\.+")
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[]")


def find_keys(reading: Reading) -> Iterator[Span]:
    for pattern in _BY_SHAPE:
        for match in pattern.finditer(reading.ascii):
            yield match.span()
    for pattern in (_IN_A_LOGIN, _AFTER_A_NAME):
        for match in pattern.finditer(reading.ascii):
            start, end = match.span(match.lastindex)
            value = reading.text[start:end]
            if not _PLACEHOLDER.fullmatch(value) and (pattern is _IN_A_LOGIN or _looks_made_up(value)):
                yield start, end


def _looks_made_up(value: str) -> bool:
    """Unlike a word, a variable's name or a call, such as YOUR_API_KEY_HERE or sha256(text)."""
    changes_of_case = len(re.findall("[a-z][A-Z]", value[:40]))
    return (changes_of_case >= 5 or bool(re.search("[0-9]", value))) and not _CODE.match(value)
