"""Discrete diffusion (Section 3.1). Clips are (n, frames, joints, 3), and steps are (n,)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

Schedule = Literal["linear", "cosine", "inverse_cosine"]
Sampler = Literal["ddim", "ancestral"]
Denoiser = Callable[[Tensor, Tensor], Tensor]
"""From noisy clips and their steps to an estimate of the clean clips."""

LIMIT = 20.0  # standard deviations. A coordinate beyond it is a magnified error
LEAST_TRUST = 0.2


@dataclass
class DiffusionSettings:
    """The diffusion process.

    Args:
        schedule: How fast the signal fades.
        steps: Steps from a clean clip to pure noise.
        prediction: What the generator puts out: the noise, or the clean data.
    """

    schedule: Schedule = "inverse_cosine"
    steps: int = 1000
    prediction: Literal["noise", "data"] = "noise"

    def __post_init__(self) -> None:
        if not 2 <= self.steps <= 100_000:
            raise ValueError(f"steps must be from 2 to 100000, not {self.steps}")


def signal_shares(schedule: Schedule, steps: int) -> Tensor:
    """Alpha-bar (steps,) in float64: the share of the variance that is still signal."""
    if schedule == "linear":
        betas = torch.linspace(0.1, 20, steps, dtype=torch.float64) / steps
    else:
        time = torch.linspace(0, 1, steps + 1, dtype=torch.float64)
        curve = ((time + 0.008) / 1.008 * math.pi / 2).cos().square()
        if schedule == "inverse_cosine":  # mirrored in the straight line between its ends
            curve = 2 * curve[0] * (1 - time) - curve
        betas = 1 - curve[1:] / curve[:-1]
    return (1 - betas.clamp(max=0.999)).cumprod(0)


class Diffusion(nn.Module):
    """x_t = alpha_t x + sigma_t noise, and the ways back."""

    alpha: Tensor
    sigma: Tensor

    def __init__(self, settings: DiffusionSettings) -> None:
        super().__init__()
        self.steps, self.predicts_noise = settings.steps, settings.prediction == "noise"
        shares = signal_shares(settings.schedule, settings.steps)
        self.register_buffer("alpha", shares.sqrt().float(), persistent=False)
        self.register_buffer("sigma", (1 - shares).sqrt().float(), persistent=False)

    def step_at(self, level: float) -> int:
        """The step that lies this share of the way from clean to pure noise."""
        return round(level * (self.steps - 1))

    def first_step(self) -> int:
        """Where sampling from pure noise starts: the last step whose estimate can be trusted.

        Later ones magnify the generator's errors so much that a sampler never recovers. Clips are
        standardised, and so little of them is left by then that pure noise can stand for them.
        """
        trusted = self.trust(torch.arange(self.steps, device=self.alpha.device)) >= LEAST_TRUST
        return max(int(trusted.sum()) - 1, 0)

    def add_noise(self, clean: Tensor, steps: Tensor, noise: Tensor) -> Tensor:
        """x_t, for `clean` of any shape (n, ...)."""
        alpha, sigma = self._at(steps, clean)
        return alpha * clean + sigma * noise

    def estimate(self, noisy: Tensor, steps: Tensor, output: Tensor) -> Tensor:
        """The one-step estimate of the clean clip, from the generator's `output`."""
        alpha, sigma = self._at(steps, noisy)
        clean = (noisy - sigma * output) / alpha if self.predicts_noise else output
        return clean.to(noisy.dtype).clamp(-LIMIT, LIMIT)

    def trust(self, steps: Tensor) -> Tensor:
        """A weight (n,) for losses on `estimate`, which undoes its magnification of errors."""
        ratio = self.alpha[steps] / self.sigma[steps]
        return ratio.clamp(max=1) if self.predicts_noise else torch.ones_like(ratio)

    def sample(
        self, denoise: Denoiser, noisy: Tensor, start: int, hops: int, sampler: Sampler = "ddim"
    ) -> Tensor:
        """Clean clips from `noisy` ones at step `start`, by at most `hops` calls of `denoise`."""
        route = torch.linspace(start, 0, min(hops, start + 1)).round().long().tolist()
        for now, then in zip(route, [*route[1:], None], strict=True):
            clean = denoise(noisy, torch.full((len(noisy),), now, device=noisy.device))
            if then is not None:
                noisy = self._hop(noisy, clean, now, then, sampler)
        return clean

    def _hop(self, noisy: Tensor, clean: Tensor, now: int, then: int, sampler: Sampler) -> Tensor:
        noise = (noisy - self.alpha[now] * clean) / self.sigma[now]
        if sampler == "ancestral":  # a draw from the posterior keeps only part of the noise
            kept = self.alpha[now] * self.sigma[then] / (self.alpha[then] * self.sigma[now])
            noise = kept * noise + (1 - kept**2).sqrt() * torch.randn_like(noise)
        return self.alpha[then] * clean + self.sigma[then] * noise

    def _at(self, steps: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
        shape = (-1,) + (1,) * (like.ndim - 1)
        return self.alpha[steps].view(shape), self.sigma[steps].view(shape)
