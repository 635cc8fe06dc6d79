"""What an encoder gives."""

from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import max_pool2d


class Tokens(NamedTuple):
    """An encoder's output.

    Attributes:
        features: (batch, time, place, channel).
        positions: (batch, time, place, 3), where each token stands, if anywhere.
    """

    features: Tensor
    positions: Tensor | None = None


def token_maximum(features: Tensor, over_time: bool = True, over_places: bool = True) -> Tensor:
    """Return the maximum of `features` (batch, time, place, c), with the pooled axes kept as 1.

    As pooling, it is several times faster on a CPU than `max`, and has the same gradient.
    """
    _, times, places, _ = features.shape
    window = times if over_time else 1, places if over_places else 1
    return max_pool2d(features.permute(0, 3, 1, 2), window).permute(0, 2, 3, 1)
