"""How large a model is, from the files that this machine has or else from its name. It never asks the hub."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from console.config.model_names import is_full_precision, named_parameters, named_precision
from console.store.gguf_files import local_parts

# In the engine's order of preference, since a folder may hold the same weights in both forms.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class ModelSize:
    stored_bytes: float
    """Of its weights, as they are in its files."""
    bytes_per_parameter: float = 2
    embedding_parameters: int = 0
    model_type: str | None = None
    from_name: bool = False

    @property
    def parameters(self) -> float:
        return self.stored_bytes / self.bytes_per_parameter


def checkpoint_size(model: str, revision: str | None = None) -> ModelSize | None:
    """Of a transformers model. Files that cannot be read are left for the backend to explain."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        if folder := Path(model) if Path(model).is_absolute() else _cached_folder(model, revision):
            sizes = (sum(file.stat().st_size for file in folder.glob(pattern)) for pattern in _WEIGHTS)
            if stored_bytes := next(filter(None, sizes), None):
                return _described(stored_bytes, json.loads((folder / "config.json").read_bytes()))
    return size_by_name(model)


def _described(stored_bytes: int, config: dict[str, Any]) -> ModelSize:
    text = config.get("text_config") or config
    is_wide = "float32" in (config.get("dtype"), config.get("torch_dtype"))
    embedding = int(text.get("vocab_size", 0)) * int(text.get("hidden_size", 0))
    return ModelSize(stored_bytes, 4 if is_wide else 2, embedding, config.get("model_type"))


def _cached_folder(model: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache  # Imported here because a cached run does not need it.

    config = try_to_load_from_cache(model, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def gguf_size(model: str, revision: str | None = None) -> ModelSize | None:
    parts = local_parts(model, revision)
    return ModelSize(sum(part.stat().st_size for part in parts)) if parts else size_by_name(model)


def size_by_name(model: str) -> ModelSize | None:
    if not (parameters := named_parameters(model)):
        return None
    width = _bits(named_precision(model) or "F16") / 8
    return ModelSize(parameters * width, width, from_name=True)


def _bits(precision: str) -> float:
    """For each parameter. A quantised block also holds its scale, which comes to about half a bit more."""
    bits = int(digits[0]) if (digits := re.search(r"\d+", precision)) else 4
    return bits if is_full_precision(precision) else bits + 0.5
