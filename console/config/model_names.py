"""What a model's name says about it, by the conventions of the hub and of GGUF files."""

import re

_FULL_PRECISIONS = ("F32", "FP32", "F16", "FP16", "BF16")
_PRECISION = re.compile(
    r"(?<![a-z\d])((?:ud-)?[it]?q\d(?:_[a-z\d]+)*|(?:mx|nv)fp4|b?f16|f32|fp(?:8|16|32)|int[48]|[2-8]bit|awq|gptq"
    r"|w[48]a\d+)(?![a-z\d])",
    re.IGNORECASE,
)
_SIZE = re.compile(r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([mb])(?![a-z\d])", re.IGNORECASE)


def short_name(model: str) -> str:
    """Without its folder or its owner."""
    return re.split(r"[/\\]", model.rstrip("/\\"))[-1]


def named_precision(model: str) -> str | None:
    """Such as Q4_K_M, F16 or AWQ."""
    found = _PRECISION.findall(short_name(model))
    return str(found[-1]).upper() if found else None


def is_full_precision(precision: str) -> bool:
    return precision.upper() in _FULL_PRECISIONS


def named_parameters(model: str) -> float | None:
    """The largest count, since a name may also give the active parameters or the context's length."""
    sizes = [
        int(experts or 1) * float(count) * (1e9 if unit in "bB" else 1e6)
        for experts, count, unit in _SIZE.findall(short_name(model))
    ]
    return max(sizes, default=None)


def family_name(model: str) -> str:
    """What a model's name has in common with those of its quantised copies."""
    return re.sub(r"gguf|\d+-of-\d+|[\W_]", "", _PRECISION.sub("", short_name(model)).lower())
