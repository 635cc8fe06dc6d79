"""Measuring a trained classifier's `Calibration`, on its labelled training recordings alone.

No recording is kept out of training for it, so it costs no accuracy. A new person is stood in for
by each training subject in turn, whose recordings are compared with the other subjects'.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.fabric.utilities.cloud_io import get_filesystem
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities import move_data_to_device
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import cross_entropy

from datamodules.catalogue import Recording
from datamodules.examples import Example
from datamodules.preprocessor import Inputs
from datamodules.selection import Selection
from datamodules.spacing import even_indices
from lightning_app.migrate import KEY
from lightning_app.network.calibration import Calibration, ClassMeans
from lightning_app.network.classifier import Assessment, Network
from lightning_app.tasks.scorers import as_in_scoring

MAX_RECORDINGS, MIN_PER_CLASS = 330, 6  # that are measured. The second overrules the first
HELD_SHARE = 0.25  # of a class's recordings, that must show no movement for it to be a held pose
TEMPERATURES = (0.25, 4.0)

FOLDS = 4
MIN_COMPARED = 10  # recordings, from which a threshold is set
LOST_SHARE = 0.05
# The encoder has learned from every training subject, and so finds them all more alike than a new
# person. With this factor, validation subjects of four data sets lost `LOST_SHARE` on average.
NEW_PERSON_FACTOR = 0.78
# Without subjects, a recording is also compared with its own person's. On UTD-MHAD's training
# subjects, this factor gives the threshold that naming them would, for depth and for skeletons.
SAME_PERSON_FACTOR = 0.93


def calibrate_after_fit(network: Network, selection: Selection, trainer: Trainer) -> dict[str, Any]:
    """Return a trained network's calibration, as it is stored. Every rank must call this.

    A `ModelCheckpoint` has saved before it could be known, so its best and last files get theirs.
    """
    stored = calibrate(network, selection, trainer).to_stored()
    if trainer.is_global_zero:
        files = trainer.strategy.checkpoint_io
        for path in _best_and_last(trainer):
            content = files.load_checkpoint(path, weights_only=True)
            with _borrowing(network, content["state_dict"]) as differs:
                own = calibrate(network, selection, trainer).to_stored() if differs else stored
            content[KEY]["provenance"]["calibration"] = own
            files.save_checkpoint(content, path)
    trainer.strategy.barrier()
    return stored


@torch.no_grad()
def calibrate(network: Network, selection: Selection, trainer: Trainer) -> Calibration:
    """Return the calibration of a network that has been trained on a `selection`.

    Each recording is assessed twice: as it would be scored, and as training would augment it.
    """
    preprocessor, device = selection.preprocessor, trainer.strategy.root_device
    recordings = _some_of_each_class(selection.recordings("train"))

    def assess(batches: Iterable[Inputs]) -> Assessment:
        converted = map(trainer.precision_plugin.convert_input, batches)
        return network.assess(move_data_to_device(inputs, device) for inputs in converted)

    plain, augmented, is_still = [], [], defaultdict(list)
    with as_in_scoring(network, device):
        for index, recording in enumerate(recordings):
            content = selection.open(recording)
            is_still[recording.label].append(not preprocessor.moves(content))
            plain.append(assess(preprocessor.scoring_inputs(content)))
            augmented.append(assess([_augmented(selection, recording, index)]))

    held = [label for label, still in sorted(is_still.items()) if np.mean(still) >= HELD_SHARE]
    probabilities, features = (
        torch.stack(column).cpu().float() for column in zip(*plain, *augmented, strict=True)
    )
    if len(is_still) < 2 or not (probabilities.isfinite().all() and features.isfinite().all()):
        return Calibration(held)

    labels = torch.tensor([recording.label for recording in recordings]).repeat(2)
    calibration = Calibration(held, network.readouts[0], fit_temperature(probabilities, labels))

    folds, factor = _folds(recordings)
    likeness = _left_out_likeness(probabilities, features, labels, folds)
    if len(likeness) < MIN_COMPARED:
        return calibration
    lowest = float(likeness.quantile(LOST_SHARE))
    means = ClassMeans.fit(features, labels, probabilities.shape[1])
    unmeasured = [
        label for label in sorted(is_still) if len(folds.repeat(2)[labels == label].unique()) < 2
    ]
    threshold = min(lowest, factor * lowest)
    return replace(calibration, means=means, threshold=threshold, unmeasured=unmeasured)


def fit_temperature(probabilities: Tensor, labels: Tensor) -> float:
    """Return the temperature at which `probabilities` (n, classes) best foretell `labels` (n,).

    Training recordings are often all right, which would ask for certainty. So, as in Platt scaling,
    n recordings only vouch for a probability of (n + 1) / (n + 2).
    """
    logits = probabilities.double().clamp(min=torch.finfo(torch.float32).tiny).log()
    count, classes = logits.shape
    smoothing = classes / (classes - 1) / (count + 2)

    def loss(temperature: float) -> float:
        return float(cross_entropy(logits / temperature, labels, label_smoothing=smoothing))

    best = minimize_scalar(loss, bounds=TEMPERATURES, method="bounded", options={"xatol": 1e-7})
    return float(best.x)


def _left_out_likeness(
    probabilities: Tensor, features: Tensor, labels: Tensor, folds: Tensor
) -> Tensor:
    """Return how like its likeliest class each plain recording is, judged by the other folds.

    Args:
        probabilities, features, labels: (2n, ...), of n plain recordings and then augmented ones.
        folds: (n,). A recording is passed over if no other fold has that class.
    """
    guesses, likeness = probabilities.argmax(1), [torch.zeros(0)]
    for fold in folds.unique():
        others = (folds != fold).repeat(2)
        own = (folds == fold).nonzero()[:, 0]
        own = own[torch.isin(guesses[own], labels[others])]
        if len(own):
            means = ClassMeans.fit(features[others], labels[others], probabilities.shape[1])
            likeness.append(means.likeness(features[own], guesses[own]))
    return torch.cat(likeness)


def _folds(recordings: Sequence[Recording]) -> tuple[Tensor, float]:
    """Return each recording's fold (n,), and the factor from its likeness to a new person's.

    The folds go by subject, unless there is only one or none.
    """
    subjects, numbers = np.unique([each.subject for each in recordings], return_inverse=True)
    if len(subjects) < 2:
        return torch.arange(len(recordings)) % FOLDS, SAME_PERSON_FACTOR * NEW_PERSON_FACTOR
    return torch.from_numpy(numbers % FOLDS), NEW_PERSON_FACTOR


def _some_of_each_class(recordings: Sequence[Recording]) -> list[Recording]:
    """Return recordings of each class, spread evenly over its subjects."""
    by_class = defaultdict(list)
    for recording in recordings:
        by_class[recording.label].append(recording)

    limit = max(math.ceil(MAX_RECORDINGS / len(by_class)), MIN_PER_CLASS)
    return [
        members[index]
        for members in by_class.values()
        for index in even_indices(len(members), min(limit, len(members)))
    ]


def _augmented(selection: Selection, recording: Recording, index: int) -> Inputs:
    """Return a recording's clips as training would draw them, by a seed and their `index`."""
    examples, rng = selection.examples, np.random.default_rng([selection.seed, index])
    clips, _ = examples.draw(Example(recording, recording.label), rng)
    return examples.collate([clips])


def _best_and_last(trainer: Trainer) -> set[str]:
    """Return the paths of the best and the last file of each `ModelCheckpoint`."""
    savers = [each for each in trainer.checkpoint_callbacks if isinstance(each, ModelCheckpoint)]
    return {
        path
        for saver in savers
        for path in (saver.best_model_path, saver.last_model_path)
        if path and get_filesystem(path).exists(path)
    }


@contextmanager
def _borrowing(network: Network, task_state: dict[str, Tensor]) -> Iterator[bool]:
    """Lend a network the weights in a task's state. Yield whether they differ from its own."""
    own = deepcopy(network.state_dict())
    lent = {name: task_state[f"network.{name}"] for name in own}
    network.load_state_dict(lent)
    try:
        yield not all(own[name].cpu().equal(lent[name].cpu()) for name in own)
    finally:
        network.load_state_dict(own)
