"""Generated keypoints of people who exercise, in the files that MMPose's inferencer saves.

They stand in for a user's own project: many recordings, a few labels, and one label that is wrong.
"""

import csv
import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.errors import InputError

Movement = Mapping[str, Any]
"""How far each part of the figure moves from standing. Angles are in radians, and a pair is for the
left and the right side. The hips `sink` by a share of the figure's height."""

EXERCISES: dict[str, Movement] = {
    "jumping jack": {"arms": (2.5, 2.5), "thighs": (0.35, 0.35)},
    "side bend": {"lean": 0.45, "arms": (0.1, 2.3), "forearms": (0, 0.7)},
    "side kick": {"thighs": (0, 0.9), "lean": 0.15, "arms": (0.4, 0.4)},
    "squat": {"thighs": (0.8, 0.8), "shins": (-1.2, -1.2), "sink": 0.1, "arms": (0.5, 0.5)},
    "wave": {"arms": (0, 1.5), "forearms": (0, 1.5)},
}
UNTAUGHT = {"arms": (1.5, 1.5), "forearms": (-2.4, -2.4), "thighs": (0.5, 0), "shins": (-1.6, 0)}

TRAINING_PEOPLE = ("anna", "ben", "chen", "dara", "emil", "fatima")
TEST_PEOPLE = ("gita", "hugo")
TAKES = 3
LABELLED_PEOPLE = 4  # the first take of each exercise by so many training people has a label
MISLABELLED, WRONG_LABEL = ("ben", "squat", 0), "wave"
PAUSE = 40  # frames between the exercises of a session


def pose(movement: Movement, progress: float) -> np.ndarray:
    """Return COCO's 17 keypoints (17, 2) of a figure that is 1 tall and faces the camera.

    The origin is between its hips when it stands, and y points down as in a picture.
    """

    def moved(part: str) -> np.ndarray:
        return progress * np.asarray(movement.get(part, 0), float)

    def limb(angles: np.ndarray, length: float) -> np.ndarray:
        """Return the left and the right bone (2, 2), at these angles outwards from hanging."""
        angles = np.broadcast_to(angles, 2)
        return length * np.stack([np.sin(angles) * (1, -1), np.cos(angles)], 1)

    sides, lean = np.array([[1.0], [-1.0]]), moved("lean")
    up, across = np.array([np.sin(lean), -np.cos(lean)]), np.array([np.cos(lean), np.sin(lean)])
    centre = np.array([0, moved("sink")])

    nose = centre + 0.4 * up
    eyes, ears = nose + 0.02 * (up + sides * across), nose + 0.045 * sides * across
    shoulders = centre + 0.3 * up + 0.11 * sides * across
    elbows = shoulders + limb(0.15 + moved("arms"), 0.17)
    wrists = elbows + limb(0.15 + moved("arms") + moved("forearms"), 0.16)
    hips = centre + sides * (0.06, 0)
    knees = hips + limb(0.04 + moved("thighs"), 0.24)
    ankles = knees + limb(0.04 + moved("thighs") + moved("shins"), 0.24)
    return np.vstack([nose, eyes, ears, shoulders, elbows, wrists, hips, knees, ankles])


def perform(movement: Movement, rng: np.random.Generator) -> np.ndarray:
    """Return the keypoints (frames, 17, 2) of one repetition, from standing back to standing."""
    varied = {part: np.multiply(most, rng.uniform(0.6, 1.15)) for part, most in movement.items()}
    varied.setdefault("arms", rng.uniform(0, 0.3, 2))
    varied.setdefault("lean", rng.normal(0, 0.05))
    time = np.linspace(0, 1, rng.integers(36, 70)) ** rng.uniform(0.8, 1.25)
    return np.array([pose(varied, progress) for progress in np.sin(np.pi * time)])


def write_keypoints(path: Path, poses: np.ndarray, rng: np.random.Generator) -> None:
    """Write `poses` (frames, 17, 2) as a tracker would see them in a picture of 1280 x 720."""
    size, place = rng.uniform(380, 520) * rng.uniform((0.9, 1), (1.1, 1)), rng.uniform(-40, 40, 2)
    pixels = poses * size + place + (640, 380) + rng.normal(0, 1.5, poses.shape)
    scores = rng.uniform(0.7, 1, poses.shape[:2])

    frames = [
        {"frame_id": number, "instances": [{"keypoints": keypoints, "keypoint_scores": score}]}
        for number, (keypoints, score) in enumerate(
            zip(pixels.round(1).tolist(), scores.round(2).tolist(), strict=True)
        )
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(frames))


def write_poses(folder: Path) -> None:
    """Write `recordings/` with its `labels.csv`, and three more recordings under `new/`."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and may hold labels of yours. Name a new folder")
    rng = np.random.default_rng(0)

    rows = []
    for person in (*TRAINING_PEOPLE, *TEST_PEOPLE):
        takes = list(itertools.product(EXERCISES, range(TAKES)))
        for number, index in enumerate(rng.permutation(len(takes)), 1):
            exercise, take = takes[index]
            name = f"{person}-{number:02}.json"
            write_keypoints(folder / "recordings" / name, perform(EXERCISES[exercise], rng), rng)

            is_test = person in TEST_PEOPLE
            has_label = is_test or (take == 0 and person in TRAINING_PEOPLE[:LABELLED_PEOPLE])
            label = WRONG_LABEL if (person, exercise, take) == MISLABELLED else exercise
            rows.append((name, label if has_label else "", person, "test" if is_test else "train"))
    with (folder / "recordings/labels.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [("path", "label", "subject", "split"), *rows]
        )

    write_keypoints(folder / "new/squat.json", perform(EXERCISES["squat"], rng), rng)
    write_keypoints(folder / "new/untaught.json", perform(UNTAUGHT, rng), rng)
    session = standing = np.tile(pose({}, 0), (PAUSE, 1, 1))
    for exercise in ("wave", "squat", "jumping jack"):
        session = np.concatenate([session, perform(EXERCISES[exercise], rng), standing])
    write_keypoints(folder / "new/session.json", session, rng)
