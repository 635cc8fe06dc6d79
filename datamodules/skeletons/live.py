"""Skeletons as they come, a frame at a time."""

from collections import deque
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from datamodules.errors import InputError
from datamodules.formats.assembly import MAX_PEOPLE, Tracks
from datamodules.formats.skeleton import SkeletonReader
from datamodules.live import MIN_MOVEMENT_SECONDS, Movement, Observer, Person, Watcher
from datamodules.shapes import Profile
from datamodules.skeletons.cleaning import People, poses_of, require_3d, standard_people
from datamodules.skeletons.clips import bodies_in, radius_of
from datamodules.skeletons.joint_order import MEASURED_FRAMES, require_joint_order
from datamodules.skeletons.tracks import pose_between, require_mostly_seen

if TYPE_CHECKING:
    from datamodules.skeletons.preprocessor import SkeletonPreprocessor

MIN_MOVE = 0.06  # body radii, by which the fastest joints of a moving body move within a lag
MIN_REACH = 0.2  # body radii, by which they leave their first place in an action
NOISE_MARGIN = 1.5  # times the usual jitter of a joint, by which they must move too
JOINTS_PER_FASTEST = 8  # one in so many joints counts among the fastest, and at least two do
JITTER_SECONDS = 2  # over which the usual jitter is taken

# Telling people apart. Distances are in body radii.
MAX_STEP = 2.0  # from where a person was last seen, to a body at another index that is still them
INDEX_CHANGE = 0.5  # counts as so much distance, so that a tracker's own order is trusted first
REMEMBERED_SECONDS = 2


class CleanPose(np.ndarray):
    """A frame (bodies, joints, 3) from `poses_of`, which an observer need not clean again."""


class Sighting(NamedTuple):
    """A `body` (joints, 3), its index among the bodies of a frame, and that `frame`'s number."""

    body: np.ndarray
    index_in_frame: int
    frame: int


