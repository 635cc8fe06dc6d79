"""Who did what, on real recordings: `python benchmarks/people.py COMMAND --help`.

`classify` and `detect` put two recordings of one person side by side, and compare each person's
answer with the one that they get alone. `groups` scores interactions with whole pairs held out.
"""

import csv
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from jsonargparse import auto_cli
from scipy.io import loadmat

from lightning_app import Action, InputError, Model
from lightning_app.detection import Segment, Timeline, detection_scores
from lightning_app.main import main

METRES_APART = 1.3
COLUMNS_ASIDE = 75  # of a depth map that is 320 wide, for each of the two people
RESTING_FRAMES = 4  # at a recording's start, which a bystander plays forwards and backwards
FOLDS = 5


def read(path: Path, model: Model) -> np.ndarray:
    """Return a skeleton (frames, joints, 3), or MSR Action3D's depth (frames, height, width)."""
    if "sdepth" in path.name:
        return loadmat(path)["depth"].transpose(2, 0, 1)
    poses = model.preprocessor.each_frame(model.locate(path))  # in the model's order of joints
    return np.array(list(poses))[:, 0]


def placed(recording: np.ndarray, side: int, frames: int) -> np.ndarray:
    """Return a recording on the `side` -1 or 1, with its last frame held up to so many `frames`."""
    held = recording[np.arange(frames).clip(max=len(recording) - 1)]
    if held.shape[2] == 3:
        return held + np.float32([side * METRES_APART / 2, 0, 0])
    return np.roll(held, side * COLUMNS_ASIDE, 2)


def together(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return one recording of two people who have been `placed`."""
    if left.shape[2] == 3:
        return np.stack([left, right])
    return np.where((left > 0) & ((left < right) | (right == 0)), left, right)


def in_pairs(paths: list[Path]) -> list[tuple[Path, Path]]:
    """Return the `paths` in random pairs, which are the same in every run."""
    order = np.random.default_rng(0).permutation(len(paths))
    shuffled = [sorted(paths)[index] for index in order]
    return list(zip(shuffled[::2], shuffled[1::2], strict=False))


def labels_of(model: Model, recording: np.ndarray, people: int) -> list[str | None]:
    """Return each person's best class, or None if they are still.

    All are "refused" if so many `people` are not found.
    """
    try:
        answers = model.predict(recording).people
        labels = [None if each.state == "no action" else each.guess for each in answers]
    except InputError:
        labels = []
    return labels if len(labels) == people else ["refused"] * people


def classify(checkpoint: str, folder: Path, pattern: str) -> None:
    """Count the right labels of UTD-MHAD's skeletons or MSR Action3D's depth, alone and in twos.

    Args:
        checkpoint: A model of that data set.
        folder: The data set's raw files.
        pattern: Which of them to take, such as "*_s?[2468]_*".
    """
    trained = Model.load(checkpoint).checkpoint.data["dataset"]
    model = Model.load(checkpoint, {key: trained[key] for key in ("frame_rate", "unit")})
    counts = Counter[str]()
    for pair in in_pairs(list(folder.glob(pattern))):
        recordings = [read(path, model) for path in pair]
        frames = max(map(len, recordings))
        left, right = placed(recordings[0], -1, frames), placed(recordings[1], 1, frames)
        beside = labels_of(model, together(left, right), 2)

        for path, recording, alone, label in zip(
            pair, recordings, (left, right), beside, strict=True
        ):
            true = model.classes[int(re.findall(r"\d+", path.name)[0]) - 1]
            counts["people"] += 1
            counts["right as published"] += labels_of(model, recording, 1) == [true]
            counts["right alone, moved aside"] += labels_of(model, alone, 1) == [true]
            counts["right beside another"] += label == true
            counts["taken for bystanders"] += label is None
            counts["refused, or not told apart"] += label == "refused"

        swaying = abs((np.arange(frames) + RESTING_FRAMES) % (2 * RESTING_FRAMES) - RESTING_FRAMES)
        counts["bystanders"] += 1
        counts["with no action"] += labels_of(model, together(left, right[swaying]), 2)[1] is None

    for name, count in counts.items():
        print(f"{name}: {count}")


def detect(checkpoint: str, folder: Path) -> None:
    """Score a detector on the test split of `precog.py`'s folder, alone and in twos."""
    model, true = Model.load(checkpoint), defaultdict(list)
    with (folder / "labels.csv").open() as file:
        for row in csv.DictReader(file):
            if row["split"] == "test":
                span = int(row["start"]), int(row["end"])
                true[folder / row["path"]].append(Segment(model.classes.index(row["label"]), *span))

    def timeline(path: Path, frames: int, actions: list[Action]) -> Timeline:
        found = [
            Segment(model.classes.index(each.label), each.start, each.end, each.probability)
            for each in actions
        ]
        return Timeline(path.name, frames, true[path], found)

    timelines = defaultdict(list)
    occupied = [path for path in true if np.isfinite(read(path, model)).any()]  # two are all zeros
    for pair in in_pairs(occupied):
        recordings = [read(path, model) for path in pair]
        frames = max(map(len, recordings))
        both = together(placed(recordings[0], -1, frames), placed(recordings[1], 1, frames))
        actions = model.detect(both)
        for person, (path, recording) in enumerate(zip(pair, recordings, strict=True), 1):
            theirs = [action for action in actions if action.person == person]
            timelines["alone"].append(timeline(path, frames, model.detect(recording)))
            timelines["beside another"].append(timeline(path, frames, theirs))

    for name, each in timelines.items():
        scores = detection_scores(each, model.preprocessor.dataset.frame_rate)
        found = sum(sum(timeline.hits(0.5)) for timeline in each)
        print(f"{name}: {found} of {scores['actions']} actions, F1 {scores['f1_50']:.1%} at 50%")


def groups(root: Path, run_dir: Path, seeds: tuple[int, ...] = (0,)) -> None:
    """Score SBU's interactions in five folds of pairs, with the defaults for your own skeletons.

    Args:
        root: A folder of `.npy` files, and a `labels.csv` in which each pair is a `subject`.
        run_dir: Where the runs go.
        seeds: Each trains all the folds.
    """
    with (root / "labels.csv").open() as file:
        pairs = sorted({row["subject"] for row in csv.DictReader(file)})

    flags = ["-c", "skeleton-folder.yaml", "-c", "finetune.yaml", f"--data.root={root}"]
    flags += ["--data.dataset.frame_rate=15", f"--data.dataset.train_subjects=[{','.join(pairs)}]"]
    flags += ["--folds", *(f"[{','.join(pairs[fold::FOLDS])}]" for fold in range(FOLDS))]
    main(["repeat", *flags, "--seeds", *map(str, seeds), f"--run_dir={run_dir}"])


if __name__ == "__main__":
    auto_cli([classify, detect, groups])
