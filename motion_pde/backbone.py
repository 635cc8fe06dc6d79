"""Any module from clips to tokens, made into an `Encoder`."""

from inspect import ismethod

import torch
from torch import Tensor, nn

from motion_pde.tokens import Tokens

WINDOWS_AT_ONCE = 8


class Backbone(nn.Module):
    """Wraps a `network`, and finds its shape by trying a clip of `frames` x `points`.

    The network gives `Tokens`, or just their features (batch, time, place, channel).
    """

    def __init__(self, network: nn.Module, frames: int, points: int) -> None:
        super().__init__()
        self.network = network
        with torch.no_grad():
            features = self.eval()(torch.rand(1, frames, points, 3)).features
        self.train()
        if features.ndim != 4:
            shape = tuple(features.shape)
            raise ValueError(f"its features are {shape}, not (batch, time, place, channel)")
        _, self.times, self.places, self.width = features.shape

    def forward(self, clips: Tensor) -> Tokens:
        """Encode `clips` (batch, time, points, 3)."""
        tokens = self.network(clips)
        if not isinstance(tokens, Tensor | Tokens):
            raise ValueError(f"it gives a {type(tokens).__name__}, not one tensor of features")
        return Tokens(tokens) if isinstance(tokens, Tensor) else tokens

    def encode_windows(self, frames: Tensor, windows: Tensor) -> Tokens:
        """The features of `frames[windows]`, for (frames, points, 3) and indices (batch, time)."""
        parts = [self(frames[some]).features for some in windows.split(WINDOWS_AT_ONCE)]
        return Tokens(torch.cat(parts))

    def make_neck(self) -> tuple[nn.Module | None, int]:
        """The network's own way from features to a clip's vector, if it has one, and its width."""
        if not ismethod(make := getattr(self.network, "neck", None)):
            return None, 0
        with torch.no_grad():
            neck = make().eval()
            width = neck(torch.zeros(1, self.times, self.places, self.width)).shape[1]
        return neck.train(), width
