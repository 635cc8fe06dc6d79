"""One training step: encode, generate from the features, and encode what was generated."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, normalize

from skeleton_idem.coding import coding_loss
from skeleton_idem.diffusion import Denoiser, Diffusion, DiffusionSettings
from skeleton_idem.encoder import PatchEncoder
from skeleton_idem.generator import Generator, high_pass
from skeleton_idem.idempotency import distribution_idempotency, feature_idempotency
from skeleton_idem.layers import STEP_CHANNELS, embed_steps
from skeleton_idem.transformations import Transformations, choose_visible


@dataclass(frozen=True, kw_only=True)
class LearnerSettings:
    """The idempotent diffusion learner.

    Args:
        mask_ratio: Share of the tokens that are hidden from the encoder.
        transformations: What else is done to the encoder's input.
        generator_depth: Transformer blocks of the generator.
        adapter_strength: Eta of the high-pass adapter. 0 removes the adapter.
        diffusion: The diffusion process.
        generation_weight: Weight of the denoising loss.
        feature_weight: Weight of feature idempotency.
        distribution_weight: Weight of distribution idempotency.
        coding_weight: Weight of the maximum-entropy coding loss. 0 is the paper's variant.
        across_views: Treat the generator's estimate as a second view. It is transformed too, and
            feature idempotency draws both views together and does not train the generator.
        idempotency_start: Share of the training that passes before the idempotency terms begin.
        temperature: Temperature of the similarities in distribution idempotency.
        distortion: Epsilon squared of the coding length.
        coding_order: Terms of the coding length's series. With 0 the length is exact.
    """

    mask_ratio: float = 0.9
    transformations: Transformations = field(default_factory=Transformations)
    generator_depth: int = 3
    adapter_strength: float = 0.5
    diffusion: DiffusionSettings = field(default_factory=DiffusionSettings)
    generation_weight: float = 1.0
    feature_weight: float = 0.05
    distribution_weight: float = 0.05
    coding_weight: float = 0.1
    across_views: bool = False
    idempotency_start: float = 0.5
    temperature: float = 0.1
    distortion: float = 0.5
    coding_order: int = 0

    def __post_init__(self) -> None:
        ranges = {f"{term}_weight": (0.0, math.inf) for term in self.term_weights} | {
            "mask_ratio": (0, 1),
            "generator_depth": (1, 4096),
            "adapter_strength": (0, 100),
            "idempotency_start": (0, 1),
            "temperature": (1e-3, math.inf),
            "distortion": (1e-3, math.inf),
            "coding_order": (0, 1000),
        }
        for name, (least, bound) in ranges.items():
            if not least <= (value := getattr(self, name)) < bound:
                raise ValueError(f"{name} must be at least {least} and under {bound}, not {value}")
        if self.coding_order and self.distortion <= 1:
            raise ValueError(
                "coding_order needs a distortion above 1, or the series always diverges. "
                "A distortion above the encoder's width makes it always converge"
            )

    @property
    def term_weights(self) -> dict[str, float]:
        return {
            "generation": self.generation_weight,
            "feature": self.feature_weight,
            "distribution": self.distribution_weight,
            "coding": self.coding_weight,
        }


class Learner(nn.Module):
    """Everything but the encoder, which its methods are handed. Only the encoder is used later."""

    def __init__(self, encoder: PatchEncoder, settings: LearnerSettings) -> None:
        super().__init__()
        self.settings, self.tokens = settings, encoder.times * encoder.places
        self.diffusion = Diffusion(settings.diffusion)
        self.generator = Generator(
            encoder.settings, settings.generator_depth, encoder.times, encoder.places
        )
        self.hint = nn.Linear(encoder.width + 2 * STEP_CHANNELS, encoder.width)

    def losses(
        self,
        encoder: PatchEncoder,
        clips: Tensor,
        progress: float = 1.0,
        rows: slice = slice(None),
        gather: Callable[[Tensor], Tensor] = lambda rows: rows,
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Each term with their weighted sum, `loss`, and the unit features (n, width).

        Random values are drawn for the whole batch, so a clip's do not depend on who encodes it.

        Args:
            clips: (n, frames, joints, 3), in metres: the whole batch.
            progress: the share of the training that is done.
            rows: the clips that this process puts through the networks.
            gather: joins the results of all processes, with their gradients.
        """
        settings, diffusion, n = self.settings, self.diffusion, len(clips)
        clips = clips.contiguous()  # noise is drawn in the order of the memory

        # Encode: f sees a transformed clip (Eq. 25), most of which is hidden (Eq. 26).
        axes = clips.any((1, 2), keepdim=True)  # 2D keypoints have no z, and nor do their views
        seen = self._view(encoder, clips, axes)[rows]
        visible = self._visible(n, rows)
        tokens = encoder.encode(seen, visible)  # (rows, visible, width)
        features = gather(_pool(tokens))  # (n, width)

        # Generate: g denoises the whole clip, given those tokens through the adapter h.
        clean = encoder.standardise(clips[rows])
        all_steps, noise = self._steps(n), torch.randn_like(clips)[rows]
        steps = all_steps[rows]
        noisy = diffusion.add_noise(clean, steps, noise)
        output = self.generator(noisy, self.condition(tokens, visible), steps)
        errors = mse_loss(output, noise if diffusion.predicts_noise else clean, reduction="none")
        terms = {
            "generation": gather(errors.flatten(1).mean(1)).mean(),
            "coding": coding_loss(features, settings.distortion, settings.coding_order),
        }

        # Encode again: g's estimate of the clip should have the same features.
        if self.is_idempotent_at(progress):
            estimate = diffusion.estimate(noisy, steps, output)  # (rows, frames, joints, 3)
            target = features.detach()
            if settings.across_views:
                target = features
                # Detached, or g would learn to write the features into its estimate.
                estimate = encoder.restore(gather(estimate.detach()))
                estimate = self._view(encoder, estimate, axes)[rows]
            hint = self._hint(features.detach(), all_steps)[rows]
            again = gather(_pool(encoder.encode(estimate, self._visible(n, rows), hint)))
            trust = diffusion.trust(all_steps)  # (n,)
            divergence = distribution_idempotency(again, features, settings.temperature)
            terms["feature"] = (trust * feature_idempotency(again, target)).mean()
            terms["distribution"] = (trust * divergence).mean()

        weighted = [settings.term_weights[name] * value for name, value in terms.items()]
        return {"loss": torch.stack(weighted).sum(), **terms}, features.detach()

    def is_idempotent_at(self, progress: float) -> bool:
        """Whether the idempotency terms have begun. Until then, `hint` is not used."""
        return progress >= self.settings.idempotency_start

    def condition(self, tokens: Tensor, visible: Tensor | None = None) -> Tensor:
        """h of the visible `tokens` (n, visible, width), and their mean in each hidden place."""
        tokens = high_pass(tokens, self.settings.adapter_strength)
        if visible is None:
            return tokens
        filled = tokens.mean(1, keepdim=True).expand(-1, self.tokens, -1)
        return filled.scatter(1, visible[..., None].expand_as(tokens), tokens)

    def denoiser(
        self, encoder: PatchEncoder, standard: Tensor, visible: Tensor | None = None
    ) -> Denoiser:
        """The generator, conditioned on standardised clips (n, frames, joints, 3)."""
        condition = self.condition(encoder.encode(standard, visible), visible)

        def denoise(noisy: Tensor, steps: Tensor) -> Tensor:
            return self.diffusion.estimate(noisy, steps, self.generator(noisy, condition, steps))

        return denoise

    def _view(self, encoder: PatchEncoder, clips: Tensor, axes: Tensor) -> Tensor:
        """`clips` (n, frames, joints, 3) in metres, transformed and standardised.

        They stay at zero along each axis that is false in `axes` (n, 1, 1, 3).
        """
        with torch.autocast(clips.device.type, enabled=False):
            return encoder.standardise(self.settings.transformations.apply(clips) * axes)

    def _hint(self, features: Tensor, steps: Tensor) -> Tensor:
        """The token (n, width) that gives f the noisy feature z_t' and the steps t and t'."""
        own_steps = self._steps(len(features))
        standard = features * features.shape[1] ** 0.5
        noisy = self.diffusion.add_noise(standard, own_steps, torch.randn_like(standard))
        times = [embed_steps(t, noisy.dtype) for t in (steps, own_steps)]
        return self.hint(torch.cat([noisy, *times], 1))

    def _steps(self, n: int) -> Tensor:
        """A diffusion step for each of `n` clips."""
        return torch.randint(self.diffusion.steps, (n,), device=self.hint.weight.device)

    def _visible(self, n: int, rows: slice) -> Tensor | None:
        """The tokens that the encoder sees in some `rows` of `n` clips, or None for all of them."""
        visible = choose_visible(n, self.tokens, self.settings.mask_ratio, self.hint.weight.device)
        return visible[rows] if visible.shape[1] < self.tokens else None


def _pool(tokens: Tensor) -> Tensor:
    """The global feature: the mean of (n, tokens, width), at unit length."""
    return normalize(tokens.mean(1), dim=1)
