"""How a task is scored: by its clips' vote, by the nearest neighbour, or along a timeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from datamodules.batches import Batch
from datamodules.errors import InputError
from datamodules.selection import Selection
from lightning_app.detection import Segment, Timeline, find_segments
from lightning_app.errors import AllRanksError
from lightning_app.network.calibration import Calibration
from lightning_app.network.classifier import Assessment, Network
from lightning_app.scores import DetectionScores, RecordingVectors, Scores, calibration_error
from lightning_app.tasks.metrics import RecordingMeans, WindowProbabilities
from lightning_app.tasks.objectives import Progress

COMPARED_AT_ONCE = 1024
NOT_FINITE = "the model's outputs are not finite. Train it with a lower --model.lr"


class Scorer:
    """Collects the batches of one scoring pass, and turns them into scores."""

    def start(self, distributed: bool) -> None:
        """Begin a pass. If it is `distributed`, every rank must go on to call `finish`."""
        raise NotImplementedError

    def update(self, network: Network, batch: Batch) -> None:
        raise NotImplementedError

    def finish(
        self, network: Network, selection: Selection | None, progress: Progress
    ) -> Scores | DetectionScores | None:
        """Return the scores, or None if the pass held only references and nothing to score.

        Args:
            selection: The recordings that the batches were of, or None with a plain loader.
        """
        raise NotImplementedError


class RecordingScorer(Scorer):
    """Averages some vectors over each recording's clips, and labels the recording from those."""

    def clip_vectors(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        """Return named vectors (clips, d), each to be averaged over a recording."""
        raise NotImplementedError

    def score(self, network: Network, found: "ScoringPass") -> Scores:
        raise NotImplementedError

    def start(self, distributed: bool) -> None:
        self._means = RecordingMeans(distributed)

    def update(self, network: Network, batch: Batch) -> None:
        self._means.update(batch, self.clip_vectors(network, batch))

    def finish(
        self, network: Network, selection: Selection | None, progress: Progress
    ) -> Scores | None:
        references, recordings = self._means.compute()
        self._means.reset()
        classes = len(selection.settings.dataset.classes) if selection else 0
        withheld_labels = torch.tensor(selection.withheld_labels if selection else [])
        is_withheld = torch.isin(recordings.labels, withheld_labels)
        if is_withheld.all():
            return None

        found = ScoringPass(recordings[~is_withheld], references, classes, progress)
        scores = self.score(network, found)
        if network.heads and is_withheld.any():
            withheld = found._replace(recordings=recordings[is_withheld])
            scores.withheld = self.score(network, withheld)
        return scores


class ScoringPass(NamedTuple):
    """The mean vectors of a finished pass.

    Attributes:
        recordings: Those that are to be labelled.
        references: The labelled training recordings, if the task has no head.
        num_classes: The number of classes in the data, or 0 with a plain loader.
    """

    recordings: RecordingVectors
    references: RecordingVectors
    num_classes: int
    progress: Progress

    def nearest_labels(self, name: str) -> Tensor:
        """Return each recording's label (n, classes), one-hot: that of its nearest reference.

        Recordings are compared by the cosine between their vectors of this `name`.
        """
        if not self.references or self.num_classes < 2:
            raise InputError(
                "a pretrained encoder is scored by its nearest training recordings. That needs a "
                "DataModule that has some, of two classes or more"
            )
        known = normalize(self.references.vectors[name], dim=1)
        unknown = self.recordings.vectors[name]
        nearest = [(rows @ known.T).argmax(1) for rows in unknown.split(COMPARED_AT_ONCE)]
        labels = one_hot(self.references.labels[torch.cat(nearest)], self.num_classes).float()

        is_finite = known.isfinite().all() and unknown.isfinite().all()
        return labels if is_finite else torch.full_like(labels, torch.nan)


class TimelineScorer(Scorer):
    """Finds the actions in each untrimmed recording, and compares them with the true ones."""

    def start(self, distributed: bool) -> None:
        self._windows = WindowProbabilities(distributed)

    def update(self, network: Network, batch: Batch) -> None:
        probabilities = network(batch["clips"]).softmax(1)
        probabilities[:, -1].masked_fill_(~batch["present"], 1)  # with nobody there, no action
        self._windows.update(batch, probabilities)

    def finish(
        self, network: Network, selection: Selection | None, progress: Progress
    ) -> DetectionScores:
        assert selection and selection.settings.durations
        catalogue, frame_rate = selection.catalogue, selection.settings.dataset.frame_rate

        timelines = []
        for index, (positions, probabilities) in self._windows.compute().items():
            if not np.isfinite(probabilities).all():
                raise AllRanksError(NOT_FINITE)
            recording = catalogue.recordings[index]
            true = [Segment(*action) for action in catalogue.actions(recording)]
            found = find_segments(
                positions,
                probabilities,
                frames=recording.frames,
                hop=selection.preprocessor.hop,
                durations=selection.settings.durations,
                frame_rate=frame_rate,
            )
            timelines.append(Timeline(recording.path, recording.frames, true, found))
        return DetectionScores(timelines, frame_rate)


@contextmanager
def without_reduced_precision(device: torch.device) -> Iterator[None]:
    """Turn off autocast, and the TF32 arithmetic in which a GPU runs convolutions by default."""
    # Reading `cudnn.allow_tf32` would raise an error in a script that has set this.
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        convolutions.fp32_precision = before


@contextmanager
def as_in_scoring(network: Network, device: torch.device) -> Iterator[None]:
    """Put a network on a `device`, in evaluation mode and at full precision, and then back.

    Each module gets its own mode back, as some may be frozen.
    """
    modes = {module: module.training for module in network.modules()}
    home = next(network.parameters()).device
    network.to(device).eval()
    try:
        with without_reduced_precision(device):
            yield
    finally:
        network.to(home)
        for module, is_training in modes.items():
            module.training = is_training


def calibrated(scores: Scores, calibration: Calibration, selection: Selection | None) -> Scores:
    """Return a classifier's scores with calibrated probabilities, and how many get no label.

    Args:
        selection: The recordings. Those of a plain loader have none, and are all taken to move.
    """

    def count_unlabelled(part: Scores, key: str) -> dict[str, float]:
        rows = zip(part.probabilities, part.recordings.vectors["compared"], strict=True)
        count = 0
        for index, row in zip(part.recordings.indices.tolist(), rows, strict=True):
            moves = selection is None or selection.moves(selection.catalogue.recordings[index])
            count += bool(calibration.reason_for_no_label(Assessment(*row), moves))
        return {key: count, f"{key}_share": count / len(part.recordings)}

    probabilities = calibration.calibrated(scores.probabilities)
    measures = scores.measures | count_unlabelled(scores, "no_label")
    if probabilities.shape[1] > 1:
        measures["calibration_error"] = calibration_error(probabilities, scores.recordings.labels)
    if scores.withheld:
        measures["withheld_recordings"] = len(scores.withheld.recordings)
        measures |= count_unlabelled(scores.withheld, "withheld_no_label")
    return replace(scores, probabilities=probabilities, measures=measures)


def predict_recordings(network: Network, calibration: Calibration, batch: Batch) -> dict[str, Any]:
    """Return the `paths` and `labels` of a batch of whole recordings, and what the network says.

    A classifier gives `probabilities` (n, classes), and a pretrained encoder `features` (n, d).
    """
    means = RecordingMeans(distributed=False)
    for clips in batch["batches"]:
        vectors = network.vote(network.classify(clips)) if network.heads else network.embed(clips)
        means.update(clips, {"mean": vectors})

    _, recordings = means.compute()
    answer = {"paths": batch["paths"], "labels": recordings.labels}
    if network.heads:
        voted = network.outcome(recordings.vectors["mean"])
        return answer | {"probabilities": calibration.calibrated(voted)}
    return answer | {"features": recordings.vectors["mean"]}
