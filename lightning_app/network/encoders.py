"""The encoder protocol, adapters that give any module that protocol, and its read-outs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Protocol

import torch
from torch import Tensor, nn

from datamodules.local_batch import LocalBatch
from motion_pde.tokens import Tokens, token_maximum
from skeleton_idem.baselines import TemporalConvNet
from skeleton_idem.encoder import PatchEncoder, SkeletonEncoder, TransformerSettings

Inputs = Mapping[str, Any]
"""The encoder's part of a batch: `clips` and perhaps `people`, or `frames` and `windows`."""

SkeletonReadout = Literal["mean", "joints", "time", "tokens", "raw"]
Readout = Literal["max"] | SkeletonReadout
Vote = Literal["probability", "logit"]

AVERAGED_AXES = {"mean": (1, 2), "joints": (1,), "time": (2,)}
WINDOWS_AT_ONCE = 8
PARTNER_DROPOUT = 0.5
SAME_PLACE = 1e-3  # metres. Two bodies whose centres stay this near are one body, given twice


class Encoder(Protocol):
    """A module that turns clips into tokens of `width` channels, for either modality.

    It may also have `encode_windows(frames, windows)`, a faster way to encode `frames[windows]`.
    """

    width: int

    def __call__(self, clips: Tensor) -> Tokens:
        """Encode `clips` (batch, time, points or joints, 3)."""


def encode(encoder: Encoder, inputs: Inputs) -> Tensor:
    """Return the features (batch, time, place, channel) of each example's tokens.

    If an example has several people, their features are averaged. An encoder that relates people
    sees each of them together with the nearest other one, so a pair is seen in both orders.
    """
    if "windows" in inputs:
        frames, windows = inputs["frames"], inputs["windows"]
        if hasattr(encoder, "encode_windows"):
            return encoder.encode_windows(frames, windows).features
        groups = windows.split(WINDOWS_AT_ONCE)
        return torch.cat([encoder(frames[group]).features for group in groups])

    clips, people = inputs["clips"], inputs.get("people")
    relating, local = relating_network(encoder), inputs.get("local_labels")
    if people is None:
        if relating is None:
            return encoder(clips).features
        assert isinstance(encoder, SkeletonBackbone)
        return _encode_joined(relating, clips, encoder.places, local)

    if relating is None and len(people) == len(clips):
        return encoder(clips).features

    first, last = people[:, 0], people[:, 1].contiguous()
    examples = torch.searchsorted(last, torch.arange(len(clips), device=clips.device))
    features = _related(relating, clips, examples, local) if relating else encoder(clips).features
    totals = features.new_zeros(len(people), *features.shape[1:]).index_add(0, examples, features)
    return totals / (last - first + 1)[:, None, None, None]


def mirror_image(inputs: Inputs) -> Inputs:
    """Return the `inputs` of point clouds with every cloud mirrored."""
    key = "frames" if "windows" in inputs else "clips"
    return {**inputs, key: mirrored_clouds(inputs[key])}


def mirrored_clouds(clouds: Tensor) -> Tensor:
    """Return `clouds` (..., points, 3) with x negated."""
    return torch.cat([-clouds[..., :1], clouds[..., 1:]], -1)


def small_convolution(encoder: Encoder) -> TemporalConvNet | None:
    """Return the small convolution within an encoder. No other network can relate people."""
    network = encoder.backbone.network if isinstance(encoder, SkeletonBackbone) else None
    return network if type(network) is TemporalConvNet else None


def relating_network(encoder: Encoder) -> TemporalConvNet | None:
    """Return the small convolution within an encoder, if it sees two bodies as one."""
    network = small_convolution(encoder)
    return network if network is not None and network.partner is not None else None


def _related(
    network: TemporalConvNet, bodies: Tensor, examples: Tensor, local: LocalBatch | None
) -> Tensor:
    """Return the features of each body, seen with the nearest other body of its example.

    Args:
        bodies: (bodies, time, joints, 3).
        examples: (bodies,), the index of the example that each belongs to.
        local: This rank's examples of a training batch. Partners are hidden in a random share of
            the whole batch's, so that what one body does is also learned without a bystander.
    """
    paths = bodies.mean(2)
    squares = (paths[:, None] - paths).square().sum(3).mean(2)
    is_other = (examples[:, None] == examples) & (squares > SAME_PLACE**2)
    nearest = squares.masked_fill(~is_other, math.inf).argmin(1)

    is_paired = is_other.any(1)
    if network.training and local is not None:
        is_kept = torch.rand(local.total, device=bodies.device) >= PARTNER_DROPOUT
        is_paired = is_paired & is_kept[local.rows][examples]
    return network.with_partners(bodies, bodies[nearest], is_paired)


