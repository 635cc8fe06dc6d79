"""Finding labels that look wrong, by networks that have not been trained on them.

A run's own network has learned its wrong labels by heart, and even its features follow them. So
the run's recipe is trained again on folds of the labelled recordings, briefly, and each network
judges the fold that it has not seen.
"""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from lightning.pytorch import seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint

from datamodules.catalogue import Catalogue, Recording
from datamodules.errors import InputError
from datamodules.selection import Selection
from lightning_app.config.resolution import RunConfig
from lightning_app.config.trainer_arguments import trainer_settings
from lightning_app.network.classifier import Network
from lightning_app.run.assembly import make_data, make_task
from lightning_app.run.trainer import explaining_failures, make_trainer
from lightning_app.tasks.preflight import require_imported_losses
from lightning_app.tasks.scorers import NOT_FINITE

FOLDS = 3
STEP_SHARE = 1 / 6  # of the run's steps, for each fold
MIN_STEPS = 240  # unless the run itself had fewer
MIN_ODDS = 3  # a label is in doubt if another class is so many times as likely
KEPT_TRAINER_SETTINGS = (
    "accelerator",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
)

log = logging.getLogger(__name__)


class Opinion(NamedTuple):
    """The `probabilities` (classes,) that a network gives a `recording`."""

    recording: Recording
    probabilities: np.ndarray

    @classmethod
    def of(cls, network: Network, selection: Selection, recording: Recording) -> "Opinion":
        """Return a network's opinion, by the same vote of the clips as in scoring."""
        return opinion_and_feature(network, selection, recording)[0]

    @property
    def guess(self) -> int:
        """The likeliest class."""
        return int(self.probabilities.argmax())


@torch.no_grad()
def opinion_and_feature(
    network: Network, selection: Selection, recording: Recording
) -> tuple[Opinion, np.ndarray]:
    """Return a network's opinion of a recording, and its feature (d,) as `Model.embed` gives it."""
    inputs = selection.preprocessor.scoring_inputs(selection.open(recording))
    probabilities, feature = network.vote_and_embed(network.encoded(inputs))
    if not probabilities.isfinite().all():
        raise InputError(NOT_FINITE)
    return Opinion(recording, probabilities.numpy()), feature.numpy()


def checkable(labelled: Sequence[Recording]) -> list[Recording]:
    """Return the recordings whose class has enough others to be learned without them."""
    sizes = Counter(recording.label for recording in labelled)
    return [recording for recording in labelled if sizes[recording.label] >= FOLDS]


def doubtful(opinions: Sequence[Opinion]) -> list[Opinion]:
    """Return the opinions that clearly contradict their recordings' labels, the clearest first."""

    def support(opinion: Opinion) -> float:
        return opinion.probabilities[opinion.recording.label] / opinion.probabilities.max()

    return sorted((each for each in opinions if support(each) < 1 / MIN_ODDS), key=support)


def held_out_opinions(config: RunConfig, selection: Selection, steps: int) -> list[Opinion]:
    """Return an opinion on each `checkable` training recording, by a network that has not seen it.

    Args:
        config: The settings of the run.
        selection: Its recordings.
        steps: The number of steps that it was trained for.
    """
    labelled = selection.recordings("train")
    judged = sorted(checkable(labelled), key=lambda recording: recording.label)
    if not judged:
        return []

    fold_steps = max(math.ceil(STEP_SHARE * steps), min(MIN_STEPS, steps))
    opinions = []
    for fold in range(FOLDS):
        log.info("Checking the labels: fold %d of %d, for %d steps.", fold + 1, FOLDS, fold_steps)
        held_out = judged[fold::FOLDS]
        others = selection.catalogue.only(set(labelled) - set(held_out))
        network = _trained_on(others, config, fold_steps)
        opinions += [Opinion.of(network, selection, recording) for recording in held_out]
    return opinions


def _trained_on(catalogue: Catalogue, config: RunConfig, steps: int) -> Network:
    """Return a new network of a run's recipe, after so many steps. This writes no file."""
    config = replace(config, data=replace(config.data, labels_per_class=None))
    data = make_data(config)
    data.catalogue = catalogue

    seed_everything(config.seed, verbose=False)
    task = make_task(config, data)
    require_imported_losses(config.model, task)

    settings = trainer_settings([]) | {name: config.trainer[name] for name in KEPT_TRAINER_SETTINGS}
    settings |= {"max_steps": steps, "limit_val_batches": 0}
    trainer = make_trainer(
        settings, config.data.modality, callbacks=[ModelCheckpoint(save_top_k=0)]
    )
    with explaining_failures(trainer):
        trainer.fit(task, data)
    return task.network.eval()
