"""What an encoder is to the rest of the project."""

from typing import NamedTuple, Protocol

from torch import Tensor


class Tokens(NamedTuple):
    """An encoder's output.

    Attributes:
        features: (batch, time, place, channel).
        positions: (batch, time, place, 3), where each token stands, if anywhere.
    """

    features: Tensor
    positions: Tensor | None = None


class Encoder(Protocol):
    """A module that turns clips into `places` tokens a frame, each of `width` channels."""

    width: int
    places: int

    def __call__(self, clips: Tensor) -> Tokens:
        """Encode `clips` (batch, time, points, 3)."""

    def encode_windows(self, frames: Tensor, windows: Tensor) -> Tokens:
        """Encode `frames[windows]`, for (frames, points, 3) and indices (batch, time)."""
