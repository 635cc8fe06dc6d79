"""From a recording's people (people, frames, joints, 3) to clips of a fixed length."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation
from torch import Tensor

from datamodules.settings import Corruption, SkeletonAugmentation
from datamodules.skeletons.layouts import JOINTS, Layout, bones, is_kinect, mapping, right_arm
from datamodules.skeletons.tracks import fill_gaps

MEAN_BONE = 0.21  # metres: an adult's mean, over the 19 bones that every Kinect has
MEAN_RADIUS = 0.55  # metres from the centre of an adult's joints, for layouts that are no Kinect's
COMMON_BONES = np.array(bones("kinect_v1")).T  # (2, 19)
SCORED_SHARE = 0.95  # of a recording
CORRUPTING_NOISE = 0.1  # metres

USUAL_SECONDS = 1.5  # of a movement. For a longer one, the times below grow in proportion
SPEED_LAG = 0.2  # seconds over which a speed is taken
MAX_WAIT = 0.6  # seconds. A longer wait at either end is cut down to one of these:
KEPT_BEFORE, KEPT_AFTER = 0.15, 0.4  # seconds, as an action starts more abruptly than it settles
ACTIVE_SPEED = 0.15  # of the way from a recording's lowest speed to its highest
GLITCH_SHARE = 0.25  # of the greatest movement. A lesser one, alone in the waiting, is part of that
HELD_RATIO = 2  # a recording whose highest speed is under so many times its lowest is never idle


class Placement(NamedTuple):
    """Where a recording's first person starts, and the length of a metre in its own unit."""

    origin: np.ndarray
    metre: float

    @classmethod
    def of(cls, people: np.ndarray, layout: Layout) -> Self:
        """Measure the first of the `people`, who is taken to have an average adult's size.

        That way neither the unit nor a person's stature matters.
        """
        first = people[0]
        if not (isinstance(layout, str) and is_kinect(layout)):
            centres = first.mean(1, keepdims=True)
            radius = float(np.median(np.sqrt(np.square(first - centres).sum(2).mean(1))))
            return cls(centres[0, 0], radius / MEAN_RADIUS or 1.0)

        inner, outer = first[:, mapping(layout, "kinect_v1")][:, COMMON_BONES].swapaxes(0, 1)
        bone = float(np.median(np.linalg.norm(outer - inner, axis=2).mean(1)))
        return cls(first[0, JOINTS[layout].index("spine")], bone / MEAN_BONE or 1.0)

    def remove(self, people: np.ndarray) -> np.ndarray:
        """Return `people` (..., 3) at the origin and the standard size."""
        return (people - self.origin) / self.metre

    def restore(self, people: np.ndarray) -> np.ndarray:
        """Return standard `people` (..., 3) in the recording's own place and unit."""
        return people * self.metre + self.origin


def drawn_together(people: np.ndarray, spacing: float) -> np.ndarray:
    """Return the `people` with only this share of their starting distance from the first."""
    starts = people[:, :1].mean(2, keepdims=True)
    return people - np.float32(1 - spacing) * (starts - starts[0])


def without_idle_ends(people: np.ndarray, frame_rate: float, max_slowdown: float = 1) -> np.ndarray:
    """Return the `people` without any long wait before they move and after they stop.

    A slow action is trimmed as the same frames would be at a usual pace.
    """
    trimmed = _without_waits(people, frame_rate)
    slowdown = min(trimmed.shape[1] / (USUAL_SECONDS * frame_rate), max_slowdown)
    return _without_waits(people, slowdown * frame_rate) if slowdown > 1 else trimmed


def _without_waits(people: np.ndarray, frame_rate: float) -> np.ndarray:
    """Trim the `people` of a recording at a usual pace.

    Speeds are judged against the recording's own, so a held pose is kept whole.
    """
    frames = people.shape[1]
    lag, max_wait = max(1, round(SPEED_LAG * frame_rate)), round(MAX_WAIT * frame_rate)
    if frames <= max_wait + lag:
        return people

    speeds = np.linalg.norm(people[:, lag:] - people[:, :-lag], axis=(2, 3)).max(0)
    speeds = median_filter(speeds, lag | 1, mode="mirror")  # a joint that jumps is no movement
    lowest, highest = speeds.min(), speeds.max()
    if highest <= HELD_RATIO * lowest:
        return people

    active = np.flatnonzero(speeds > lowest + ACTIVE_SPEED * (highest - lowest))
    bursts = np.split(active, np.flatnonzero(np.diff(active) > max_wait) + 1)
    amounts = np.array([(speeds[burst] - lowest).sum() for burst in bursts])
    real = np.flatnonzero(amounts > GLITCH_SHARE * amounts.max())

    start = bursts[real[0]][0] + lag // 2
    end = bursts[real[-1]][-1] + lag // 2 + 1
    start = start - round(KEPT_BEFORE * frame_rate) if start > max_wait else 0
    end = end + round(KEPT_AFTER * frame_rate) if frames - end > max_wait else frames
    return people[:, start:end]


