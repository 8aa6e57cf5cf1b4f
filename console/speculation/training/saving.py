"""Writes a trained head to its folder."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from console.config.speculation import TRAINING_FILE
from console.errors import BackendError
from console.files import scratch_folder
from console.speculation.training.student import Student


def save_head(student: Student, folder: Path, training: dict[str, Any]) -> None:
    """A head that is there already stays whole until the new one has been written in full."""
    config, tensors = student.checkpoint()
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise BackendError("training diverged, so no head was written. Set dtype: float32 and try again.")
    # bfloat16 weights get the packed kernel that reads half the memory.
    stored = {
        name: tensor.detach().to("cpu", torch.bfloat16 if tensor.is_floating_point() else None).contiguous()
        for name, tensor in tensors.items()
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder) as draft:
            save_file(stored, draft / "model.safetensors", metadata={"format": "pt"})
            for file, contents in (("config.json", config), (TRAINING_FILE, training)):
                (draft / file).write_text(json.dumps(contents, indent=1), encoding="utf-8")
            for written in sorted(draft.iterdir(), reverse=True):
                written.replace(folder / written.name)
    except Exception as error:  # safetensors has an error of its own for a full disk.
        raise BackendError(f"{folder} cannot be written: {error}. The replies are in the store.") from error
