"""What each rule that refuses input is worth: `python benchmarks/cameras.py COMMAND --help`.

`changed` gives real recordings as another camera would, and compares the refusals with the labels
that the network gets wrong. `good` counts the refusals of recordings that are as they were made.
"""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from jsonargparse import auto_cli
from scipy.spatial.transform import Rotation

from datamodules.listing.by_folder import find_recordings
from datamodules.points.raw import points_of
from lightning_app import InputError, Model

Frames = list[np.ndarray]  # clouds, or the joints of one body
POINTS = 1500  # that are kept of a depth map, to save time


def read(path: Path, model: Model) -> Frames:
    frames = list(model.preprocessor.each_frame(model.locate(path)))
    if model.checkpoint.modality == "skeleton":
        return [np.array(bodies[0]) for bodies in frames]
    clouds = [points_of(depth, model.preprocessor.dataset.camera) for depth in frames]
    return thinned(POINTS)([cloud * model.preprocessor.dataset.unit for cloud in clouds])


def turned(axis: str, degrees: float) -> Callable[[Frames], Frames]:
    """Return the change to a camera that has moved round the body, and still looks at it."""
    turn = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()

    def change(frames: Frames) -> Frames:
        centre = frames[0].mean(0)
        return [(frame - centre) @ turn.T + centre for frame in frames]

    return change


def shortened(count: int) -> Callable[[Frames], Frames]:
    return lambda frames: [frames[int((at + 0.5) * len(frames) / count)] for at in range(count)]


def thinned(count: int) -> Callable[[Frames], Frames]:
    rng = np.random.default_rng(0)
    return lambda frames: [rng.permutation(frame)[:count] for frame in frames]


def zoomed(factor: float) -> Callable[[Frames], Frames]:
    return lambda frames: [frame * [factor, factor, 1] for frame in frames]


@torch.inference_mode()
def changed(checkpoint: str, folder: Path, pattern: str) -> None:
    """Count the refusals of changed recordings, beside the right labels if none were refused.

    Args:
        checkpoint: A model of UTD-MHAD or of MSR Action3D.
        folder: That data set's raw files.
        pattern: Which of them to take, such as "a*_s[2468]_t1_*".
    """
    paths = sorted(folder.glob(pattern))
    model = Model.load(checkpoint).for_recording(paths[0])
    labels = [int(re.findall(r"\d+", path.name)[0]) - 1 for path in paths]
    recordings = [read(path, model) for path in paths]

    changes = {f"tilted by {d}": turned("x", d) for d in (0, 30, -30, 45, -45, 60, -60, 90)}
    changes |= {f"rolled by {d}": turned("z", d) for d in (30, 90, 180)}
    changes |= {f"{count} frames": shortened(count) for count in (3, 6)}
    if model.checkpoint.modality == "point_cloud":
        changes |= {f"{count} points": thinned(count) for count in (32, 128)}
        changes |= {f"focal length off by {f}": zoomed(f) for f in (0.6, 1.3)}

    sensor = {"frame_rate": model.preprocessor.dataset.frame_rate, "unit": 1}
    model = Model.load(checkpoint, sensor)
    trusting = Model.load(checkpoint, sensor | {"surely_upright": True}).preprocessor
    for name, change in changes.items():
        right, refused = 0, 0
        for label, frames in zip(labels, map(change, recordings), strict=True):
            recording = np.array(frames) if model.checkpoint.modality == "skeleton" else frames
            inputs = trusting.scoring_inputs(trusting.read(recording))
            right += int(model.network.assess(inputs).probabilities.argmax()) == label
            try:
                model.predict(recording)
            except InputError:
                refused += 1
        print(f"{name}: of {len(paths)}, {right} would be right, and {refused} are refused")


def good(checkpoint: str, root: Path, every: int = 1, frame_rate: float = 30) -> None:
    """Count the refusals of the recordings in a folder or a zip, by their reasons.

    Args:
        checkpoint: A model that takes their modality and their joints.
        root: The recordings, from any camera.
        every: Take only one in so many.
        frame_rate: Their frames a second.
    """
    model, reasons = Model.load(checkpoint, {"frame_rate": frame_rate}), Counter[str]()
    preprocessor = model.preprocessor
    sources = find_recordings(root, preprocessor.suffixes, preprocessor.is_recording).recordings
    for source in sources[::every]:
        try:
            model.predict(source)
        except InputError as error:
            reasons[re.sub(r"\d[\d.,]*", "N", str(error))[:70]] += 1

    print(f"{root.name}: {reasons.total()} of {len(sources[::every])} are refused")
    for reason, count in reasons.most_common():
        print(f"  {count}: {reason}")


if __name__ == "__main__":
    auto_cli([changed, good])
