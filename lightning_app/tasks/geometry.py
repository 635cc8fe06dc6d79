"""How the features of point clouds lie on the sphere: alignment and uniformity (Eq. 1)."""

from collections.abc import Mapping

from torch import Tensor

from motion_pde.losses import alignment, uniformity

MOST_ROWS = 2048  # uniformity compares all pairs


def pooled(features: Tensor) -> dict[str, Tensor]:
    """A clip's feature, and its mean spatial and temporal tokens, each (batch, channel)."""
    spatial, temporal = features.amax(1), features.amax(2)
    return {"max": spatial.amax(1), "spatial": spatial.mean(1), "temporal": temporal.mean(1)}


def measure(vectors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The alignment of `spatial` with `temporal`, and the uniformity of each of the (n, d)."""
    measures = {"alignment": alignment(vectors["spatial"], vectors["temporal"])}
    for name, rows in vectors.items():
        key = "uniformity" if name == "max" else f"uniformity_{name}"
        measures[key] = uniformity(rows[:: -(-len(rows) // MOST_ROWS)])
    return measures
