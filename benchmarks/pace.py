"""Find slow actions, and actions at other frame rates: `python benchmarks/pace.py --help`.

Real recordings of one action are joined with pauses, and given to `detect` with a model of cut
clips. Skeletons are slowed by interpolation, and depth maps by repeating frames.
"""

import re
from pathlib import Path

import numpy as np
from jsonargparse import auto_cli

from lightning_app import InputError, Model
from lightning_app.detection import Segment, Timeline

JOINED = 6  # recordings in a session
MIN_OVERLAP = 0.25


def read(path: Path, model: Model) -> np.ndarray:
    """Return a recording's depth maps, or its joints (frames, joints, 3) in the model's order."""
    frames = np.array(list(model.preprocessor.each_frame(model.locate(path))))
    return frames[:, 0] if frames.ndim == 4 else frames


def stretched(frames: np.ndarray, factor: float) -> np.ndarray:
    """Return a recording with `factor` times as many frames."""
    times = np.arange(round(len(frames) * factor)) / factor
    earlier = times.astype(int)
    if frames.shape[2] != 3:
        return frames[earlier]
    share = (times - earlier)[:, None, None]
    return (1 - share) * frames[earlier] + share * frames[(earlier + 1).clip(max=len(frames) - 1)]


def timeline(model: Model, actions: list[tuple[int, np.ndarray]], rest: int) -> Timeline:
    """Return what is found in labelled recordings, each with its ends held for `rest` frames."""
    parts: list[np.ndarray] = []
    true = []
    for label, frames in actions:
        start = sum(map(len, parts)) + rest
        true.append(Segment(label, start, start + len(frames)))
        parts += [frames[:1].repeat(rest, 0), frames, frames[-1:].repeat(rest, 0)]

    try:
        actions_found = model.detect(np.concatenate(parts))
    except InputError:
        actions_found = []
    found = [
        Segment(model.classes.index(each.label), each.start, each.end, each.probability)
        for each in actions_found
    ]
    return Timeline("", sum(map(len, parts)), true, found)


def measure(
    checkpoint: str,
    folder: Path,
    pattern: str,
    slowdowns: tuple[float, ...] = (1, 2, 3, 4),
    rates: tuple[float, ...] = (),
    pause: float = 1.3,
) -> None:
    """Count the actions that `predict` labels rightly, and that `detect` finds.

    Args:
        checkpoint: A model of UTD-MHAD or of MSR Action3D.
        folder: That data set's raw files.
        pattern: Which of them to take, such as "a*_s[2468]_t1_*".
        slowdowns: By what factors to slow them down. The pauses stay as they are.
        rates: Further frame rates at which to give them, at their usual pace.
        pause: The seconds between two recordings.
    """
    model = Model.load(checkpoint)
    trained_rate = model.checkpoint.data["dataset"]["frame_rate"]
    paths = sorted(folder.glob(pattern))
    paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]
    labels = [int(re.findall(r"\d+", path.name)[0]) - 1 for path in paths]

    cases = [(slowdown, trained_rate) for slowdown in slowdowns] + [(1, rate) for rate in rates]
    for slowdown, rate in cases:
        model = Model.load(checkpoint, {"frame_rate": rate})
        factor, right, hits = slowdown * rate / trained_rate, 0, []
        for first in range(0, len(paths), JOINED):
            session = zip(labels[first:], paths[first : first + JOINED], strict=False)
            actions = [(label, stretched(read(path, model), factor)) for label, path in session]
            right += sum(model.predict(each).label == model.classes[at] for at, each in actions)
            hits += timeline(model, actions, round(pause * rate / 2)).hits(MIN_OVERLAP)

        print(
            f"{slowdown:g} times as slow, at {rate:g} a second: of {len(paths)}, predict has "
            f"{right} right. detect finds {sum(hits)}, and {hits.count(False)} others",
            flush=True,
        )


if __name__ == "__main__":
    auto_cli(measure)
