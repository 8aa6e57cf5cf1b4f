"""Randomly initialised draft checkpoints for a tiny Llama, in the published layouts."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from tests.support.models import tiny_model

# vLLM's attention kernels take only some head sizes, and EAGLE-3 needs seven layers.
HIDDEN, MLP, VOCABULARY, LAYERS = 128, 96, 257, 7
SHAPE = {"hidden_size": HIDDEN, "num_hidden_layers": LAYERS, "initializer_range": 0.1}


def tiny_target(folder, **options):
    return tiny_model(folder, **SHAPE | options)


def layer_shapes(prefix, attention_input):
    attention = {"q": HIDDEN, "k": HIDDEN // 2, "v": HIDDEN // 2}
    return {
        **{
            f"{prefix}self_attn.{name}_proj.weight": (rows, attention_input)
            for name, rows in attention.items()
        },
        f"{prefix}self_attn.o_proj.weight": (HIDDEN, HIDDEN),
        f"{prefix}mlp.gate_proj.weight": (MLP, HIDDEN),
        f"{prefix}mlp.up_proj.weight": (MLP, HIDDEN),
        f"{prefix}mlp.down_proj.weight": (HIDDEN, MLP),
        f"{prefix}post_attention_layernorm.weight": (HIDDEN,),
    }


def random_tensors(shapes):
    generator = torch.Generator().manual_seed(len(shapes))
    return {
        name: torch.randn(shape, generator=generator) * 0.1 + ("norm" in name)
        for name, shape in shapes.items()
    }


def random_head(kind, target):
    """The config and tensors of an eagle, eagle3 or medusa head."""
    config = json.loads((Path(target) / "config.json").read_text()) | {"num_hidden_layers": 1}
    if kind == "eagle":
        shapes = {"fc.weight": (HIDDEN, 2 * HIDDEN), **layer_shapes("layers.0.", HIDDEN)}
    elif kind == "eagle3":
        config |= {"architectures": ["LlamaForCausalLMEagle3"], "draft_vocab_size": VOCABULARY}
        norms = ("norm.weight", "midlayer.input_layernorm.weight", "midlayer.hidden_norm.weight")
        shapes = {"fc.weight": (HIDDEN, 3 * HIDDEN), "lm_head.weight": (VOCABULARY, HIDDEN)}
        shapes |= layer_shapes("midlayer.", 2 * HIDDEN) | dict.fromkeys(norms, (HIDDEN,))
    else:
        # The authors' layout, whose config understates the heads.
        config = {"medusa_num_heads": 2, "medusa_num_layers": 1}
        shapes = {}
        for k in range(3):
            shapes |= {f"{k}.0.linear.weight": (HIDDEN, HIDDEN), f"{k}.0.linear.bias": (HIDDEN,)}
            shapes[f"{k}.1.weight"] = (VOCABULARY, HIDDEN)
    return config, random_tensors(shapes)


def write_head(folder, config, tensors, file="model.safetensors"):
    folder.mkdir(exist_ok=True, parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    (save_file if file.endswith(".safetensors") else torch.save)(tensors, folder / file)
    return str(folder)


def draft_checkpoint(kind, target, folder):
    """`kind` is draft_model, eagle, eagle3 or medusa."""
    if kind == "draft_model":
        return tiny_target(folder, seed=1, num_hidden_layers=1)
    return write_head(folder, *random_head(kind, target))
