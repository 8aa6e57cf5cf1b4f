"""Randomly initialised draft checkpoints for a tiny Llama, in the layouts that vLLM loads."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from tests.support.models import tiny_model

# vLLM's attention kernels take only some head sizes.
HIDDEN, MLP, VOCABULARY, LAYERS = 256, 96, 257, 8
SHAPE = {"hidden_size": HIDDEN, "num_hidden_layers": LAYERS, "initializer_range": 0.1}


def tiny_target(folder, **options):
    return tiny_model(folder, **SHAPE | options)


def _layer(prefix, attention_input):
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


def draft_checkpoint(kind, target, folder):
    """`kind` is draft_model, eagle, eagle3 or medusa."""
    if kind == "draft_model":
        return tiny_target(folder, seed=1, num_hidden_layers=1)
    config = json.loads((Path(target) / "config.json").read_text()) | {"num_hidden_layers": 1}
    if kind == "eagle":
        shapes = {"fc.weight": (HIDDEN, 2 * HIDDEN), **_layer("layers.0.", HIDDEN)}
    elif kind == "eagle3":
        config |= {"architectures": ["LlamaForCausalLMEagle3"], "draft_vocab_size": VOCABULARY}
        norms = ("norm.weight", "midlayer.input_layernorm.weight", "midlayer.hidden_norm.weight")
        shapes = {"fc.weight": (HIDDEN, 3 * HIDDEN), "lm_head.weight": (VOCABULARY, HIDDEN)}
        shapes |= _layer("midlayer.", 2 * HIDDEN) | dict.fromkeys(norms, (HIDDEN,))
    else:
        config = {
            "model_type": "medusa",
            "architectures": ["MedusaModel"],
            "num_heads": 3,
            "num_hidden_layers": 1,
        }
        config |= {"hidden_size": HIDDEN, "vocab_size": VOCABULARY}
        shapes = {f"blocks.{head}.layers.0.weight": (HIDDEN, HIDDEN) for head in range(3)}
        shapes |= {f"lm_heads.{head}.weight": (VOCABULARY, HIDDEN) for head in range(3)}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(
        {name: torch.randn(shape) * 0.1 for name, shape in shapes.items()}, folder / "model.safetensors"
    )
    return str(folder)
