"""What an EAGLE checkpoint is, from its config and tensors: its version, its layers, and what it reads."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import LlamaConfig

from console.engine.loading import LoadedModel
from console.errors import BackendError
from console.speculation.heads import Head, Shapes

TAPS_KEY = "eagle_aux_hidden_state_layer_ids"

_LLAMA_KEYS = (
    *("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim"),
    *("rms_norm_eps", "max_position_embeddings", "rope_theta", "rope_scaling", "rope_parameters"),
)


@dataclass(frozen=True)
class EagleLayout:
    version: int
    """1 or 3. EAGLE-2 is EAGLE-1's weights with a dynamic tree."""
    config: Any
    """The head's own, never the target's: their rotary settings often differ."""
    layers: list[str]
    """The prefix of each layer's tensors."""
    taps: tuple[int, ...]
    token_ids: Tensor | None
    """The target's id for each draft token. None where they are the same."""
    norm_before_residual: bool
    norm_output: bool
    windows: tuple[int | None, ...] = ()
    """Each layer's sliding window, in tokens. None is full attention."""


def default_taps(version: int, target_layers: int) -> tuple[int, ...]:
    return (target_layers,) if version == 1 else (2, target_layers // 2, target_layers - 3)


def layer_shapes(config: Any, prefix: str, attention_input: int) -> Shapes:
    hidden, mlp = config.hidden_size, config.intermediate_size
    q, kv = config.num_attention_heads * config.head_dim, config.num_key_value_heads * config.head_dim
    matrices = {
        "self_attn.q_proj": (q, attention_input),
        "self_attn.k_proj": (kv, attention_input),
        "self_attn.v_proj": (kv, attention_input),
        "self_attn.o_proj": (hidden, q),
        "mlp.gate_proj": (mlp, hidden),
        "mlp.up_proj": (mlp, hidden),
        "mlp.down_proj": (hidden, mlp),
        "post_attention_layernorm": (hidden,),
    }
    return {f"{prefix}{name}.weight": shape for name, shape in matrices.items()}


def read_layout(head: Head, target: LoadedModel) -> EagleLayout:
    # The "speculators" format nests the Llama keys.
    nested = head.config.get("transformer_layer_config") or {}
    described = head.config | (head.config.get("eagle_config") or {}) | nested
    if described.get("fc_norm") or described.get("use_aux_hidden_state") is False:
        flag = "fc_norm" if described.get("fc_norm") else "use_aux_hidden_state: false"
        raise BackendError(f"{head.name} sets {flag}, which this backend lacks. Try backend: vllm.")
    if (activation := described.get("hidden_act", "silu")) != "silu":
        raise BackendError(
            f"{head.name} uses {activation}, and this backend has only silu. Try backend: vllm."
        )
    made_for = described.get("target_hidden_size") or described.get("hidden_size")
    head.require_sizes(target, made_for, described.get("vocab_size"))
    try:
        config = LlamaConfig(**{key: described[key] for key in _LLAMA_KEYS if described.get(key) is not None})
    except Exception as error:  # transformers validates with errors of its own.
        raise head.misfit(f"its config is not a Llama layer's ({error})") from error

    version = (
        3 if "draft_vocab_size" in described or any("hidden_norm" in name for name in head.tensors) else 1
    )
    # Counted from the tensors: some configs keep the target's layer count.
    count = 1 if version == 3 else max(sum(name.endswith("o_proj.weight") for name in head.tensors), 1)
    in_layers = any(name.startswith("layers.") for name in head.tensors)
    layers = [f"layers.{index}." for index in range(count)] if in_layers or version == 1 else ["midlayer."]
    taps = _taps(head, version, target.config.num_hidden_layers)
    shapes = _eagle1_shapes if version == 1 else _eagle3_shapes
    required, optional = shapes(head, config, layers, len(taps), target)
    head.require_shapes(required, optional | _biases(head, required))
    return EagleLayout(
        version,
        config,
        layers,
        taps,
        _token_ids(head, target),
        norm_before_residual=bool(described.get("norm_before_residual", bool(nested))),
        norm_output=bool(described.get("norm_output")),
        windows=_windows(head, described, len(layers)),
    )


def _windows(head: Head, described: dict[str, Any], layers: int) -> tuple[int | None, ...]:
    window = described.get("sliding_window") or None
    if window is not None and (type(window) is not int or window < 0):
        raise head.misfit(f"its sliding_window is {window!r}, and should be a number of tokens")
    if not (kinds := described.get("layer_types")):
        # Configs that come from Qwen state a window and switch it off.
        return (window if described.get("use_sliding_window", True) else None,) * layers
    if len(kinds) < layers:
        raise head.misfit(f"it has {layers} layers, and its layer_types describes {len(kinds)}")
    return tuple(window if kind == "sliding_attention" else None for kind in kinds[:layers])


def _taps(head: Head, version: int, layers: int) -> tuple[int, ...]:
    taps = default_taps(version, layers)
    if version == 3 and (listed := head.config.get(TAPS_KEY)):
        taps = tuple(listed)
    elif version == 3 and (listed := (head.config.get("eagle_config") or {}).get(TAPS_KEY)):
        # SpecForge, which nests the key, names layers by their output when it starts from 1.
        taps = tuple(tap + (listed[0] == 1) for tap in listed)
    if version == 3 and not all(0 <= tap < layers for tap in taps):
        raise head.misfit(f"it reads the layers {list(taps)}, and the model has {layers}")
    return taps


def _eagle1_shapes(
    head: Head, config: Any, layers: list[str], taps: int, target: LoadedModel
) -> tuple[Shapes, Shapes]:
    hidden = target.config.hidden_size
    required: Shapes = {"fc.weight": (hidden, 2 * hidden)}
    for prefix in layers:
        required |= layer_shapes(config, prefix, hidden)
    # The first layer has no norm ahead of its attention.
    required |= {f"{prefix}input_layernorm.weight": (hidden,) for prefix in layers[1:]}
    return required, dict.fromkeys(("embed_tokens.weight", "lm_head.weight"), (target.vocabulary, hidden))


def _eagle3_shapes(
    head: Head, config: Any, layers: list[str], taps: int, target: LoadedModel
) -> tuple[Shapes, Shapes]:
    hidden, features = config.hidden_size, taps * target.config.hidden_size
    drafted = len(head.tensors["d2t"]) if "d2t" in head.tensors else target.vocabulary
    norms = ("norm.weight", f"{layers[0]}input_layernorm.weight", f"{layers[0]}hidden_norm.weight")
    required: Shapes = {"fc.weight": (hidden, features), "lm_head.weight": (drafted, hidden)}
    required |= layer_shapes(config, layers[0], 2 * hidden) | dict.fromkeys(norms, (hidden,))
    if head.config.get("norm_before_fc"):
        required["input_norm.weight"] = (features,)
    optional: Shapes = {"d2t": (drafted,), "t2d": (target.vocabulary,), "input_norm.weight": (features,)}
    borrows = hidden == target.config.hidden_size
    (optional if borrows else required)["embed_tokens.weight"] = (target.vocabulary, hidden)
    return required, optional


def _biases(head: Head, weights: Shapes) -> Shapes:
    """Any matrix may have one, but those that are fused into one product have all or none."""
    biases: Shapes = {
        name.replace(".weight", ".bias"): shape[:1] for name, shape in weights.items() if len(shape) == 2
    }
    for parts in (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj")):
        if len({name in head.tensors for name in biases if name.split(".")[-2] in parts}) > 1:
            raise head.misfit(f"only some of {', '.join(parts)} have a bias")
    return biases


def _token_ids(head: Head, target: LoadedModel) -> Tensor | None:
    if (offsets := head.tensors.get("d2t")) is not None:
        return head.token_ids(torch.arange(len(offsets)) + offsets.long(), target)
    return None if "lm_head.weight" in head.tensors else head.frequent_tokens(target)
