"""A model of the Llama family whose matrices stay in their files, so that it loads one layer at a time.

Loading it whole would take several times the memory that it needs once it is packed.
"""

import json
import logging
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, GenerationConfig

from console.engine import lean

log = logging.getLogger(__name__)

PROBE_VOCABULARY = 5000
"""The check at load uses only the tokens below this."""
_EMBEDDING, _OUTPUT = "model.embed_tokens.weight", "lm_head.weight"


class StoredModel:
    def __init__(self, folder: Path, config: Any, device: str, dtype: torch.dtype) -> None:
        """Raises if the files do not hold exactly this model's weights, under transformers' own names."""
        self._files, self._device, self._dtype = _weight_files(folder), device, dtype
        with torch.device("meta"):
            self.model: Any = AutoModelForCausalLM.from_config(config, dtype=dtype)
        """transformers' own model, for the check at load. It knows only the first tokens of the vocabulary."""
        self._shapes = {name: list(tensor.shape) for name, tensor in self.model.state_dict().items()}
        if config.tie_word_embeddings and _OUTPUT not in self._files:
            del self._shapes[_OUTPUT]
        if not lean.suits(self.model) or any(self._shape(name) != s for name, s in self._shapes.items()):
            raise ValueError("the stored weights are not those of the lean pass")
        self._fill_in_model()
        if (folder / "generation_config.json").is_file():
            self.model.generation_config = GenerationConfig.from_pretrained(folder)

    def take(self, module: str) -> dict[str, Tensor]:
        names = (name for name in self._shapes if name.startswith(f"{module}."))
        return {name.removeprefix(f"{module}."): self._read(name) for name in names}

    def _fill_in_model(self) -> None:
        model, body = self.model.eval(), self.model.model
        body.rotary_emb = type(body.rotary_emb)(model.config).to(self._device)
        body.embed_tokens = nn.Embedding.from_pretrained(self._first_rows(_EMBEDDING))
        model.lm_head.weight = self._first_rows(_OUTPUT if _OUTPUT in self._shapes else _EMBEDDING)
        for name, shape in self._shapes.items():
            path, _, kind = name.rpartition(".")
            if len(shape) == 1:
                setattr(model.get_submodule(path), kind, self._parameter(self._read(name)))
            elif name not in (_EMBEDDING, _OUTPUT):
                self._read_on_use(model.get_submodule(path), name)

    def _read_on_use(self, layer: Any, name: str) -> None:
        layer.forward = lambda x: F.linear(x, self._read(name).to(x), layer.bias)

    def _first_rows(self, name: str) -> nn.Parameter:
        return self._parameter(self._read(name)[:PROBE_VOCABULARY].clone())

    def _parameter(self, tensor: Tensor) -> nn.Parameter:
        return nn.Parameter(tensor.to(self._device, self._dtype), requires_grad=False)

    def _shape(self, name: str) -> list[int]:
        with safe_open(self._files[name], "pt") as file:
            return list(file.get_slice(name).get_shape())

    def _read(self, name: str) -> Tensor:
        # The tensor is a view of the mapped file. Each gets a mapping of its own, which ends when it is freed.
        with safe_open(self._files[name], "pt") as file:
            tensor: Tensor = file.get_tensor(name)
        return tensor


def stored_model(folder: Path, config: Any, device: str, dtype: str) -> StoredModel | None:
    """None for a model that transformers has to load whole. If its files are at fault, transformers says how."""
    if config.model_type not in lean.FAMILY or getattr(config, "quantization_config", None):
        return None
    if getattr(config, "auto_map", None):  # It may have code of its own.
        return None
    try:
        return StoredModel(folder, config, device, getattr(torch, dtype))
    except Exception as error:
        log.info("%s is loaded whole: %r", folder, error)
        return None


def _weight_files(folder: Path) -> dict[str, Path]:
    """By the name of each tensor."""
    if (single := folder / "model.safetensors").is_file():
        with safe_open(single, "pt") as file:
            return dict.fromkeys(file.keys(), single)
    index = json.loads((folder / "model.safetensors.index.json").read_bytes())
    return {name: folder / file for name, file in index["weight_map"].items()}
