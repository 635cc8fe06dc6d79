"""Self-supervised training of point cloud encoders, on the PDE loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from datamodules.batches import Batch
from datamodules.catalogue import Recording
from datamodules.settings import DataSettings
from lightning_app.processes.share import Share
from lightning_app.tasks.encoding import Clips, encode
from lightning_app.tasks.geometry import measure, pooled
from lightning_app.tasks.neighbours import NearestNeighbour
from lightning_app.tasks.settings import PointModel
from lightning_app.tasks.votes import Scores
from motion_pde.solver import PDESolver, SolverSettings
from motion_pde.tokens import Encoder


@dataclass
class PDESettings(SolverSettings, PointModel):
    """The encoder and the PDE solver."""

    def __post_init__(self) -> None:
        SolverSettings.__post_init__(self)
        PointModel.__post_init__(self)


class PDEPretrain(NearestNeighbour):
    def __init__(self, settings: PDESettings, data: DataSettings) -> None:
        super().__init__(settings, data)
        self.solver = make_solver(self.encoder, data.frames, settings)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features, share = encode(self.encoder, batch.clips), Share(*batch.span)
        vectors = {name: share.gather(v) for name, v in pooled(features.detach().float()).items()}
        values = {"loss": pde_loss(self.solver, features, share), **measure(vectors)}
        return self.with_loss_term(values, features, batch)

    def describe(self, clips: Clips, reference: bool = False) -> dict[str, Tensor]:
        return pooled(encode(self.encoder, clips))

    def score(self, recordings: Sequence[Recording], vectors: dict[str, Tensor]) -> Scores:
        measures = measure({name: rows[-len(recordings) :] for name, rows in vectors.items()})
        labels = self.look_up(vectors["max"])
        return Scores(recordings, labels, {name: float(v) for name, v in measures.items()})


def make_solver(encoder: Encoder, frames: int, settings: SolverSettings) -> PDESolver:
    """A backbone may give fewer `times` than the clips have `frames`."""
    return PDESolver(encoder.width, getattr(encoder, "times", frames), encoder.places, settings)


def pde_loss(solver: PDESolver, features: Tensor, share: Share) -> Tensor:
    """That of the whole batch, from this process's `features` (batch, time, place, channel)."""
    lots = share.own(torch.rand(share.total, solver.slots, device=features.device))
    return share.mean(solver.loss(features, lots, share.gather(features)))
