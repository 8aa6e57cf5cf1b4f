"""Linear layers with their weights packed for the processor.

Decoding on a CPU is bound by reading the weights, and the stock layer repacks them on every call. The
operators here are private to torch and differ by processor, so each is tried before it is trusted.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from console.engine.native.library import library
from console.engine.native.matrix import Int8Matrix, require_right_products

Linear = Callable[[Tensor], Tensor]
Norm = Callable[[Tensor], Tensor]
Packer = Callable[[Tensor, Tensor | None], Linear]

# Half of float16's smallest step: all that a bfloat16 weight within its range can lose.
_FLOAT16_ERROR = 2.0**-25


def _fbgemm_fp16(weight: Tensor, bias: Tensor | None) -> Linear:
    """16-bit storage with float32 arithmetic: half the memory to read, and the same products."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    # The operator itself: its Python wrapper searches the arguments on every call.
    multiply = torch.ops.quantized.linear_dynamic_fp16.default._op
    return lambda x: multiply(x, packed)


def _onednn(weight: Tensor, bias: Tensor | None) -> Linear:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, None)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: multiply(x, packed, bias, "none", [], "")


def _stock(weight: Tensor, bias: Tensor | None) -> Linear:
    return lambda x: F.linear(x, weight, bias)


@cache
def _works(packer: Packer) -> bool:
    weight = torch.arange(-96.0, 96.0).view(12, 16) / 64
    x, bias = weight[:3].cos(), weight[:, 0].clone()
    try:
        return torch.allclose(packer(weight, bias)(x), F.linear(x, weight, bias), atol=1e-4)
    except (AttributeError, RuntimeError):
        return False


def _fits_float16(weight: Tensor) -> bool:
    return bool(weight.half().float().sub_(weight).abs_().max() <= _FLOAT16_ERROR)


class Kernels:
    """Packs the matrices of one model, and remembers which kernel each got."""

    def __init__(self, quantization: str | None = None) -> None:
        self.quantization = quantization
        self._used: Counter[str] = Counter()
        if quantization:
            require_right_products()

    def pack(self, weight: Tensor, bias: Tensor | None = None) -> Linear:
        """`weight` is [out, in]."""
        if self.quantization:
            return Int8Matrix(weight.detach(), bias)
        name, packer = "torch", _stock
        if weight.device.type == "cpu" and weight.dtype == torch.float32:
            if _works(_fbgemm_fp16) and _fits_float16(weight):
                name, packer = "fbgemm-fp16", _fbgemm_fp16
            elif _works(_onednn):
                name, packer = "onednn", _onednn
        self._used[name] += 1
        return packer(weight.detach().contiguous(), None if bias is None else bias.detach())

    def __str__(self) -> str:
        if self.quantization:
            return f"int8-{library().instructions().decode()}"
        return " + ".join(name for name, _ in self._used.most_common()) or "torch"


def rms_norm(weight: Tensor, eps: float) -> Norm:
    if weight.device.type != "cpu" or weight.dtype != torch.float32:
        return lambda x: torch.rms_norm(x, weight.shape, weight, eps)
    # torch has no fused kernel for this on a CPU, and spends nine operators on it. These four are the same:
    # x / sqrt(mean(x^2) + eps) = sqrt(H) * x / hypot(|x|, sqrt(H * eps))
    gain, floor = weight * len(weight) ** 0.5, torch.tensor((len(weight) * eps) ** 0.5)
    return lambda x: x.div(torch.linalg.vector_norm(x, 2, -1, True).hypot_(floor)).mul_(gain)
