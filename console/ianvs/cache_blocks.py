"""One block of Ianvs' cache.json, a config with its rows, as our identity and answers, and back."""

import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from console.config.api import OPENAI_URL
from console.config.identity import Identity, as_imported, identity_of
from console.config.registry import BACKENDS
from console.graders.as_ianvs import last_capital
from console.ianvs.hyperparameters import API_NAMES, DEFAULTS, SYSTEM_PROMPT, meant
from console.keys import canonical_json
from console.records import Answer, Conditions, Question, Timing, Usage
from console.text import encodable

OURS = "cloudedge"
"""In a config that we exported: the whole identity, where Ianvs' own keys could not tell it from another."""
_BYTES_PER_TOKEN = 4


def identity_for(config: dict[str, Any], root: Path, cloud_models: Collection[str]) -> Identity:
    """Raises ValueError for a config that no job could have."""
    if isinstance(ours := config.get(OURS), dict) and {"backend", "model"} <= ours.keys():
        return as_imported(Identity(ours))
    model = config.get("model")
    # A block has no role, and only an edge's names its backend, if any does.
    remote = bool(config.keys() & set(API_NAMES)) or str(model) in cloud_models or "/" not in str(model)
    if not (name := BACKENDS.resolve(config.get("backend") or ("api" if remote else "huggingface"))):
        raise ValueError(f"its backend {config['backend']} is unknown")
    kind, preset = BACKENDS.model(name), BACKENDS.presets.get(name)
    values = {key: meant(key, config.get(key, default)) for key, default in DEFAULTS.items()}
    values |= {"model": located(model, root), "system_prompt": SYSTEM_PROMPT, "base_url": OPENAI_URL}
    values["tensor_parallel_size"] = config.get("tensor_parallel_size", 1)
    if preset:
        # Beside any other backend, `draft_model` did nothing.
        head = located(config.get("draft_model"), root) if preset.value == "eagle" else None
        values["speculation"] = {"method": preset.value, "draft_model": head}
    settings = kind.model_validate({key: value for key, value in values.items() if key in kind.model_fields})
    return as_imported(identity_of(settings))


def conditions_for(config: dict[str, Any]) -> Conditions:
    """The config is kept as written, since Ianvs finds a block again only by the whole of it."""
    return Conditions("imported from Ianvs", 1, imported=canonical_json(config))


def counts_loosely(config: dict[str, Any], identity: Identity) -> bool:
    """Ianvs counts words for Groq, and chunks of text on plain huggingface."""
    plain = identity.fields["backend"] == "huggingface" and "speculation.method" not in identity.fields
    return str(config.get("api_provider")).lower() == "groq" or (plain and OURS not in config)


def read_row(
    row: Any, identity: Identity, conditions: Conditions, saved_at: float, counted_loosely: bool
) -> tuple[Question, Answer]:
    """Raises ValueError for a row that holds no answer."""
    response = row.get("response") if isinstance(row, dict) else None
    if not (
        isinstance(response, dict)
        and isinstance(row.get("query"), str)
        and isinstance(response.get("completion"), str)
    ):
        raise ValueError("it lacks a query or a completion")
    query, text = encodable(row["query"]), encodable(response["completion"])
    prompt, completion = (
        _number(response.get("usage"), f"{part}_tokens") for part in ("prompt", "completion")
    )
    ttft_s, gap_s = (
        _number(response.get("perf"), name) for name in ("time_to_first_token", "internal_token_latency")
    )
    usage = Usage(
        int(len(query.encode()) // _BYTES_PER_TOKEN if prompt is None else prompt),
        int(len(text.encode()) // _BYTES_PER_TOKEN if completion is None else completion),
        estimated=counted_loosely or prompt is None or completion is None,
    )
    gaps = max(usage.completion_tokens - 1, 1) if gap_s else None
    decode_s = gap_s * gaps if gap_s and gaps else None
    timing = Timing((ttft_s or 0) + (decode_s or 0), ttft_s or None, decode_s, gaps)
    full = usage.completion_tokens >= identity.fields.get("max_tokens", math.inf)
    before, bare, after = query.partition(query.strip() or query or " ")
    gold = None if row.get("gold") is None else encodable(str(row["gold"]))
    question = Question("", bare, gold, before=before, after=after)
    return question, Answer(text, "length" if full else "stop", usage, timing, conditions, saved_at)


def config_for(identity: Identity) -> dict[str, Any]:
    """For our own answers. Where Ianvs would have answered otherwise, a key of ours keeps it from using them."""
    fields = {"temperature": 0, "top_p": 1, "repetition_penalty": 1} | identity.fields
    config = {name: fields[name] for name in ("model", "backend", *DEFAULTS)} | {"use_cache": True}
    if config["backend"] == "api":
        del config["backend"]
    known = as_imported(identity)
    try:
        plain = (
            identity_for(config, Path.cwd(), [] if "backend" in config else [str(config["model"])]) == known
        )
    except ValueError:
        plain = False
    return config if plain else config | {OURS: identity.fields}


def write_row(query: str, gold: str | None, answer: Answer) -> dict[str, Any]:
    usage, timing, letter = answer.usage, answer.timing, last_capital(answer.text)
    gap_s = timing.itl_s or 0
    response = {
        "completion": answer.text,
        "usage": {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        },
        # Ianvs' own way to say unknown is 0.
        "perf": {
            "time_to_first_token": timing.ttft_s or 0,
            "internal_token_latency": gap_s,
            "throughput": gap_s and 1 / gap_s,
        },
        "prediction": letter,
    }
    return {"query": query, "response": response, "prediction": letter, "gold": gold}


def located(name: Any, root: Path) -> Any:
    """As a job's folder is: by its whole path."""
    if not isinstance(name, str):
        return name
    folder = os.path.realpath(root / os.path.expanduser(name))  # noqa: PTH111
    return folder if name.startswith((".", "~", "/")) or os.path.isdir(folder) else name  # noqa: PTH112


def _number(values: Any, name: str) -> float | None:
    value = values.get(name) if isinstance(values, dict) else None
    return value if isinstance(value, int | float) and 0 <= value < 2**31 else None
