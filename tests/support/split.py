"""A tiny cloud, a tiny edge that agrees with it often but not always, and ways to ask the pair."""

import shutil

import torch
from safetensors.torch import load_file, save_file

from tests.support.models import user

PROMPTS = [user(f"Tell me about the number {n}. " * (1 + n % 3)) for n in range(6)]


def near_copy(model, folder, noise=0.03):
    shutil.copytree(model, folder)
    weights, generator = load_file(folder / "model.safetensors"), torch.Generator().manual_seed(0)
    for name, tensor in weights.items():
        weights[name] = tensor + (noise * torch.randn(tensor.shape, generator=generator)).to(tensor.dtype)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return str(folder)


def local(model, **fields):
    return {"backend": "huggingface", "model": model} | fields


def cloud_of(workspace, cloud, edge=None, router=None, **sections):
    """The cloud's settings, with the link that the job gives it. Without a router, it is simply asked."""
    sections |= {"edge": local(edge)} if edge else {}
    router = "cloud-only" if router is None else {"name": "speculative"} | router
    return workspace.write(router, cloud=cloud, **sections).specs()[0].job.sides["cloud"]
