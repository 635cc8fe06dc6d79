"""A small peer of the skeleton transformer, which learns better from few recordings."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

__all__ = ["TemporalConvNet"]

SPEED_GAIN = 8  # which makes a step between two frames about as large as a pose


class TemporalConvNet(nn.Module):
    """Convolutions along time over all the joints at once, all but the first halving the frames.

    Args:
        width: Channels of each convolution.
        depth: How many there are.
        kernel: Frames that each sees.
    """

    def __init__(self, width: int = 128, depth: int = 3, kernel: int = 5) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for layer in range(depth):
            convolution = nn.LazyConv1d(width, kernel, 1 + bool(layer), kernel // 2)
            self.layers.extend([convolution, nn.GroupNorm(1, width), nn.GELU()])

    def forward(self, clips: Tensor) -> Tensor:
        """`clips` (batch, time, joints, 3) to features (batch, times, 1, width).

        It sees the pose about its centre, the path of that centre, and the speed of every joint.
        """
        centre = clips.mean(2, keepdim=True)
        speed = SPEED_GAIN * torch.cat([clips[:, 1:] - clips[:, :-1], 0 * clips[:, :1]], 1)
        rows = torch.cat([clips - centre, centre - centre[:, :1], speed], 2).flatten(2)
        return self.layers(rows.mT).mT[:, :, None]

    def for_joints(
        self, state: Mapping[str, Tensor], sources: Sequence[int] | None
    ) -> dict[str, Tensor]:
        """Return the `state` of a network for other joints, changed so that it fits this one.

        Only the first layer (width, inputs, kernel) depends on the joints.

        Args:
            sources: For each joint that the state was trained on, the joint of this network's
                clips to read in its place. With None, the first layer stays as it is here.
        """
        name = "layers.0.weight"
        own = self.state_dict()[name]
        if sources is None:
            return {**state, name: own}

        joints = own.shape[1] // 3 // 2  # the inputs are each joint's pose, the centre, and speeds
        rows = torch.tensor([*sources, joints, *(joints + 1 + joint for joint in sources)])
        moved = state[name].new_zeros(own.shape).unflatten(1, (-1, 3))
        moved.index_add_(1, rows, state[name].unflatten(1, (-1, 3)))
        return {**state, name: moved.flatten(1, 2)}
