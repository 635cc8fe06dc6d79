"""The torchmetrics that collect a scoring pass, or an epoch, over all batches and ranks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from datamodules.batches import Batch
from lightning_app.scores import RecordingVectors
from skeleton_idem.coding import singular_values


class RecordingMeans(Metric):
    """Each recording's mean of some named vectors, over all its clips, batches and ranks.

    A batch that a `DistributedSampler` repeats, to give each rank equally many, counts once.
    """

    full_state_update = False
    facts: list[Tensor]  # a row: batch number, recording, label, is reference, is stretched, clips
    totals: list[Tensor]  # for each such row, the sum of its clips' vectors

    def __init__(self, distributed: bool) -> None:
        super().__init__(dist_sync_fn=_gather_from_hosts, sync_on_compute=distributed)
        self.add_state("facts", [], dist_reduce_fx="cat")
        self.add_state("totals", [], dist_reduce_fx="cat")
        self.widths: dict[str, int] = {}

    def update(self, batch: Batch, vectors: Mapping[str, Tensor]) -> None:
        """Add the `vectors` (clips, d) of a scoring batch."""
        self.widths = {name: rows.shape[1] for name, rows in vectors.items()}
        columns = [
            batch.get("number", 0),
            batch["recordings"],
            batch["labels"],
            batch.get("split") == "train",
            batch.get("stretched", False),
        ]
        columns = torch.broadcast_tensors(*(torch.as_tensor(each).cpu().long() for each in columns))
        facts, rows, clips = torch.stack(columns, 1).unique(
            dim=0, return_inverse=True, return_counts=True
        )
        self.facts.append(torch.column_stack([facts, clips]))
        self.totals.append(_sum_by(rows, torch.cat(list(vectors.values()), 1).cpu()))

    def compute(self) -> tuple[RecordingVectors, RecordingVectors]:
        """Return the references and the scored recordings, each in the catalogue's order.

        The references are the training recordings in which a pretrained encoder looks labels up.
        """
        facts, copy_of = dim_zero_cat(self.facts).unique(dim=0, return_inverse=True)
        first = torch.empty(len(facts), dtype=torch.long)
        first.scatter_reduce_(0, copy_of, torch.arange(len(copy_of)), "amin", include_self=False)
        totals = dim_zero_cat(self.totals)[first]

        recordings, rows = facts[:, 1:5].unique(dim=0, return_inverse=True)
        means = _sum_by(rows, totals).div_(_sum_by(rows, facts[:, 5:]))

        def part(chosen: Tensor) -> RecordingVectors:
            indices, labels, _, stretched = recordings[chosen].T
            vectors = means[chosen].split(list(self.widths.values()), 1)
            named = dict(zip(self.widths, vectors, strict=True))
            return RecordingVectors(indices, labels, stretched.bool(), named)

        is_reference = recordings[:, 2] == 1
        return part(is_reference), part(~is_reference)


class WindowProbabilities(Metric):
    """The probabilities of a detector's windows, by recording. A repeated batch counts once."""

    full_state_update = False
    windows: list[Tensor]  # a row: the recording, and the frame that the window labels
    probabilities: list[Tensor]

    def __init__(self, distributed: bool) -> None:
        super().__init__(dist_sync_fn=_gather_from_hosts, sync_on_compute=distributed)
        self.add_state("windows", [], dist_reduce_fx="cat")
        self.add_state("probabilities", [], dist_reduce_fx="cat")

    def update(self, batch: Batch, probabilities: Tensor) -> None:
        """Add the `probabilities` (windows, classes + 1) of a scoring batch."""
        self.windows.append(torch.stack([batch["recordings"], batch["positions"]], 1).cpu())
        self.probabilities.append(probabilities.float().cpu())

    def compute(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Return each recording's labelled frames (n,) and their probabilities (n, classes + 1)."""
        windows, first = np.unique(dim_zero_cat(self.windows).numpy(), return_index=True, axis=0)
        recordings, starts = np.unique(windows[:, 0], return_index=True)
        frames = np.split(windows[:, 1], starts[1:])
        probabilities = np.split(dim_zero_cat(self.probabilities).numpy()[first], starts[1:])
        return dict(zip(recordings.tolist(), zip(frames, probabilities, strict=True), strict=True))


class Spectrum(Metric):
    """The singular values of all the features (n, width) so far, which every rank has alike."""

    full_state_update = False
    total: Tensor
    bodies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(sync_on_compute=False)
        self.add_state("total", torch.zeros(width, width), dist_reduce_fx="sum")
        self.add_state("bodies", torch.zeros(()), dist_reduce_fx="sum")

    def update(self, features: Tensor) -> None:
        with torch.autocast(features.device.type, enabled=False):
            self.total += features.float().T @ features.float()
        self.bodies += len(features)

    def compute(self) -> Tensor:
        return singular_values(self.total / self.bodies)[: int(self.bodies)]


def _sum_by(groups: Tensor, rows: Tensor) -> Tensor:
    """Return the sums (groups, d) of `rows` (n, d) by their `groups` (n,), which count from 0."""
    return rows.new_zeros(int(groups.max()) + 1, rows.shape[1]).index_add_(0, groups, rows)


def _gather_from_hosts(tensor: Tensor, group: Any) -> list[Tensor]:
    """Gather a state that is kept on the host, where NCCL could not gather it as a tensor."""
    gathered: list[Any] = [None] * torch.distributed.get_world_size(group)
    torch.distributed.all_gather_object(gathered, tensor, group)
    return gathered