def random_crop(
    people: np.ndarray,
    frames: int,
    frame_rate: float,
    limits: SkeletonAugmentation,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a random stretch of a recording, resampled to (people, `frames`, joints, 3)."""
    whole = people.shape[1] - 1
    span = max(whole * rng.uniform(limits.least_share, 1), limits.least_seconds * frame_rate)
    span = min(span, whole)
    return resample(people, rng.uniform(0, whole - span), span, frames)


def augment(clip: np.ndarray, limits: SkeletonAugmentation, rng: np.random.Generator) -> np.ndarray:
    """Return a `clip` (..., 3) turned and scaled at random, as one rigid scene."""
    angles = rng.uniform(-limits.rotation, limits.rotation, 3)
    turn = Rotation.from_euler("xyz", angles).as_matrix()
    if limits.yaw:
        turn = turn @ Rotation.from_euler("y", rng.uniform(-limits.yaw, limits.yaw)).as_matrix()
    if limits.pitch:
        turn = Rotation.from_euler("x", rng.uniform(-limits.pitch, limits.pitch)).as_matrix() @ turn
    if not clip[..., 2].any():  # 2D keypoints stay in their picture
        turn = turn * [[1], [1], [0]]

    scale = 1 + rng.uniform(-limits.scale, limits.scale, 3)
    return clip @ (turn.T * scale).astype(np.float32)


def central_clip(people: np.ndarray, frames: int) -> np.ndarray:
    """Return the clip (people, `frames`, joints, 3) that a recording is scored on."""
    whole = people.shape[1] - 1
    return resample(people, whole * (1 - SCORED_SHARE) / 2, whole * SCORED_SHARE, frames)


def resample(people: np.ndarray, start: float, span: float, frames: int) -> np.ndarray:
    """Return `frames` evenly spaced poses from frame `start` to `start + span`, interpolated."""
    last = people.shape[1] - 1
    times = np.linspace(start, start + span, frames).clip(0, last)
    before = times.astype(int)
    weight = (times - before).astype(np.float32)[:, None, None]
    return (1 - weight) * people[:, before] + weight * people[:, (before + 1).clip(max=last)]


def corrupt(clip: np.ndarray, corruption: Corruption, layout: Layout, seed: int) -> np.ndarray:
    """Return a `clip` (people, frames, joints, 3) with noisy joints, or its right arm at zero."""
    clip = clip.copy()
    if corruption == "noise":
        clip += np.random.default_rng(seed).normal(0, CORRUPTING_NOISE, clip.shape)
    elif corruption == "arm":
        clip[:, :, right_arm(layout)] = 0
    return clip


def pack_people(examples: Sequence[np.ndarray]) -> dict[str, Tensor]:
    """Return a batch's `clips` and `people`, from examples (people, frames, joints, 3).

    The examples are not padded to one number of people, so absent people take no room.
    """
    counts = torch.tensor([len(example) for example in examples])
    ends = counts.cumsum(0)
    people = torch.stack([ends - counts, ends - 1], 1)
    return {"clips": torch.from_numpy(np.concatenate(examples)), "people": people}


def liveliest(poses: np.ndarray, frame: int, with_partner: bool = False) -> np.ndarray:
    """Return a detector's clip (time, joints, 3): whoever is in one `frame` and moves most.

    The clip is centred on that frame and has the standard size. With nobody there it is zero.

    Args:
        poses: (time, bodies, joints, 3), with NaN for what is unseen.
        frame: The frame that the clip is labelled by.
        with_partner: Follow the joints with those of the nearest other person, or with themselves
            again if there is nobody else. The clip then has twice the joints.
    """
    bodies = [fill_gaps(poses[:, body].copy()) for body in bodies_in(poses[frame])]
    bodies = bodies or [np.zeros((len(poses), *poses.shape[2:]), np.float32)]

    body = bodies[0] if len(bodies) == 1 else max(bodies, key=lambda each: each.var(0).sum())
    centre, clip = body[frame].mean(0), body
    if with_partner:
        others = [each for each in bodies if each is not body] or [body]
        partner = min(others, key=lambda each: np.linalg.norm(each[frame].mean(0) - centre))
        clip = np.concatenate([body, partner], 1)
    return (clip - centre) * np.float32(MEAN_RADIUS / (radius_of(body) or 1))


def bodies_in(pose: np.ndarray) -> list[int]:
    """Return the indices of the bodies that are seen in a `pose` (bodies, joints, 3).

    A body that only repeats an earlier one is left out.
    """
    firsts: dict[bytes, int] = {}
    for index in np.flatnonzero(~np.isnan(pose[..., 0]).all(1)).tolist():
        firsts.setdefault(pose[index].tobytes(), index)
    return list(firsts.values())


def radius_of(body: np.ndarray) -> float:
    """Return the root mean square distance of the joints (..., joints, 3) from their centre."""
    return float(np.sqrt(body.var(-2).sum(-1).mean()))
