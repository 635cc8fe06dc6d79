"""A linear map that uses the full vector width of any AVX-512 processor.

PyTorch sends float32 products to MKL, which runs at half speed on such a processor from AMD. It
also carries oneDNN, which does not.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

WIDE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows` (..., a) times the transpose of `weight` (b, a), as (..., b)."""
    float32 = rows.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if WIDE and rows.is_cpu and float32:
        return WideLinear.apply(rows.flatten(0, -2), weight).unflatten(0, rows.shape[:-1])
    return nn.functional.linear(rows, weight)


class WideLinear(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        rows, weight = ctx.saved_tensors
        d_out = d_out.contiguous()
        return _product(d_out, weight.T), _product(rows.T, d_out.T).T


def _product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T. A transposed `a` is copied, and a transposed `b` is not."""
    return torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
