"""A matrix rounded to eight bits, in the layout that linear.c reads."""

import ctypes
from ctypes import c_float, c_int64, c_void_p
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from console.engine.native.library import library
from console.engine.pages import mapped_zeros
from console.errors import BackendError

_GROUP = 64
"""Weights that share a scale, as in linear.c."""
_SMALLEST_HALF = 2.0**-24
# Rounded at a time, so that the floats stay in the processor's cache and take no memory to speak of.
_PIECE_WEIGHTS = 2**18


class _Matrix(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("values", "scales", "bias", "gain")),
        *((name, c_int64) for name in ("inputs", "outputs", "gated")),
        ("epsilon", c_float),
    )


class Int8Matrix:
    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        norm: tuple[Tensor, float] | None = None,
        gated: bool = False,
    ) -> None:
        """`weight` is [out, in], in any float type. `norm` is the gain and epsilon of an RMS norm on the input.

        If it is `gated`, the first half of the outputs are gates, and it gives silu(gate) * value.
        """
        self._multiply, self._panel = library().linear, library().panel_size()
        self._outputs, self._inputs = len(weight) // (2 if gated else 1), weight.shape[1]
        order = _panel_rows(self._outputs, self._panel, gated)
        self._values, self._scales = _rounded(weight, order)
        self._bias = None if bias is None else bias.float()[order]
        self._gain = norm[0].to(torch.float32, copy=True) if norm else None
        epsilon = norm[1] if norm else 0.0
        addresses = map(address, (self._values, self._scales, self._bias, self._gain))
        self._struct = ctypes.pointer(_Matrix(*addresses, self._inputs, self._outputs, gated, epsilon))

    def __call__(self, x: Tensor) -> Tensor:
        """`x` is [..., in]."""
        rows = x.reshape(-1, self._inputs).float().contiguous()
        return self.multiply(rows).view(*x.shape[:-1], self._outputs)

    def multiply(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """Checks nothing: `x` is [rows, in], `residual` is [rows, out], and both are contiguous float32."""
        rows = x.shape[0]
        out = x.new_empty((rows, self._outputs))
        if not self._multiply(self._struct, x.data_ptr(), rows, address(residual), out.data_ptr()):
            raise MemoryError
        return out

    def rows(self, indices: Tensor) -> Tensor:
        """Those rows of the matrix, as rounded: [indices, in]."""
        panels, places = indices // self._panel, indices % self._panel
        values = self._values[panels, :, places].reshape(len(indices), -1, _GROUP)
        scales = self._scales[panels, :, places].float()
        return (values * scales[..., None]).flatten(1)[:, : self._inputs].contiguous()


@cache
def require_right_products() -> None:
    """Tries the kernel as this compiler built it for this processor, at every size of tile.

    Half of the rows hold nothing but the largest numbers, on which a sum that is too narrow would saturate.
    """
    weight = torch.arange(40.0 * 192).view(40, 192).cos()
    weight[::2] = 1.0
    matrix = Int8Matrix(weight)
    rounded = matrix.rows(torch.arange(len(weight)))
    for rows in range(1, 18):
        if not torch.allclose(matrix(weight[:rows]), F.linear(weight[:rows], rounded), atol=0.01):
            raise BackendError(
                f"quantization: int8 cannot run, because its {library().instructions().decode()} kernel gives "
                "wrong products on this processor. Name another compiler in the variable CC, or use "
                "backend: llamacpp."
            )


def address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


def _panel_rows(outputs: int, panel: int, gated: bool) -> Tensor:
    """The weight's row for each place of each panel: [panels, panel]. The last row fills any spare places."""
    width = panel // 2 if gated else panel
    rows = torch.arange(outputs + -outputs % width).clamp_max(outputs - 1).view(-1, width)
    return torch.cat((rows, rows + outputs), dim=1) if gated else rows


def _rounded(weight: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
    """The values, [panels, padded inputs / 2, panel, 2], and their scales, [panels, groups, panel]."""
    (panels, panel), spare = order.shape, -weight.shape[1] % _GROUP
    padded = weight.shape[1] + spare
    values = mapped_zeros((panels, padded // 2, panel, 2), torch.int8, huge=True)
    scales = mapped_zeros((panels, padded // _GROUP, panel), torch.float16)
    step = max(_PIECE_WEIGHTS // (panel * padded), 1)
    for rows, own_values, own_scales in zip(
        *(one.split(step) for one in (order, values, scales)), strict=True
    ):
        groups = F.pad(weight[rows].float(), (0, spare)).view(len(rows), panel, -1, _GROUP)
        scale = (groups.abs().amax(-1, keepdim=True) / 127).clamp_min(_SMALLEST_HALF).half()
        whole = groups.div_(scale).round_().clamp_(-127, 127).to(torch.int8)
        # Viewed as 16 bits, a pair of neighbours moves as one.
        pairs = whole.view(len(rows), panel, padded).view(torch.int16)
        own_values.view(torch.int16)[..., 0] = pairs.transpose(1, 2)
        own_scales.copy_(scale[..., 0].transpose(1, 2))
    return values, scales
