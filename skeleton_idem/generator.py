"""The generator g, and the adapter h through which the encoder's features reach it."""

from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from skeleton_idem.encoder import TransformerSettings
from skeleton_idem.layers import (
    STEP_CHANNELS,
    Attention,
    Embedding,
    embed_steps,
    feed_forward,
    from_patches,
)


def high_pass(features: Tensor, strength: float) -> Tensor:
    """The adapter h, on one clip's tokens (n, tokens, width): (1 + eta) Z - eta softmax(Z Z^T) Z.

    The similarities are cosines. Raw products of layer-normed tokens would make the softmax the
    identity, and h would do nothing.
    """
    unit = normalize(features, dim=2)
    return (1 + strength) * features - strength * (unit @ unit.mT).softmax(2) @ features


class AdaptiveNorm(nn.Module):
    """Layer norm, scaled and shifted by the diffusion step and then by each token's condition."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.by_step = nn.Linear(STEP_CHANNELS, 2 * width)
        self.scale, self.shift = nn.Linear(width, width), nn.Linear(width, width)
        nn.init.ones_(self.scale.bias)

    def forward(self, tokens: Tensor, condition: Tensor, step: Tensor) -> Tensor:
        """Normalise `tokens` (n, tokens, width), given the `step` (n, 1, STEP_CHANNELS).

        Args:
            condition: (n, groups, width). Each row serves equally many consecutive tokens.
        """
        scale, shift = self.by_step(step).chunk(2, 2)
        timed = shift.addcmul(1 + scale, layer_norm(tokens, tokens.shape[2:]))
        grouped, condition = timed.unflatten(1, (condition.shape[1], -1)), condition[:, :, None]
        return self.shift(condition).addcmul(self.scale(condition), grouped).flatten(1, 2)


class ConditionedBlock(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width = settings.width
        self.before_attending, self.attend = AdaptiveNorm(width), Attention(width, settings.heads)
        self.before_mixing, self.mix = AdaptiveNorm(width), feed_forward(width, settings.expansion)

    def forward(self, tokens: Tensor, condition: Tensor, step: Tensor) -> Tensor:
        tokens = tokens + self.attend(self.before_attending(tokens, condition, step))
        return tokens + self.mix(self.before_mixing(tokens, condition, step))


class Generator(nn.Module):
    """Predicts the noise in a clip, or the clip without it."""

    def __init__(self, settings: TransformerSettings, depth: int, times: int, joints: int) -> None:
        super().__init__()
        self.grid = times, joints
        self.embedding = Embedding(times, joints, settings.patch, settings.width)
        self.blocks = nn.ModuleList(ConditionedBlock(settings) for _ in range(depth))
        self.norm = nn.LayerNorm(settings.width)
        self.output = nn.Linear(settings.width, 3 * settings.patch)

    def forward(self, noisy: Tensor, condition: Tensor, steps: Tensor) -> Tensor:
        """Return a prediction for `noisy` clips (n, frames, joints, 3) at the `steps` (n,).

        Args:
            condition: (n, tokens, width), or (n, times, width) if a time's joints share theirs.
        """
        tokens, step = self.embedding(noisy), embed_steps(steps, noisy.dtype)[:, None]
        for block in self.blocks:
            tokens = block(tokens, condition, step)
        return from_patches(self.output(self.norm(tokens)).unflatten(1, self.grid))
