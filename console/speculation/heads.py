"""Reads a draft head's checkpoint, and holds its tensors to the shapes that the target needs."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import load_file
from torch import Tensor

from console.engine.attention import TreeRunner
from console.engine.checkpoint import Checkpoint
from console.engine.loading import LoadedModel
from console.errors import BackendError
from console.text import counted, one_line

FREQUENT_TOKENS_KEY = "frequent_tokens"
"""Our addition to a config, which vLLM passes over: we draft from these rows of the output matrix only."""

_FILES = ("medusa_lm_head.safetensors", "medusa_lm_head.pt", "model*.safetensors", "pytorch_model*.bin")
_MEDUSA_PREFIX = re.compile(r"medusa_heads?\.")
_WAY_OUT = "Use a head that was made for this model, or make one with `cloudedge-console train-draft`."

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Head:
    name: str
    config: dict[str, Any]
    tensors: dict[str, Tensor]

    @property
    def method(self) -> Literal["eagle", "medusa", "draft_model"]:
        """Told from the tensors, since published configs often describe a plain Llama."""
        if "fc.weight" in self.tensors:
            return "eagle"
        is_medusa = any(re.match(r"blocks\.\d+\.layers\.|\d+\.\d+\.linear\.", name) for name in self.tensors)
        return "medusa" if is_medusa else "draft_model"

    def misfit(self, reason: str) -> BackendError:
        return BackendError(f"{self.name} does not fit this model: {reason}. {_WAY_OUT}")

    def require_sizes(self, target: LoadedModel, hidden: int | None, vocabulary: int | None) -> None:
        for what, own, wanted in (
            ("hidden size", hidden, target.config.hidden_size),
            ("vocabulary", vocabulary, target.vocabulary),
        ):
            if own not in (None, wanted):
                raise self.misfit(f"it was made for a {what} of {own}, and the model's is {wanted}")

    def require_shapes(self, required: Shapes, optional: Shapes) -> None:
        """A tensor that is skipped or left random gives right text at no gain, so neither is let through."""
        if missing := required.keys() - self.tensors.keys():
            raise self.misfit(f"it lacks {_some(missing)}")
        if unknown := self.tensors.keys() - required.keys() - optional.keys():
            raise self.misfit(f"it has {_some(unknown)} that this method has no place for")
        for name, shape in (optional | required).items():
            if name in self.tensors and (found := tuple(self.tensors[name].shape)) != shape:
                raise self.misfit(f"{name} is {list(found)}, and should be {list(shape)}")

    def token_ids(self, ids: Tensor, target: LoadedModel) -> Tensor:
        if not len(ids) or ids.min() < 0 or ids.max() >= target.vocabulary or len(ids.unique()) < len(ids):
            raise self.misfit(
                f"its draft tokens are not distinct ids within a vocabulary of {target.vocabulary}"
            )
        return ids.to(target.device, torch.long)

    def frequent_tokens(self, target: LoadedModel) -> Tensor | None:
        listed = self.config.get(FREQUENT_TOKENS_KEY)
        return self.token_ids(torch.tensor(listed), target) if listed else None

    def under(self, prefix: str, target: LoadedModel) -> dict[str, Tensor]:
        """The weights whose names begin so, without the prefix, as the target would hold them."""
        return {
            name.removeprefix(prefix): tensor.to(target.device, getattr(torch, target.dtype))
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }


def read_head(checkpoint: Checkpoint) -> Head:
    files = next((found for pattern in _FILES if (found := sorted(checkpoint.folder.glob(pattern)))), [])
    if not files:
        raise BackendError(f"{checkpoint.name} has no safetensors or PyTorch weights. {_WAY_OUT}")
    tensors = {name: tensor for file in files for name, tensor in _read_tensors(file).items()}
    # Medusa-2 is a whole model with its heads inside. Old pickles also saved the rotary table.
    own = {_MEDUSA_PREFIX.sub("", name): t for name, t in tensors.items() if _MEDUSA_PREFIX.match(name)}
    own = own or {name: t for name, t in tensors.items() if not name.endswith("rotary_emb.inv_freq")}
    return Head(checkpoint.name, _read_config(checkpoint.folder / "config.json"), own)


def head_rows(runner: TreeRunner, target: LoadedModel, token_ids: Tensor) -> Tensor:
    """Rows of the target's output matrix, [tokens, hidden]. It is packed, so they are read by multiplying."""
    size, dtype = target.config.hidden_size, getattr(torch, target.dtype)
    units = torch.eye(size, device=target.device, dtype=dtype)
    return torch.cat([runner.head(some)[:, token_ids] for some in units.split(256)]).t().contiguous()


def _read_config(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError) as error:
        raise BackendError(f"{file} cannot be read: {error}. Download or train the head again.") from error


def _read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        found = torch.load(file, map_location="cpu", weights_only=True)
        return {str(name): tensor.detach() for name, tensor in found.items()}
    except Exception as error:  # Each format has errors of its own.
        cause = "it holds more than tensors" if "weights_only" in str(error) else one_line(str(error), 100)
        raise BackendError(f"{file} cannot be read: {cause}. Download or train the head again.") from error


def _some(names: Iterable[str]) -> str:
    first, *others = sorted(names)
    return f"the tensor {first}" + (f" and {counted(len(others), 'other')}" if others else "")