def _encode_joined(
    network: TemporalConvNet, clips: Tensor, joints: int, local: LocalBatch | None
) -> Tensor:
    """Return the features of `clips` (batch, time, people * joints, 3), one body after another."""
    people = clips.shape[2] // joints
    bodies = clips.unflatten(2, (people, joints)).transpose(1, 2).flatten(0, 1)
    examples = torch.arange(bodies.shape[0], device=clips.device) // people
    return _related(network, bodies, examples, local).unflatten(0, (-1, people)).mean(1)


def read_out(readout: Readout, features: Tensor, inputs: Inputs) -> Tensor:
    """Return one vector (batch, d) for each example's `features` (batch, time, place, channel).

    `raw` is the control: it ignores the features, and gives the first person's coordinates.
    """
    if readout == "raw":
        clips = inputs["clips"]
        return (clips[inputs["people"][:, 0]] if "people" in inputs else clips).flatten(1)
    if readout == "max":
        if features.requires_grad:  # amax has the cheaper forward pass, and a slow gradient
            return token_maximum(features).flatten(1)
        return features.flatten(1, 2).amax(1)
    if readout == "tokens":
        return features.flatten(1)
    return features.mean(AVERAGED_AXES[readout]).flatten(1)


class Backbone(nn.Module):
    """A `network` as an encoder. Its width is found by trying a clip of the shape `clip_shape`.

    The network may return `Tokens`, or just their features (batch, time, place, channel).
    """

    def __init__(self, network: nn.Module, clip_shape: tuple[int, int]) -> None:
        super().__init__()
        self.network = network
        self.width = trial(self, torch.rand(1, *clip_shape, 3)).features.shape[3]

    def forward(self, clips: Tensor) -> Tokens:
        """Encode `clips` (batch, time, points or joints, 3)."""
        tokens = self.network(clips)
        if not isinstance(tokens, Tensor | Tokens):
            raise ValueError(f"it gives a {type(tokens).__name__}, not one tensor of features")
        tokens = Tokens(tokens) if isinstance(tokens, Tensor) else tokens
        if tokens.features.ndim != 4:
            shape = tuple(tokens.features.shape)
            raise ValueError(f"its features are {shape}, not (batch, time, place, channel)")
        return tokens


class SkeletonTransformer(SkeletonEncoder):
    """The paper's skeleton encoder, behind the encoder protocol."""

    def forward(self, clips: Tensor) -> Tokens:
        """Encode `clips` (bodies, time, joints, 3), in metres."""
        return Tokens(self.features(clips))


class SkeletonBackbone(PatchEncoder):
    """A `backbone` as the diffusion learner needs it. The generator takes the backbone's width."""

    def __init__(
        self, backbone: Backbone, settings: TransformerSettings, clip_shape: tuple[int, int]
    ) -> None:
        heads = settings.heads if backbone.width % settings.heads == 0 else 1
        patch = math.gcd(settings.patch, clip_shape[0])
        settings = replace(settings, width=backbone.width, heads=heads, patch=patch)
        super().__init__(settings, *clip_shape)
        self.backbone = backbone

    def forward(self, clips: Tensor) -> Tokens:
        """Encode `clips` (bodies, time, joints, 3), in metres."""
        return self.backbone(clips)

    def encode(
        self, standard: Tensor, visible: Tensor | None = None, hint: Tensor | None = None
    ) -> Tensor:
        """Return the tokens (bodies, tokens, width) of standardised clips.

        Hidden joints stand at the mean pose, and each token takes the features of the backbone's
        nearest one. A backbone cannot use the `hint`. It is added with a weight of 0, because DDP
        expects a gradient for the layers that made it.
        """
        grid = self.times, self.places
        if visible is not None:
            shown = standard.new_zeros(len(standard), self.times * self.places)
            shown = shown.scatter(1, visible, 1).unflatten(1, grid)
            standard = standard * shown.repeat_interleave(self.settings.patch, 1)[..., None]
        features = self(self.restore(standard)).features.movedim(3, 1)
        if visible is None and features.shape[3] == 1:  # a time's joints all share one token
            grid = self.times, 1
        tokens = nn.functional.interpolate(features, grid, mode="nearest-exact").flatten(2).mT
        if visible is not None:
            tokens = tokens.take_along_dim(visible[..., None], 1)
        return tokens if hint is None else tokens + 0 * hint[:, None]


@torch.no_grad()
def trial(module: nn.Module, example: Tensor) -> Any:
    """Return what a new `module` makes of an `example`, without changing its batch statistics."""
    output = module.eval()(example)
    module.train()
    return output