class SkeletonObserver(Observer):
    """Observes skeletons. A cleaned frame is (bodies, joints, 3), with NaN for what is unseen.

    A person's number is 1 more than the index at which they first come, unless that is taken. They
    keep it if a tracker moves them to another index, as it may when it has lost someone.
    """

    def __init__(self, preprocessor: "SkeletonPreprocessor", profile: Profile) -> None:
        self._preprocessor = preprocessor
        self._dataset = preprocessor.dataset
        self._trained_depths = profile.get("depth_ratio")
        self._has_seen_body = False
        self._profile = profile
        # The latest bodies of raw frames, until they have shown that their joints are in order.
        self._unchecked: deque[np.ndarray] | None = deque(maxlen=MEASURED_FRAMES)

        self._frames = 0
        self._latest: dict[int, Sighting] = {}  # of each person who is remembered

    def clean(self, frame: ArrayLike | None) -> np.ndarray:
        pose = frame.view(np.ndarray) if isinstance(frame, CleanPose) else self._pose_of(frame)
        if not self._has_seen_body and not np.isnan(pose).all():
            self._require_trained_dimensions(pose)
            self._has_seen_body = True
        if not isinstance(frame, CleanPose):
            self._require_joint_order(pose)
        return pose

    def people_in(self, cleaned: np.ndarray) -> dict[int, np.ndarray]:
        oldest = self._frames - self._dataset.frames_in(REMEMBERED_SECONDS)
        self._latest = {n: seen for n, seen in self._latest.items() if seen.frame >= oldest}
        sightings = [Sighting(cleaned[i], i, self._frames) for i in bodies_in(cleaned)]
        self._frames += 1

        people = {}
        for sighting, known in zip(sightings, self._recognise(sightings), strict=True):
            number = known or self._new_number(sighting.index_in_frame)
            self._latest[number] = sighting
            people[number] = sighting.body[None]
        return people

    def nobody(self) -> np.ndarray:
        return np.zeros((0, self._dataset.joints, 3), np.float32)

    def between(self, earlier: np.ndarray, later: np.ndarray, share: float | None) -> np.ndarray:
        return pose_between(earlier, later, share)

    def watcher(self, memory: int, start: int = 0) -> "SkeletonWatcher":
        return SkeletonWatcher(self._preprocessor, memory, start)

    def separate(self, poses: np.ndarray) -> dict[int | None, Person]:
        """Return each person of a whole recording, or nobody unless two are ever there at once.

        The `poses` (frames, bodies, joints, 3) are those of `poses_of`.
        """
        frames = [self.people_in(pose) for pose in poses]
        if all(len(people) < 2 for people in frames):
            return {}

        absent = np.full_like(poses[0, :1], np.nan)
        return {
            number: self._person(np.array([each.get(number, absent) for each in frames]))
            for number in sorted(set[int]().union(*frames))
        }

    def _person(self, poses: np.ndarray) -> Person:
        """Return one of several people, given their `poses` (frames, 1, joints, 3)."""
        xyz, layout = poses.swapaxes(0, 1), self._dataset.layout
        try:
            require_mostly_seen(xyz, True, self._dataset.frame_rate)
            people, placement = standard_people(Tracks(xyz, layout), layout, centred=True)
        except InputError as error:
            return Person(None, str(error))
        return Person(People(people, placement.metre))

    def _recognise(self, sightings: list[Sighting]) -> list[int | None]:
        """Return the number of the remembered person whom each sighting shows, or else None."""
        numbers = list(self._latest)
        # The further columns stand for newcomers, and cost more than any match that is allowed.
        costs = np.full((len(sightings), len(numbers) + len(sightings)), MAX_STEP + 1)
        for row, sighting in enumerate(sightings):
            costs[row, : len(numbers)] = [_mismatch(sighting, self._latest[n]) for n in numbers]

        _, columns = linear_sum_assignment(costs)
        return [numbers[column] if column < len(numbers) else None for column in columns]

    def _new_number(self, index: int) -> int:
        """Return the number for a body at an `index` who is none of the remembered people."""
        number = index + 1
        while number in self._latest:
            number += 1
        return number

    def _pose_of(self, frame: ArrayLike | None) -> np.ndarray:
        """Return a raw frame ([bodies,] joints, 3), or None for nobody, as a clean pose."""
        try:
            bodies = np.asarray([] if frame is None else frame)
        except ValueError as error:
            raise InputError("its bodies differ in shape. Give NaN for the unseen") from error
        if not bodies.size:
            return self.nobody()

        shape = bodies.shape
        if bodies.ndim == 2:
            bodies = bodies[None]
        if bodies.ndim != 3 or len(bodies) > MAX_PEOPLE or bodies.shape[2] > 4:
            raise InputError(f"a frame is {shape}, not (joints, 3) or (people, joints, 3)")

        # The bodies are read as if they were the frames of one track.
        tracks = SkeletonReader(columns=self._dataset.columns).from_array(bodies)
        if not self._has_seen_body:
            require_3d(tracks, self._dataset)
        return poses_of(tracks, self._dataset)[:, 0]

    def _require_joint_order(self, pose: np.ndarray) -> None:
        """Refuse a clean `pose` if the bones of the stream's first bodies show another order."""
        if self._unchecked is None:
            return
        self._unchecked.extend(pose[bodies_in(pose)])
        if len(self._unchecked) == MEASURED_FRAMES:
            require_joint_order(np.stack(self._unchecked), self._dataset.layout, self._profile)
            self._unchecked = None

    def _require_trained_dimensions(self, pose: np.ndarray) -> None:
        """Refuse 2D joints if the model has learned 3D ones, and the other way round."""
        is_3d = bool(np.nan_to_num(pose[..., 2]).any())
        if self._trained_depths and is_3d != (self._trained_depths[1] > 0):
            given, learned = ("3D", "2D") if is_3d else ("2D", "3D")
            raise InputError(f"its joints are {given}, and the model has learned {learned} ones")


def _mismatch(now: Sighting, before: Sighting) -> float:
    """Return the cost of taking two sightings for one person, which is inf if they cannot be."""
    joints, earlier = (body[~np.isnan(body[:, 0])] for body in (now.body, before.body))
    step = float(np.linalg.norm(joints.mean(0) - earlier.mean(0))) / (radius_of(joints) or 1)
    if now.index_in_frame == before.index_in_frame:
        return min(step, MAX_STEP)
    return step + INDEX_CHANGE if step < MAX_STEP else np.inf


