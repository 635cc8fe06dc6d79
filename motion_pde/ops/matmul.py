"""Matrix products, each sent to the library that is fast at it on a CPU.

PyTorch sends float32 products to MKL, which runs at half speed on an AVX-512 processor from AMD. It
also carries oneDNN, which does not.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

WIDE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
MAX_NARROW_WIDTH = 128


def linear(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows` (..., a) times the transpose of `weight` (b, a), as (..., b)."""
    if _suits_onednn(rows, weight):
        return WideLinear.apply(rows.flatten(0, -2), weight).unflatten(0, rows.shape[:-1])
    return nn.functional.linear(rows, weight)


def sum_of_outer_products(a: Tensor, b: Tensor) -> Tensor:
    """`a.T @ b`, for `a` (rows, m) and `b` (rows, n)."""
    # oneDNN first copies one of them, which costs more than it gains unless both are wide.
    if _suits_onednn(a, b) and min(a.shape[1], b.shape[1]) > MAX_NARROW_WIDTH:
        return _product(b.T, a.T).T
    return a.T @ b


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention. On a CPU it is never in bfloat16, whose gradient is slow."""
    dtype = torch.promote_types(queries.dtype, torch.float32) if queries.is_cpu else None
    with torch.autocast("cpu", enabled=False):
        queries, keys, values = (part.to(dtype=dtype) for part in (queries, keys, values))
        return nn.functional.scaled_dot_product_attention(queries, keys, values, mask)


class WideLinear(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        rows, weight = ctx.saved_tensors
        d_out = d_out.contiguous()
        return _product(d_out, weight.T), sum_of_outer_products(d_out, rows)


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    is_float32 = a.dtype == b.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return WIDE and a.is_cpu and is_float32


def _product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T. A transposed `a` is copied, and a transposed `b` is not."""
    return torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
