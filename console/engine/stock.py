"""transformers' own forward pass, for architectures outside the Llama family."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.pytorch_utils import Conv1D

from console.engine.attention import Pass, Span, sliding_window
from console.engine.cache import KVCache
from console.engine.kernels import Kernels, Linear

_ATTENTION_NAME = "cloudedge"


def why_not_pooled(model: Any) -> str | None:
    """What stops this model from running on our cache, as far as its config tells."""
    config = model.config.get_text_config()
    if not model.is_backend_compatible():
        return "its attention cannot be replaced"
    if set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        return "it has layers other than plain attention"
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") in ("dynamic", "longrope"):
        return "its position encoding changes with the longest sequence in a pass"
    return None


def _attention(
    module: Any, q: Tensor, k: Tensor, v: Tensor, _mask: Any, *, layout: Pass, **options: Any
) -> tuple[Tensor, None]:
    """Called by each layer, with q, k and v as [1, heads, tokens, head_dim]."""
    if options.get("softcap") is not None or options.get("s_aux") is not None:
        raise NotImplementedError("its attention caps scores or has sinks")
    window = options.get("sliding_window", sliding_window(module.config, module.layer_idx))
    kv = torch.cat((k[0], v[0])).transpose(0, 1)
    out = layout.attend(module.layer_idx, q[0].transpose(0, 1), kv, options.get("scaling"), window)
    return out.view(1, q.shape[2], q.shape[1], -1), None


class _PackedLinear(nn.Module):
    def __init__(self, linear: Linear, like: Tensor) -> None:
        super().__init__()
        self._linear = linear
        # Models look at a layer's weight for its dtype and device.
        self.weight = like.new_empty(0)

    def forward(self, x: Tensor) -> Tensor:
        return self._linear(x)


class PooledRunner:
    """The model's own layers around our attention, so that it batches and shares prefixes like the lean pass."""

    name = "transformers"

    def __init__(self, model: Any, kernels: Kernels) -> None:
        self.cache = KVCache()
        self.taps: tuple[int, ...] = ()
        self._model, self._device = model, model.device
        AttentionInterface.register(_ATTENTION_NAME, _attention)
        model.set_attn_implementation(_ATTENTION_NAME)
        for parent in [module for module in model.modules() if any(module.children())]:
            for name, layer in list(parent.named_children()):
                if type(layer) in (nn.Linear, Conv1D):
                    weight = layer.weight.t() if type(layer) is Conv1D else layer.weight
                    setattr(parent, name, _PackedLinear(kernels.pack(weight, layer.bias), weight))

    def embed(self, tokens: Tensor) -> Tensor:
        embedded: Tensor = self._model.get_input_embeddings()(tokens)
        return embedded

    def head(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self._model.get_output_embeddings()(hidden)
        return logits

    def forward(self, spans: list[Span]) -> Tensor:
        layout = Pass(spans, self.cache, self._device)
        output = self._model(
            input_ids=layout.tokens[None],
            position_ids=layout.positions[None],
            use_cache=False,
            logits_to_keep=layout.output_rows,
            output_hidden_states=bool(self.taps),
            layout=layout,
        )
        layout.keep_features([output.hidden_states[index][0] for index in self.taps])
        logits: Tensor = output.logits[0]
        return logits


class SerialRunner:
    """The model exactly as it is, with its own cache: one sequence at a time."""

    name = "transformers, unbatched"
    cache: KVCache | None = None

    def __init__(self, model: Any) -> None:
        self._model = model
        self._state: dict[str, Any] = {}
        parameters = inspect.signature(model.forward).parameters
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}

    def forward(self, spans: list[Span]) -> Tensor:
        (span,) = spans
        tokens = torch.tensor([span.tokens], device=self._model.device)
        # Taken out first, so that a pass that fails leaves no cache behind.
        state, self._state = self._state if span.start else {}, {}
        output = self._model(input_ids=tokens, use_cache=True, **state, **self._options)
        # The cache's name differs between architectures and between transformers releases.
        names = ("cache", "past_key_values", "cache_params", "state")
        self._state = {name: value for name, value in output.items() if name in names}
        logits: Tensor = output.logits[:, -1]
        return logits
