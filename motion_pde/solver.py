"""The PDE-solving module of Motion PointNet (Section 4.2 and Appendix A, Eq. 7-16)."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from motion_pde.losses import cosine_distance, info_nce
from motion_pde.ops import Kernels
from motion_pde.ops.matmul import attend, linear

MAX_COUNT = 1024  # frequencies, and attention heads


@dataclass(frozen=True, kw_only=True)
class SolverSettings:
    """The solver's options.

    Args:
        pde_loss: Predict the `motion` field and solve for another view, or take the `paper`'s loss.
        mask_ratio: Share of the frames that are hidden from the solver, by default 0.5. In the
            paper's loss, that of the target tokens to hide and predict, rounded up, by default 1.
        spectral_order: Number of frequencies in the spectral layer.
        frequency_spacing: Frequency k is k times this. The paper has 1, its released code pi / 12.
        solver_heads: The solver's attention heads.
        temperature: Temperature of InfoNCE, by default 0.5, and 0.07 in the paper's loss.
        self_attention: Use the self-attention layer (Table 10).
        spectral: Use the spectral layer (Table 10).
        cross_attention: Use the cross-attention layer (Table 10).
        matching: How a prediction is compared with its target (Table 10).
        target: Which tokens are predicted from the others (Table 10).
    """

    pde_loss: Literal["motion", "paper"] = "motion"
    mask_ratio: float | None = None
    spectral_order: int = 12
    frequency_spacing: float = 1.0
    solver_heads: int = 8
    temperature: float | None = None
    self_attention: bool = True
    spectral: bool = True
    cross_attention: bool = True
    matching: Literal["info_nce", "l2", "cosine"] = "info_nce"
    target: Literal["spatial", "temporal"] = "spatial"

    def __post_init__(self) -> None:
        if not 0 < self.hidden_share <= 1:
            raise ValueError(f"mask_ratio must be above 0 and at most 1, not {self.mask_ratio}")
        if not self.temperature_or_default > 0:
            raise ValueError(f"temperature must be positive, not {self.temperature}")
        for name in ("spectral_order", "frequency_spacing", "solver_heads"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}")
        for name in ("spectral_order", "solver_heads"):
            if getattr(self, name) > MAX_COUNT:
                raise ValueError(f"{name} must be at most {MAX_COUNT}, not {getattr(self, name)}")

    @property
    def hidden_share(self) -> float:
        if self.mask_ratio is None:
            return 1.0 if self.pde_loss == "paper" else 0.5
        return self.mask_ratio

    @property
    def temperature_or_default(self) -> float:
        if self.temperature is None:
            return 0.07 if self.pde_loss == "paper" else 0.5
        return self.temperature


class Solution(NamedTuple):
    """The hidden slots: `predicted` and `true` are (batch, hidden, c), `slots` (batch, hidden)."""

    predicted: Tensor
    true: Tensor
    slots: Tensor


class PDESolver(nn.Module):
    """Predicts a clip's spatial tokens from its temporal ones (Eq. 7).

    Args:
        width: Channels of the encoder's tokens.
        times: Tokens along time.
        places: Tokens a frame.
        kernels: `plain` uses stock PyTorch operations even where a faster one exists.
    """

    def __init__(
        self,
        width: int,
        times: int,
        places: int,
        settings: SolverSettings | None = None,
        kernels: Kernels = "plain",
    ) -> None:
        super().__init__()
        self.settings = settings = settings or SolverSettings(pde_loss="paper")
        self.slots = slots = places if settings.target == "spatial" else times
        # Rounding first keeps 0.28 * 25 from becoming 8.
        self.hidden = max(1, math.ceil(round(settings.hidden_share * slots, 9)))
        self.mask_tokens = nn.Parameter(torch.randn(slots, width))
        self.self_attention = (
            Attention(width, settings.solver_heads, kernels) if settings.self_attention else None
        )
        self.spectral = (
            Spectral(width, settings.spectral_order, settings.frequency_spacing)
            if settings.spectral
            else None
        )
        self.cross_attention = (
            Attention(width, settings.solver_heads, kernels) if settings.cross_attention else None
        )

    def forward(self, features: Tensor, scores: Tensor | None = None) -> Solution:
        """Hide slots and predict them, from `features` (batch, time, place, c).

        Those with the lowest random `scores` (batch, slots) are hidden. By default, draw them.
        """
        source, target = features.max(2).values, features.max(1).values  # F_t and F_s
        if self.settings.target == "temporal":
            source, target = target, source

        if scores is None:
            scores = torch.rand(target.shape[:2], device=target.device)
        order = scores.argsort(1)
        hidden, known = order[:, : self.hidden].sort(1).values, order[:, self.hidden :]
        masks = nn.functional.embedding(hidden, self.mask_tokens)
        predicted = self.solve(source, masks, target.take_along_dim(known[..., None], 1))
        return Solution(predicted, target.take_along_dim(hidden[..., None], 1), hidden)

    def solve(
        self,
        source: Tensor,
        masks: Tensor,
        known: Tensor | None = None,
        visible: Tensor | None = None,
    ) -> Tensor:
        """A prediction for each of the `masks` (batch, m, c), from `source` (batch, n, c).

        Args:
            known: (batch, k, c), target tokens that the masks may attend to as well.
            visible: (batch, n), in place of those: the only source tokens that may be used.
        """
        source = source + position_embedding(source)  # Eq. 12
        if self.self_attention:
            source = self.self_attention(source, source, visible)  # Eq. 13-16
        if self.spectral:
            source = self.spectral(source)  # Eq. 9-10
        if self.cross_attention:
            context = source if known is None else torch.cat([source, known], 1)
            return self.cross_attention(masks, context, visible)
        if visible is None:
            return source.mean(1, keepdim=True) + masks
        return (visible / visible.sum(1, keepdim=True)).to(source)[:, None] @ source + masks

    def loss(
        self, features: Tensor, scores: Tensor | None = None, negatives: Tensor | None = None
    ) -> Tensor:
        """The matching loss of `features` (batch, time, place, c), averaged over hidden slots.

        Args:
            scores: as in `forward`.
            negatives: the features of the whole batch, where `features` are only a part of it.
        """
        predicted, true, _ = self(features, scores)
        with torch.autocast(features.device.type, enabled=False):
            dtype = self.mask_tokens.dtype
            predicted, true = predicted.flatten(0, 1).to(dtype), true.flatten(0, 1).to(dtype)
            if self.settings.matching == "l2":
                return nn.functional.mse_loss(predicted, true)
            if self.settings.matching == "cosine":
                return cosine_distance(predicted, true)
            negatives = (features if negatives is None else negatives).flatten(0, 2).to(dtype)
            temperature = self.settings.temperature_or_default
            return info_nce(predicted, true, negatives, temperature)  # Eq. 11


class Spectral(nn.Module):
    """Eq. 9-10: each channel plus a learned sum of its sines and cosines."""

    def __init__(self, width: int, order: int, spacing: float) -> None:
        super().__init__()
        self.spacing = spacing
        self.sine = nn.Parameter(torch.rand(order, width) / width)
        self.cosine = nn.Parameter(torch.rand(order, width) / width)

    def forward(self, tokens: Tensor) -> Tensor:
        """(..., c) to (..., c)."""
        out = tokens = tokens.to(self.sine.dtype)
        for k, (sine, cosine) in enumerate(zip(self.sine, self.cosine, strict=True), 1):
            angle = k * self.spacing * tokens
            out = out.addcmul(sine, angle.sin()).addcmul(cosine, angle.cos())
        return out


def position_embedding(tokens: Tensor) -> Tensor:
    """Eq. 12: sinusoids (n, c) of the indices 1 to n of `tokens` (batch, n, c)."""
    _, count, width = tokens.shape
    channel = torch.arange(width, device=tokens.device)
    index = torch.arange(1, count + 1, device=tokens.device)
    angle = index[:, None] * 10_000 ** (-(channel - channel % 2) / width)
    return torch.where(channel % 2 == 0, angle.sin(), angle.cos()).to(tokens.dtype)


class Attention(nn.Module):
    """Eq. 13-16: heads joined side by side, with no bias, output projection or residual."""

    def __init__(self, width: int, heads: int, kernels: Kernels) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(
                f"solver_heads ({heads}) must divide the encoder's last width ({width})"
            )
        self.heads, self.tuned = heads, kernels != "plain"
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        for weight in self.parameters():
            nn.init.xavier_uniform_(weight)

    def forward(self, queries: Tensor, context: Tensor, visible: Tensor | None = None) -> Tensor:
        """Attend from `queries` (batch, m, c) to the `visible` (batch, n) of `context`."""
        product = linear if self.tuned else nn.functional.linear
        q, k, v = (
            product(tokens, layer.weight).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for tokens, layer in ((queries, self.query), (context, self.key), (context, self.value))
        )
        mask = None if visible is None else visible[:, None, None]
        return attend(q, k, v, mask).transpose(1, 2).flatten(2)
