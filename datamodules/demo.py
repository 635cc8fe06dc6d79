"""Generated depth recordings of a moving figure: `python -m datamodules.demo OUT.zip`.

The actions come in pairs that pass through the same poses in opposite directions, so that no single
frame tells a pair apart. `datasets.yaml` names them. With `OUT.npy`, it writes one recording of two
figures in a room instead. With `--poses FOLDER`, it writes the keypoints of `demo_poses.py`.
"""

import argparse
import itertools
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from datamodules.demo_poses import write_poses
from datamodules.errors import InputError, explain
from datamodules.files import replacing
from datamodules.formats.depth import encode_bin
from datamodules.sensor import Camera, Pinhole

ACTIONS, SUBJECTS, TRIALS = 6, 8, 2
UP, RIGHT, FORWARD = np.array([0, -1.0, 0]), np.array([1.0, 0, 0]), np.array([0, 0, -1.0])
HEIGHT = 300  # of a figure, in MSR Action3D's unit

# Two opposite corners of the room, and of each box in it.
WALLS = np.array([(-420, -400, 0), (420, 165, 860)])
FURNITURE = np.array([[(-400, -150, 740), (-250, 165, 860)], [(200, 50, 700), (400, 165, 840)]])
# Each figure's motion, its place, and the frames in which the motion and its return start and end.
ROOM_FIGURES = (0, (-135, 0, 540), (15, 39, 80, 104)), (2, (85, 0, 520), (35, 59, 100, 124))


