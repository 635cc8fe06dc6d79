"""Maximum-entropy coding (Eq. 1-4), and the spectrum that it keeps from collapsing (Section 2).

Features are m rows of d channels, the transpose of the paper's Z. `distortion` is epsilon squared.
"""

import math

import torch
from torch import Tensor


def coefficients(m: int, d: int, distortion: float) -> tuple[float, float]:
    """Mu and lambda of Eq. 1."""
    return (m + d) / 2, d / (m * distortion)


def coding_length(features: Tensor, distortion: float, order: int = 0) -> Tensor:
    """mu log det(I + lambda Z^T Z) of `features` (m, d), in at least float32.

    With `order` 0 it is exact, by Cholesky. Otherwise it is that many terms of Eq. 4, which
    converges only while every eigenvalue of lambda Z^T Z is under 1. Wherever that cannot be
    shown, the exact value stands in.
    """
    mu, lambda_ = coefficients(len(features), features.shape[1], distortion)
    with torch.autocast(features.device.type, enabled=False):
        z = features.to(torch.promote_types(features.dtype, torch.float32))
        gram = lambda_ * (z @ z.T if len(z) < z.shape[1] else z.T @ z)  # the same determinant
        identity = torch.eye(len(gram), dtype=z.dtype, device=z.device)
        exact = 2 * torch.linalg.cholesky_ex(identity + gram).L.diagonal().log().sum()
        if not order:
            return mu * exact
        converges = _largest_eigenvalue_bound(gram.detach()) < 1
        gram = gram * converges  # a diverging branch would put NaN into the other's gradient
        power, series = identity, torch.zeros_like(exact)
        for n in range(1, order + 1):
            power = power @ gram
            series = series + (-1) ** (n - 1) / n * power.diagonal().sum()
        return mu * torch.where(converges, series, exact)


def coding_loss(features: Tensor, distortion: float, order: int = 0) -> Tensor:
    """The share by which unit rows (m, d) fall short of the longest coding that they could have.

    It is 0 for an even spectrum whatever m and d are, so one weight suits every batch size.
    """
    (m, d), rank = features.shape, min(features.shape)
    mu, lambda_ = coefficients(m, d, distortion)
    longest = mu * rank * math.log1p(lambda_ * m / rank)
    return 1 - coding_length(features, distortion, order) / longest


def singular_values(second_moment: Tensor) -> Tensor:
    """Those of Z / sqrt(m), largest first, from Z^T Z / m (d, d)."""
    return torch.linalg.eigvalsh(second_moment.cpu().double()).clamp(min=0).sqrt().flip(0)


def effective_rank(values: Tensor) -> Tensor:
    """The exponential of the entropy of singular `values`: k, if k are equal and the rest zero."""
    return torch.special.entr(values / values.sum()).sum().exp()


def _largest_eigenvalue_bound(gram: Tensor) -> Tensor:
    """The 32-norm of the eigenvalues. Unlike an eigensolver, it does not wait for the device."""
    return torch.linalg.matrix_power(gram, 16).square().sum() ** (1 / 32)
