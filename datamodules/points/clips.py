"""From a point cloud video to clips: which frames, which points, in which unit, and how changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from datamodules.compiling import jit
from datamodules.points.video import Video, rest_of
from datamodules.settings import Normalisation, PointAugmentation
from datamodules.spacing import even_indices

# Windows that are scored at a time, where they share their frames and where they cannot.
SHARED_WINDOWS, SEPARATE_WINDOWS = 64, 8
SPANS_IN_ACTION = 1.3  # a slow action is given windows of which it holds so many
MIN_SLOWDOWN = 1.5  # a network's own windows serve for an action that is less slow
PIVOT_POINTS = 32  # of each frame, whose mean stands for the body's centre


class Scale(NamedTuple):
    """The `centre` (3, 1) that normalisation subtracts, and the `radius` that it divides by."""

    centre: np.ndarray
    radius: float


class Windows(NamedTuple):
    """A recording's `windows` (windows, time), as indices into `frames` (n, points, 3)."""

    frames: Tensor
    windows: Tensor


@dataclass(frozen=True)
class Clips:
    """Cuts clips out of videos.

    Attributes:
        frames: Frames in a clip.
        points: Points in each frame of a clip.
        stride: The number of recorded frames from one frame of a clip to the next.
        normalisation: What a clip is centred and scaled by.
        fixed_scale: The divisor of `fixed` normalisation, in the video's unit.
        max_slowdown: By what factor the windows of a long recording may be spread out.
    """

    frames: int
    points: int
    stride: float
    normalisation: Normalisation
    fixed_scale: float
    max_slowdown: float = 1.0

    @property
    def span(self) -> int:
        """The number of recorded frames from a window's first frame to its last."""
        return round((self.frames - 1) * self.stride)

    def fits(self, length: int) -> bool:
        """Return whether a recording of so many frames holds a whole window."""
        return self.span < length

    def windows(self, length: int) -> np.ndarray:
        """Return every window (windows, time) of a recording. A short one is stretched into one."""
        if not self.fits(length):
            return even_indices(length, self.frames)[None]
        steps = np.rint(np.arange(self.frames) * self.stride).astype(int)
        return np.arange(length - self.span)[:, None] + steps

    def voting_windows(self, length: int) -> np.ndarray:
        """Return the windows (windows, time) that vote on a recording's label.

        A long recording may show a slow action, or a repeated one, or much waiting. So it gets as
        many windows that are spread over most of it as windows at the usual stride.
        """
        usual = self.windows(length)
        slowdown = min(length / (SPANS_IN_ACTION * (self.span or length)), self.max_slowdown)
        if slowdown < MIN_SLOWDOWN:
            return usual

        slow = replace(self, stride=self.stride * slowdown).windows(length)
        return np.concatenate([usual[even_indices(len(usual), len(slow))], slow])

    def window_groups(self, length: int) -> Iterator[np.ndarray]:
        """Yield the `voting_windows`, in groups that are small enough to score at once."""
        windows = self.voting_windows(length)
        size = SEPARATE_WINDOWS if self.normalisation == "clip" else SHARED_WINDOWS
        for first in range(0, len(windows), size):
            yield windows[first : first + size]

    def random_clip(
        self, video: Video, speed: float, rng: np.random.Generator, part: int = 0, parts: int = 1
    ) -> Tensor:
        """Return a random window with fresh points, (time, points, 3).

        Args:
            video: The recording.
            speed: The playback speed.
            rng: Chooses the window and the points.
            part: In which of so many equal `parts` of the possible starts the window begins.
        """
        last = len(video.counts) - 1
        span = min(self.span * speed, last)
        # Starting up to half a frame outside makes the end windows as likely as the others.
        bounds = np.linspace(-0.5, last - span + 0.5, parts + 1)
        start = rng.uniform(bounds[part], bounds[part + 1])
        window = np.linspace(start, start + span, self.frames).round().clip(0, last).astype(int)
        return self.fresh_clip(video, window, rng)

    def fresh_clip(self, video: Video, window: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Return the frames `window` (time,) with random points, as (time, points, 3)."""
        clouds = self.sample(video, window, rng.integers(2**63, size=self.frames))
        return self._normalised_in(video, window, clouds)

    def scoring_frames(self, video: Video, windows: np.ndarray) -> Windows:
        """Return the clouds that `windows` (windows, time) need, each once if they can share it.

        A frame's sample is seeded by its own point count, so it depends on nothing else.
        """
        frames = np.unique(windows)
        rows = np.searchsorted(frames, windows)
        clouds = self.sample(video, frames, seeds=video.counts[frames])
        if self.normalisation != "clip":
            return Windows(self._normalised_in(video, frames, clouds), torch.from_numpy(rows))

        clips = torch.cat([self._normalised_in(video, frames[row], clouds[row]) for row in rows])
        return Windows(clips, torch.arange(len(clips)).view(windows.shape))

    def sample(self, video: Video, frames: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Return the points that each seed chooses in its frame, as (frames, 3, points)."""
        clouds = np.zeros((len(frames), 3, self.points), np.float32)
        for cloud, frame, seed in zip(clouds, frames.tolist(), seeds.tolist(), strict=True):
            if count := int(video.counts[frame]):
                cloud[:] = video.points(frame, choose(count, self.points, seed))
        return clouds

    def normalised(self, clouds: np.ndarray, occupied: np.ndarray, rest: Scale | None) -> Tensor:
        """Return sampled clouds centred and scaled, as (frames, points, 3).

        Args:
            clouds: (frames, 3, points), in the video's unit.
            occupied: (frames,), whether each has points. The others are put at the origin.
            rest: The scale of the recording's body at rest.
        """
        scale = Scale(np.zeros((3, 1), np.float32), 0.0)
        if self.normalisation == "recording" and rest:
            scale = rest
        elif self.normalisation == "clip" and occupied.any():
            scale = _scale_of(np.concatenate(clouds[occupied], 1))

        clouds = (clouds - scale.centre) / (scale.radius or self.fixed_scale)
        clouds[~occupied] = 0
        # Stacking the three axes is faster than copying a transposed array.
        return torch.from_numpy(np.stack(list(clouds.swapaxes(0, 1)), -1))

    def _normalised_in(self, video: Video, frames: np.ndarray, clouds: np.ndarray) -> Tensor:
        scale = None
        if self.normalisation == "recording":
            rest = rest_of(video)
            scale = Scale(rest.centre, rest.radius)
        return self.normalised(clouds, video.counts[frames] > 0, scale)


def random_speed(limits: PointAugmentation, rng: np.random.Generator) -> float:
    """Return a playback speed within the `limits`."""
    return float(np.exp(rng.uniform(-limits.speed, limits.speed)))


def augment(clip: Tensor, limits: PointAugmentation, rng: np.random.Generator) -> Tensor:
    """Return a `clip` (time, points, 3) with all its points moved by one random affine map."""
    angle = rng.uniform(-limits.yaw, limits.yaw)
    cos, sin = np.cos(angle), np.sin(angle)
    shear = rng.uniform(-limits.shear, limits.shear, (3, 3))
    np.fill_diagonal(shear, 1)
    turn = shear @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    if limits.pitch:
        turn = turn @ Rotation.from_euler("x", rng.uniform(-limits.pitch, limits.pitch)).as_matrix()
    scale = 1 + rng.uniform(-limits.scale, limits.scale, 3)

    # Turn about the body, which `fixed` normalisation leaves far from the origin.
    pivot = clip[:, :PIVOT_POINTS].numpy().mean((0, 1))
    shift = (pivot - pivot @ turn) * scale + rng.uniform(-limits.shift, limits.shift, 3)

    moved = clip.numpy() @ (turn * scale).astype(np.float32)
    rows = moved.reshape(len(moved), -1)  # broadcasting over 3 would not vectorise
    rows += np.tile(shift.astype(np.float32), moved.shape[1])
    return torch.from_numpy(moved)


@jit
def choose(count: int, wanted: int, seed: int) -> np.ndarray:
    """Return `wanted` of `count` indices in random order, repeating none until all are used.

    The generator is written out (Knuth's 64-bit congruence), so that no NumPy release can change
    which points a checkpoint is scored on.
    """
    order, state = np.arange(count).astype(np.uint32), np.uint64(seed)
    for i in range(min(count, wanted)):  # the first steps of a Fisher-Yates shuffle
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = np.uint64(i) + ((state >> np.uint64(32)) * np.uint64(count - i) >> np.uint64(32))
        order[i], order[j] = order[j], order[i]
    return order[:wanted] if count >= wanted else order[np.arange(wanted) % count]


def _scale_of(points: np.ndarray) -> Scale:
    """Return the centroid of `points` (3, n), and the distance to the farthest of them."""
    centre = points.mean(1, keepdims=True, dtype=np.float64).astype(np.float32)
    return Scale(centre, float(np.sqrt(np.square(points - centre).sum(0).max())))
