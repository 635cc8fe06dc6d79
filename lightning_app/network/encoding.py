"""The encoder protocol, and the way from a batch of either modality to one vector an example."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol

import torch
from torch import Tensor

from motion_pde.tokens import Tokens

Inputs = Mapping[str, Any]
"""The encoder's part of a batch: `clips` and perhaps `people`, or `frames` and `windows`."""

SkeletonReadout = Literal["mean", "joints", "time", "tokens", "raw"]
Readout = Literal["max"] | SkeletonReadout
Vote = Literal["probability", "logit"]

AVERAGED_AXES = {"mean": (1, 2), "joints": (1,), "time": (2,)}
WINDOWS_AT_ONCE = 8


class Encoder(Protocol):
    """A module that turns clips into tokens of `width` channels, for either modality.

    It may also have `encode_windows(frames, windows)`, a faster way to encode `frames[windows]`.
    """

    width: int

    def __call__(self, clips: Tensor) -> Tokens:
        """Encode `clips` (batch, time, points or joints, 3)."""


def encode(encoder: Encoder, inputs: Inputs) -> Tensor:
    """Return the features (batch, time, place, channel) of each example's tokens.

    If an example has several people, their features are averaged.
    """
    if "windows" in inputs:
        frames, windows = inputs["frames"], inputs["windows"]
        if hasattr(encoder, "encode_windows"):
            return encoder.encode_windows(frames, windows).features
        groups = windows.split(WINDOWS_AT_ONCE)
        return torch.cat([encoder(frames[group]).features for group in groups])

    features, people = encoder(inputs["clips"]).features, inputs.get("people")
    if people is None or len(people) == len(features):
        return features

    first, last = people[:, 0], people[:, 1].contiguous()
    examples = torch.searchsorted(last, torch.arange(len(features), device=features.device))
    totals = features.new_zeros(len(people), *features.shape[1:]).index_add(0, examples, features)
    return totals / (last - first + 1)[:, None, None, None]


def read_out(readout: Readout, features: Tensor, inputs: Inputs) -> Tensor:
    """Return one vector (batch, d) for each example's `features` (batch, time, place, channel).

    `raw` is the control: it ignores the features, and gives the first person's coordinates.
    """
    if readout == "raw":
        clips = inputs["clips"]
        return (clips[inputs["people"][:, 0]] if "people" in inputs else clips).flatten(1)
    if readout == "max":
        tokens = features.flatten(1, 2)
        # max has the cheaper gradient, and amax the cheaper forward pass.
        return tokens.max(1).values if tokens.requires_grad else tokens.amax(1)
    if readout == "tokens":
        return features.flatten(1)
    return features.mean(AVERAGED_AXES[readout]).flatten(1)
