"""From a batch of either modality to one vector a clip."""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor

from datamodules.batches import Batch
from datamodules.points.clips import Windows
from datamodules.skeletons.loading import Bodies
from lightning_app.processes.share import Share
from skeleton_idem.encoder import SkeletonEncoder

Clips = Tensor | Windows | Bodies
SkeletonReadout = Literal["mean", "joints", "time", "tokens", "raw"]
Readout = Literal["max"] | SkeletonReadout

AVERAGED_AXES = {"mean": (1, 2), "joints": (1,), "time": (2,)}


def encode(encoder: Any, clips: Clips) -> Tensor:
    """Token features (batch, time, place, channel). Those of two people are averaged."""
    match clips:
        case Bodies(xyz, people):
            features = encoder(xyz)
            return features if len(xyz) == len(people) else features[people].mean(1)
        case Windows(frames, windows):
            return encoder.encode_windows(frames, windows).features
    return encoder(clips).features


def read_out(readout: Readout, features: Tensor, clips: Clips) -> Tensor:
    """One vector (batch, d) from `features` (batch, time, place, channel).

    `raw` is the control: it ignores the features, and gives the first person's coordinates.
    """
    if readout == "raw":
        assert isinstance(clips, Bodies)
        return clips.xyz[clips.people[:, 0]].flatten(1)
    if readout == "max":
        tokens = features.flatten(1, 2)
        # max has the cheaper gradient, and amax the cheaper forward pass.
        return tokens.max(1).values if tokens.requires_grad else tokens.amax(1)
    return (features if readout == "tokens" else features.mean(AVERAGED_AXES[readout])).flatten(1)


def readout_width(readout: Readout, encoder: Any) -> int:
    if readout in ("max", "mean"):
        return encoder.width
    times, joints = encoder.times, encoder.places
    if readout == "raw":
        return times * encoder.settings.patch * joints * 3
    return encoder.width * {"joints": joints, "time": times, "tokens": times * joints}[readout]


@torch.no_grad()
def fit_statistics(encoder: Any, batches: Iterable[Batch]) -> None:
    """Fit an untrained encoder's normalisation to some training batches."""
    if isinstance(encoder, SkeletonEncoder):
        bodies = [Share(*batch.body_span).gather(batch.clips.xyz) for batch in batches]
        encoder.fit_statistics(torch.cat(bodies))
    else:
        torch.optim.swa_utils.update_bn((batch.clips for batch in batches), encoder)
