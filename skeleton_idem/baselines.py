"""A small peer of the skeleton transformer, which learns better from few recordings."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d

__all__ = ["TemporalConvNet"]

SPEED_GAIN = 8  # which makes a step between two frames about as large as a pose
DISTANCE_GAIN = 4  # as the way to a partner is one input beside many joints
MIN_DISTANCE = 1e-3  # metres. Two bodies that are nearer have no direction between them
FIRST_WEIGHT = "layers.0.weight"


class TemporalConvNet(nn.Module):
    """Convolutions along time over all the joints at once, all but the first halving the frames.

    Args:
        width: Channels of each convolution.
        depth: How many there are.
        kernel: Frames that each sees.

    Attributes:
        partner: (width, 2 * inputs + 3, kernel), the first layer's weights for a body with its
            partner. Only a network for groups has them, and a loaded state brings or removes them.
    """

    def __init__(self, width: int = 128, depth: int = 3, kernel: int = 5) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for layer in range(depth):
            convolution = nn.LazyConv1d(width, kernel, 1 + bool(layer), kernel // 2)
            self.layers.extend([convolution, nn.GroupNorm(1, width), nn.GELU()])
        self.partner: nn.Parameter | None
        self.register_parameter("partner", None)

    def forward(self, clips: Tensor) -> Tensor:
        """`clips` (batch, time, joints, 3) to features (batch, times, 1, width).

        It sees the pose about its centre, the path of that centre, and the speed of every joint.
        """
        return self.layers(_channels(clips)).mT[:, :, None]

    def with_partners(self, clips: Tensor, partners: Tensor, is_paired: Tensor) -> Tensor:
        """Return the features (batch, times, 1, width) of bodies, each seen with a second as one.

        Args:
            clips: (batch, time, joints, 3).
            partners: The second body of each, of the same shape and in the same coordinates.
            is_paired: (batch,), False for a body that is alone. Its partner is ignored.
        """
        assert self.partner is not None
        pair = _pair_channels(clips, partners) * is_paired[:, None, None]
        hidden = self.layers[0](_channels(clips))
        hidden = hidden + conv1d(pair, self.partner, padding=self.partner.shape[2] // 2)
        return self.layers[1:](hidden).mT[:, :, None]

    def set_partner(self, wanted: bool) -> None:
        """Add or remove the weights for a partner. New ones are zero, and change no feature."""
        if not wanted:
            self.partner = None
        elif self.partner is None:
            first = self.get_parameter(FIRST_WEIGHT)
            width, inputs, kernel = first.shape
            zeros = first.new_zeros(width, 2 * inputs + 3, kernel)
            self.partner = nn.Parameter(zeros, first.requires_grad)

    def for_joints(
        self, state: Mapping[str, Tensor], sources: Sequence[int] | None
    ) -> dict[str, Tensor]:
        """Return the `state` of a network for other joints, changed so that it fits this one.

        Only the first layer (width, inputs, kernel) depends on the joints.

        Args:
            sources: For each joint that the state was trained on, the joint of this network's
                clips to read in its place. With None, the first layer stays as it is here.
        """
        own = self.state_dict()
        if sources is None:
            return {**state, **{name: own[name] for name in own.keys() & {FIRST_WEIGHT, "partner"}}}

        shape = own[FIRST_WEIGHT].shape
        fitted = {**state, FIRST_WEIGHT: _moved(state[FIRST_WEIGHT], shape, sources)}
        if "partner" in state:
            *bodies, offset = state["partner"].split(state[FIRST_WEIGHT].shape[1], 1)
            moved = [_moved(weight, shape, sources) for weight in bodies]
            fitted["partner"] = torch.cat([*moved, offset], 1)
        return fitted

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> Any:
        self.set_partner(f"{prefix}partner" in state_dict)
        return super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _channels(clips: Tensor) -> Tensor:
    """Return the first layer's input (batch, inputs, time) for `clips` (batch, time, joints, 3)."""
    centre = clips.mean(2, keepdim=True)
    speed = SPEED_GAIN * torch.cat([clips[:, 1:] - clips[:, :-1], 0 * clips[:, :1]], 1)
    return torch.cat([clips - centre, centre - centre[:, :1], speed], 2).flatten(2).mT


def _pair_channels(clips: Tensor, partners: Tensor) -> Tensor:
    """Return the channels (batch, 2 * inputs + 3, time) of two bodies, and the way between them.

    Both are first turned about the vertical until the partner stands along x, so that it does not
    matter who is on which side. The distance is given once. Within every joint's place, it would
    drown out how they move.
    """
    way = (partners - clips).mean((1, 2), keepdim=True)
    length = (way[..., 0].square() + way[..., 2].square()).sqrt().clamp(min=MIN_DISTANCE)
    cos, sin = way[..., 0] / length, way[..., 2] / length

    turned = []
    for body in (clips, partners):
        x, y, z = body.unbind(3)
        turned.append(torch.stack([cos * x + sin * z, y, cos * z - sin * x], 3))

    first, second = turned
    between = DISTANCE_GAIN * (second - first).mean(2).mT
    return torch.cat([_channels(first), _channels(second), between], 1)


def _moved(weight: Tensor, shape: torch.Size, sources: Sequence[int]) -> Tensor:
    """Return a first layer's `weight` in a new `shape`, reading the joints `sources`."""
    joints = shape[1] // 3 // 2  # the inputs are each joint's pose, the centre, and speeds
    rows = torch.tensor([*sources, joints, *(joints + 1 + joint for joint in sources)])
    moved = weight.new_zeros(shape).unflatten(1, (-1, 3))
    moved.index_add_(1, rows, weight.unflatten(1, (-1, 3)))
    return moved.flatten(1, 2)