def limbs(motion: int, progress: float) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Return the figure's limbs as (end, end, thickness). It is about 1 tall, about its hips.

    Args:
        motion: Which of the three motions it makes, from 0.
        progress: How far through the motion it is, from 0 to 1.
    """
    hip, neck = np.zeros(3), 0.36 * UP
    shoulder = neck + 0.12 * RIGHT
    hand, foot = shoulder - 0.34 * UP + 0.04 * RIGHT, -0.5 * UP + 0.08 * RIGHT

    if motion == 0:  # the arm rises sideways
        angle = 0.2 + 2.6 * progress
        hand = shoulder + 0.35 * (np.sin(angle) * RIGHT - np.cos(angle) * UP)
    elif motion == 1:  # the hand draws a circle
        angle = 2 * np.pi * progress
        hand = shoulder + 0.25 * FORWARD + 0.2 * ((1 + np.sin(angle)) * RIGHT + np.cos(angle) * UP)
    else:  # the leg swings out
        angle = 0.15 + 1.1 * progress
        foot = 0.5 * (np.sin(angle) * RIGHT - np.cos(angle) * UP)

    return [
        (hip, neck - 0.04 * UP, 0.095),
        (neck + 0.1 * UP, neck + 0.12 * UP, 0.06),
        (shoulder, neck - 0.12 * RIGHT, 0.04),
        (shoulder, hand, 0.032),
        (neck - 0.12 * RIGHT, 0.02 * UP - 0.16 * RIGHT, 0.032),
        (hip + 0.05 * RIGHT, foot, 0.045),
        (hip - 0.05 * RIGHT, -0.5 * UP - 0.08 * RIGHT, 0.045),
    ]


def draw_limb(depth: np.ndarray, ends: np.ndarray, thickness: float, camera: Pinhole) -> None:
    """Add a rounded rod between `ends` (2, 3) to `depth` (height, width), which is inf if empty."""
    a, b = ends[:, :2] / ends[:, 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    radius = thickness * camera.fx / ends[:, 2].mean()
    corners = np.array([np.minimum(a, b) - radius, np.maximum(a, b) + radius + 1])
    (left, top), (right, bottom) = corners.clip(0, (camera.width, camera.height)).astype(int)

    u, v = np.arange(left, right) - a[0], np.arange(top, bottom)[:, None] - a[1]
    du, dv = b - a
    along = ((u * du + v * dv) / (du * du + dv * dv)).clip(0, 1)
    bulge = 1 - ((u - along * du) ** 2 + (v - along * dv) ** 2) / radius**2
    surface = ends[0, 2] + along * (ends[1, 2] - ends[0, 2]) - thickness * np.sqrt(bulge.clip(0))

    patch = depth[top:bottom, left:right]
    np.minimum(patch, surface, out=patch, where=bulge > 0)


def perform(action: int, subject: int, trial: int) -> np.ndarray:
    """Return one recording, as uint16 (frames, 240, 320) in MSR Action3D's unit.

    The action, the subject and the trial count from 1.
    """
    camera, rng = Camera().fitted(320, 240), np.random.default_rng([action, subject, trial])
    build = np.random.default_rng(subject).uniform(0.88, 1.12, 3) * HEIGHT
    place = rng.uniform((-30, -8, 500), (30, 8, 560))
    motion, backwards = divmod(action - 1, 2)
    progress = np.linspace(rng.uniform(0, 0.1), rng.uniform(0.9, 1), rng.integers(18, 30))

    depth = np.full((len(progress), camera.height, camera.width), np.inf, np.float32)
    for frame, moment in zip(depth, progress[::-1] if backwards else progress, strict=True):
        for start, end, thickness in limbs(motion, moment):
            draw_limb(frame, np.array([start, end]) * build + place, thickness * build[0], camera)
    return np.where(np.isinf(depth), 0, depth).round().astype(np.uint16)


def empty_room(camera: Pinhole) -> np.ndarray:
    """Return the depth (height, width) of a floor, three walls and some furniture."""
    rows, columns = np.indices((camera.height, camera.width)) + 0.5
    across, down = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy
    rays = np.stack([across, down, np.ones_like(down)], -1)

    depth = np.maximum(*(corner / rays for corner in WALLS)).min(-1)
    for corners in FURNITURE:
        near, far = np.sort([corner / rays for corner in corners], 0)
        depth = np.where(near.max(-1) < far.min(-1), np.minimum(depth, near.max(-1)), depth)
    return depth


def perform_in_room() -> np.ndarray:
    """Return uint16 (frames, 240, 320) of a room in which two figures lift an arm and a leg."""
    camera, frames = Camera().fitted(320, 240), np.arange(150)
    depth = np.tile(empty_room(camera), (len(frames), 1, 1))
    for motion, place, turning_frames in ROOM_FIGURES:
        progress = np.interp(frames, turning_frames, (0, 1, 1, 0))
        for frame, moment in zip(depth, progress, strict=True):
            for start, end, thickness in limbs(motion, moment):
                draw_limb(
                    frame, np.array([start, end]) * HEIGHT + place, thickness * HEIGHT, camera
                )
    return depth.round().astype(np.uint16)


def write_demo(path: Path) -> None:
    """Write every recording, in MSR Action3D's `.bin` format, into one zip."""
    path.parent.mkdir(parents=True, exist_ok=True)
    numbers = (range(1, count + 1) for count in (ACTIONS, SUBJECTS, TRIALS))
    with (
        replacing(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for action, subject, trial in itertools.product(*numbers):
            name = f"a{action:02}_s{subject:02}_e{trial:02}_sdepth.bin"
            archive.writestr(name, encode_bin(perform(action, subject, trial)))


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the generated recordings that a command line asks for."""
    parser = argparse.ArgumentParser(description="Write generated recordings to try things on.")
    text = "a .zip for the demo's depth recordings, or an .npy for one of two figures in a room"
    parser.add_argument("out", type=Path, help=text)
    text = "write a pose tool's files and a labels.csv instead, into the new folder `out`"
    parser.add_argument("--poses", action="store_true", help=text)
    options = parser.parse_args(arguments)

    try:
        if options.poses:
            write_poses(options.out)
        elif options.out.suffix == ".npy":
            options.out.parent.mkdir(parents=True, exist_ok=True)
            np.save(options.out, perform_in_room())
        else:
            write_demo(options.out)
    except (InputError, OSError) as error:
        parser.exit(1, f"error: {explain(error)}\n")


if __name__ == "__main__":
    main()
