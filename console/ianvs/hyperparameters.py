"""What Ianvs' hyperparameters for a model mean here. Job files and cache blocks share this reading."""

import os
from contextlib import suppress
from typing import Any

from console.config.api import OPENAI_KEY_ENV, OPENAI_URL, UNSET_ADDRESS
from console.config.identity import GREEDY_BELOW

SYSTEM_PROMPT = "You are a helpful assistant."
DEFAULTS: dict[str, Any] = {"temperature": 0.8, "top_p": 0.8, "max_tokens": 512, "repetition_penalty": 1.05}
VLLM_MEMORY_SHARE = 0.8

FIELDS = {
    **{name: name for name in ("model", "backend", *DEFAULTS, "use_cache")},
    **{name: name for name in ("tensor_parallel_size", "gpu_memory_utilization")},
    "draft_model": "speculation.draft_model",
}
"""Our field for each that has one."""
API_NAMES = {"api_provider": "base_url", "api_key_env": "api_key_env", "api_base_url": "base_url"}
"""The field that each of these goes to decide."""
PROVIDERS = ("openai", "groq")

_OPENAI_URL_ENV = "OPENAI_BASE_URL"
_GROQ_HOST, _GROQ_PATH = "https://api.groq.com", "/openai/v1"


def meant(name: str, value: Any) -> Any:
    """Ianvs' examples spell greedy as a tiny temperature, and its YAML reader takes 1e-07 for text."""
    if name in DEFAULTS and isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    is_tiny = name == "temperature" and isinstance(value, float) and 0 < value < GREEDY_BELOW
    return 0 if is_tiny else value


def api_fields(written: dict[str, Any]) -> dict[str, Any]:
    """Ianvs' `api_base_url` is the name of a variable. A key goes only to the address that it was paired with."""
    groq = str(written.get("api_provider", "")).lower() == "groq"
    variable = str(written.get("api_base_url", _OPENAI_URL_ENV))
    address, key_env = variable if "://" in variable else os.environ.get(variable), OPENAI_KEY_ENV
    if not address and groq:
        address, key_env = _GROQ_HOST, "GROQ_API_KEY"
    elif not address:
        address = OPENAI_URL if variable == _OPENAI_URL_ENV else UNSET_ADDRESS.format(variable)
    if groq:
        # Groq's own client adds this to whatever it is given.
        address = address.rstrip("/").removesuffix(_GROQ_PATH) + _GROQ_PATH
    return {"base_url": address, "api_key_env": written.get("api_key_env", key_env)}
