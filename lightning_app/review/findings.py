"""From a finished run to what its review has found. Only training recordings are looked at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from lightning.pytorch import seed_everything

from datamodules.catalogue import Recording
from datamodules.errors import InputError
from datamodules.migrate import read_seen
from datamodules.selection import Selection
from lightning_app.checkpoint import Checkpoint
from lightning_app.config.resolution import RunConfig, resolve
from lightning_app.config.sources import file_sources, flag_source
from lightning_app.config.trained import WEIGHTS
from lightning_app.network.classifier import Network
from lightning_app.report.features import Flags
from lightning_app.review import doubts, suggestions
from lightning_app.review.doubts import Opinion
from lightning_app.run.assembly import restore
from lightning_app.run.folder import RunFolder

DATA_FLAGS = ("data.root", "data.cache_dir", "data.workers")
TRAINING_FLAGS = (WEIGHTS, "trainer.accelerator")


@dataclass(frozen=True)
class Findings:
    """What the review of a run has found.

    Attributes:
        selection: The run's recordings, as its root has them now.
        checked: How many labels have been checked.
        doubts: The held-out opinions that contradict a label, the clearest first.
        guesses: The run's own opinion of each unlabelled training recording.
        suggestions: Those of the `guesses` to label next, the most useful first.
        caveats: Sentences on what the check of the labels cannot see.
    """

    selection: Selection
    checked: int
    doubts: list[Opinion]
    guesses: list[Opinion]
    suggestions: list[Opinion]
    caveats: list[str]


def trained_folder(path: Path) -> RunFolder:
    """Return the folder of a run, or of a chain's last stage, that has trained to its end."""
    folder = RunFolder(path).last_stage
    if not (folder.result.exists() and folder.checkpoint.exists() and folder.read_config()):
        raise InputError(f"{path} is not the folder of a finished run of `fit` or `chain`")
    return folder


def review_run(folder: RunFolder, count: int, flags: Flags = ()) -> Findings:
    """Check a run's training labels, and choose up to `count` recordings to label next.

    Args:
        flags: Where the run's recordings and starting weights are now, and what to train on.
    """
    for key, _ in flags:
        if key not in (*DATA_FLAGS, *TRAINING_FLAGS):
            raise InputError(f"--{key} is not a flag of this command")

    checkpoint = Checkpoint.read(folder.checkpoint)
    if not checkpoint.has_head:
        raise InputError(f"{folder.path} is only pretrained. Review a run of finetune.yaml instead")
    if checkpoint.is_detector:
        raise InputError(f"{folder.path} is a detector's. Review a run of finetune.yaml instead")

    seed_everything(checkpoint.provenance.seed, verbose=False)  # it chooses among few labels
    _, data, task = restore(checkpoint, [flag_source([f for f in flags if f[0] in DATA_FLAGS])])
    selection = data.select(task.needs)
    selection.require_recordings("train")

    # A checkpoint keeps neither the Trainer's settings nor where the starting weights were.
    recipe = resolve([*file_sources([str(folder.config)]), flag_source(flags)])
    config = replace(recipe, data=data.settings)
    caveats = _caveats(config, selection)
    held_out = doubts.held_out_opinions(config, selection, checkpoint.steps)

    guesses, chosen = _guess_and_choose(task.network, selection, count)
    return Findings(selection, len(held_out), doubts.doubtful(held_out), guesses, chosen, caveats)


def _caveats(config: RunConfig, selection: Selection) -> list[str]:
    """Return the limits of the check, and refuse starting weights that it needs and lacks."""
    labelled = selection.recordings("train")
    checkable, caveats = doubts.checkable(labelled), []
    if len(checkable) < len(labelled):
        caveats.append(
            f"Labels of a class that has fewer than {doubts.FOLDS} cannot be checked: "
            f"{len(labelled) - len(checkable)} of the {len(labelled)}."
        )
    if not (checkable and config.weights):
        return caveats

    if not config.weights.exists():
        raise InputError(
            f"checking the labels needs the run's starting weights, and {config.weights} is gone. "
            "Give their place as --model.weights, or null to check from scratch"
        )
    start = Checkpoint.read(config.weights)
    if start.has_head and start.provenance.seen:
        known = read_seen(start.provenance.seen[-1]).recordings_in(selection.catalogue)
        if learned := known.intersection(checkable):
            caveats.append(
                f"The starting weights have already learned {len(learned)} of these labels, and "
                "may hide mistakes among them. Give other --model.weights, or null."
            )
    return caveats


def _guess_and_choose(
    network: Network, selection: Selection, count: int
) -> tuple[list[Opinion], list[Opinion]]:
    """Return an opinion of each unlabelled recording, and up to `count` of them to label next."""
    if not selection.unlabelled():
        return [], []
    guesses, unlabelled = _opinions_and_features(network, selection, selection.unlabelled())
    given = selection.recordings("train")
    _, labelled = _opinions_and_features(network, selection, given)

    labels = np.array([recording.label for recording in given])
    uncertainties = suggestions.uncertainty(unlabelled, labelled, labels)
    chosen = suggestions.choose(unlabelled, uncertainties, labelled, count)
    return guesses, [guesses[index] for index in chosen]


def _opinions_and_features(
    network: Network, selection: Selection, recordings: Sequence[Recording]
) -> tuple[list[Opinion], np.ndarray]:
    """Return an opinion of each of the `recordings`, and their features (n, d)."""
    pairs = [doubts.opinion_and_feature(network, selection, each) for each in recordings]
    return [opinion for opinion, _ in pairs], np.stack([feature for _, feature in pairs])