class SkeletonWatcher(Watcher):
    """Watches skeletons. Each body must keep its index from frame to frame."""

    def __init__(self, preprocessor: "SkeletonPreprocessor", memory: int, start: int = 0) -> None:
        super().__init__(preprocessor.dataset, memory, start)
        self._preprocessor = preprocessor
        self._dataset = preprocessor.dataset
        self._jitters = deque[float](maxlen=preprocessor.frames_in(JITTER_SECONDS))
        self._noise = 0.0  # the distance that a joint must exceed, in the stream's unit

    def recording(self, numbers: ArrayLike) -> People:
        layout = self._dataset.layout
        tracks = Tracks(self._poses(numbers).swapaxes(0, 1), layout)
        people, placement = standard_people(
            tracks, layout, centred=True, phantoms=self._dataset.phantoms
        )
        return People(people, placement.metre)

    def window(self, frame: int) -> tuple[Tensor, np.ndarray]:
        poses = self._poses(frame + self._preprocessor.offsets)
        return self._preprocessor.cut_windows(poses, np.arange(len(poses))[None])

    def change(self, earlier: int, later: int) -> float:
        return self._compare(*self._poses([earlier, later]))[0]

    def _movement(self) -> Movement | None:
        before, now = self._poses([self.length - 1 - self.lag, self.length - 1])
        if np.isnan(now).all():
            return None

        self._noise = NOISE_MARGIN * self._update_jitter()
        change, travel = self._compare(before, now)
        return Movement(change > 1, travel)

    def _compare(self, before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
        """Return the greatest `change` and travel between two poses (bodies, joints, 3)."""
        changes, travels = [], []
        for earlier, body in zip(before, after, strict=True):
            seen = ~np.isnan(body - earlier).any(1)
            radius = radius_of(body[seen]) if seen.sum() > 1 else 0
            if not radius:
                continue

            steps = (body - earlier)[seen] / radius
            changes.append(_longest(steps) / max(MIN_MOVE, self._noise / radius))
            # Along x and z. The sphere around a body has twice the radius of its joints.
            travels.append(np.linalg.norm(np.median(steps, 0)[::2]) / 2)
        return float(max(changes, default=0)), float(max(travels, default=np.inf))

    def _update_jitter(self) -> float:
        """Return the usual second difference of a joint's place, which is mostly tracking noise."""
        first, second, third = self._poses(range(self.length - 3, self.length))
        bends = np.linalg.norm(first - 2 * second + third, axis=2)
        bends = bends[~np.isnan(bends)]
        if self.length > 2 and len(bends):
            self._jitters.append(float(np.median(bends)))
        return median(self._jitters or [0])

    def _poses(self, numbers: ArrayLike) -> np.ndarray:
        """Return some frames as (frames, bodies, joints, 3), with NaN for the absent bodies."""
        frames = self._kept(numbers)
        bodies = max(1, *map(len, frames))
        poses = np.full((len(frames), bodies, *frames[0].shape[1:]), np.nan, "<f4")
        for pose, frame in zip(poses, frames, strict=True):
            pose[: len(frame)] = frame
        return poses


def moves(people: np.ndarray, frame_rate: float) -> bool:
    """Return whether some joints leave their first place by more than a sway, at any pace.

    Args:
        people: (people, frames, joints, 3), with every joint seen.
    """
    # A running median takes out the tracker's jitter, and a joint that jumps for a moment.
    frames = min(round(MIN_MOVEMENT_SECONDS * frame_rate), people.shape[1] // 4) | 1
    return any(
        _longest(body - body[0]).max() > MIN_REACH * radius_of(body)
        for body in median_filter(people, frames, axes=1, mode="mirror")
    )


def _longest(steps: np.ndarray) -> np.ndarray:
    """Return the mean length (...) of the longest few of the joints' `steps` (..., joints, 3)."""
    count = max(steps.shape[-2] // JOINTS_PER_FASTEST, 2)
    return np.sort(np.linalg.norm(steps, axis=-1))[..., -count:].mean(-1)
