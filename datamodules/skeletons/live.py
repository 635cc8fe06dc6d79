"""Skeletons as they come, a frame at a time."""

from collections import deque
from statistics import median
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from datamodules.errors import InputError
from datamodules.formats.skeleton import SkeletonReader, Tracks
from datamodules.live import Movement, Watcher
from datamodules.shapes import Profile
from datamodules.skeletons.cleaning import People, poses_of, require_3d, standard_people
from datamodules.skeletons.clips import radius_of
from datamodules.skeletons.tracks import MAX_PEOPLE

if TYPE_CHECKING:
    from datamodules.skeletons.preprocessor import SkeletonPreprocessor

MIN_MOVE = 0.06  # body radii, by which the fastest joints of a moving body move within a lag
NOISE_MARGIN = 1.5  # times the usual jitter of a joint, by which they must move too
JOINTS_PER_FASTEST = 8  # one in so many joints counts among the fastest, and at least two do
JITTER_SECONDS = 2  # over which the usual jitter is taken


class CleanPose(np.ndarray):
    """A frame (bodies, joints, 3) from `poses_of`, which a watcher need not clean again."""


class SkeletonWatcher(Watcher):
    """Watches skeletons. Each body must keep its index from frame to frame.

    It keeps a frame as (bodies, joints, 3), with NaN for what is unseen.
    """

    def __init__(self, preprocessor: "SkeletonPreprocessor", memory: int, profile: Profile) -> None:
        super().__init__(preprocessor.dataset, memory)
        self._preprocessor = preprocessor
        self._dataset = preprocessor.dataset
        self._trained_depths = profile.get("depth_ratio")
        self._jitters = deque[float](maxlen=preprocessor.frames_in(JITTER_SECONDS))
        self._has_seen_body = False

    def recording(self, start: int, end: int) -> People:
        layout = self._dataset.layout
        tracks = Tracks(self._poses(range(start, end)).swapaxes(0, 1), layout)
        people, placement = standard_people(
            tracks, layout, centred=True, phantoms=self._dataset.phantoms
        )
        return People(people, placement.metre)

    def window(self, frame: int) -> tuple[Tensor, np.ndarray]:
        poses = self._poses(frame + self._preprocessor.offsets)
        return self._preprocessor.cut_windows(poses, np.arange(len(poses))[None])

    def _clean(self, frame: ArrayLike | None) -> np.ndarray:
        pose = frame.view(np.ndarray) if isinstance(frame, CleanPose) else self._pose_of(frame)
        if not self._has_seen_body and not np.isnan(pose).all():
            self._require_trained_dimensions(pose)
            self._has_seen_body = True
        return pose

    def _pose_of(self, frame: ArrayLike | None) -> np.ndarray:
        """Return a raw frame ([bodies,] joints, 3), or None for nobody, as a clean pose."""
        try:
            bodies = np.asarray([] if frame is None else frame)
        except ValueError as error:
            raise InputError("its bodies differ in shape. Give NaN for the unseen") from error
        if not bodies.size:
            return np.zeros((0, self._dataset.joints, 3), np.float32)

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

    def _require_trained_dimensions(self, pose: np.ndarray) -> None:
        """Refuse 2D joints if the model has learned 3D ones, and the other way round."""
        is_3d = bool(np.nan_to_num(pose[..., 2]).any())
        if self._trained_depths and is_3d != (self._trained_depths[1] > 0):
            given, learned = ("3D", "2D") if is_3d else ("2D", "3D")
            raise InputError(f"its joints are {given}, and the model has learned {learned} ones")

    def _movement(self) -> Movement | None:
        before, now = self._poses([self.length - 1 - self.lag, self.length - 1])
        if np.isnan(now).all():
            return None

        noise = NOISE_MARGIN * self._update_jitter()
        moves, travels = [], []
        for earlier, body in zip(before, now, strict=True):
            seen = ~np.isnan(body - earlier).any(1)
            radius = radius_of(body[seen]) if seen.sum() > 1 else 0
            if not radius:
                continue

            steps = (body - earlier)[seen] / radius
            count = max(len(steps) // JOINTS_PER_FASTEST, 2)
            fastest = np.sort(np.linalg.norm(steps, axis=1))[-count:]
            moves.append(fastest.mean() > max(MIN_MOVE, noise / radius))
            # Along x and z. The sphere around a body has twice the radius of its joints.
            travels.append(np.linalg.norm(np.median(steps, 0)[::2]) / 2)
        return Movement(any(moves), float(max(travels, default=np.inf)))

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
