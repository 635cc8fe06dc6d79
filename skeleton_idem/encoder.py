"""The encoder f: a plain pre-norm transformer over temporal patches (Section 3.2)."""

from dataclasses import asdict, dataclass

import torch
from torch import Tensor, nn

from skeleton_idem.layers import Attention, Embedding, feed_forward


@dataclass
class TransformerSettings:
    """The encoder's shape. The generator differs from it only in depth.

    Args:
        width: Channels of a token.
        depth: Transformer blocks.
        heads: Attention heads.
        expansion: How many times wider than a token the MLP is.
        patch: Frames in a token.
    """

    width: int = 256
    depth: int = 8
    heads: int = 8
    expansion: int = 4
    patch: int = 4

    def __post_init__(self) -> None:
        for name, size in asdict(self).items():
            if not 1 <= size <= 4096:
                raise ValueError(f"{name} must be from 1 to 4096, not {size}")
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")


class Block(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width = settings.width
        self.attend = nn.Sequential(nn.LayerNorm(width), Attention(width, settings.heads))
        self.mix = nn.Sequential(nn.LayerNorm(width), feed_forward(width, settings.expansion))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attend(tokens)
        return tokens + self.mix(tokens)


class PatchEncoder(nn.Module):
    """What the learner needs of an encoder: a token for each joint in each patch of frames.

    It encodes one body at a time, in clips of `frames` frames and `joints` joints.
    """

    mean_pose: Tensor
    spread: Tensor

    def __init__(self, settings: TransformerSettings, frames: int, joints: int) -> None:
        super().__init__()
        if frames % settings.patch:
            raise ValueError(f"a patch of {settings.patch} does not divide {frames} frames")
        self.settings, self.width = settings, settings.width
        self.times, self.places = frames // settings.patch, joints
        self.register_buffer("mean_pose", torch.zeros(joints, 3))
        self.register_buffer("spread", torch.ones(()))

    def encode(
        self, standard: Tensor, visible: Tensor | None = None, hint: Tensor | None = None
    ) -> Tensor:
        """The features (n, visible, width) of standardised clips (n, frames, joints, 3).

        Args:
            visible: (n, visible), the tokens to keep, counted joint by joint within each time. With
                None all are kept, and an encoder whose joints share a token gives it just once.
            hint: (n, width), one more token for the others to attend to.
        """
        raise NotImplementedError

    def fit_statistics(self, clips: Tensor) -> None:
        """Take the mean pose of `clips` (n, frames, joints, 3), and their spread about it.

        One spread serves all joints, so that a joint that never moves is not magnified.
        """
        self.mean_pose.copy_(clips.mean((0, 1)))
        self.spread.copy_((clips - self.mean_pose).square().mean().sqrt().clamp(min=0.01))

    def standardise(self, clips: Tensor) -> Tensor:
        return (clips - self.mean_pose) / self.spread

    def restore(self, standard: Tensor) -> Tensor:
        """The inverse of `standardise`."""
        return standard * self.spread + self.mean_pose


class SkeletonEncoder(PatchEncoder):
    """The paper's transformer, which leaves hidden tokens out."""

    def __init__(self, settings: TransformerSettings, frames: int, joints: int) -> None:
        super().__init__(settings, frames, joints)
        self.embedding = Embedding(self.times, joints, settings.patch, settings.width)
        self.blocks = nn.Sequential(*(Block(settings) for _ in range(settings.depth)))
        self.norm = nn.LayerNorm(settings.width)

    def encode(
        self, standard: Tensor, visible: Tensor | None = None, hint: Tensor | None = None
    ) -> Tensor:
        tokens = self.embedding(standard)
        if visible is not None:
            tokens = tokens.gather(1, visible[..., None].expand(-1, -1, self.width))
        if hint is None:
            return self.norm(self.blocks(tokens))
        return self.norm(self.blocks(torch.cat([hint[:, None], tokens], 1))[:, 1:])

    def features(self, clips: Tensor) -> Tensor:
        """`clips` (n, frames, joints, 3) in metres to features (n, time, joint, width)."""
        return self.encode(self.standardise(clips)).unflatten(1, (self.times, self.places))
