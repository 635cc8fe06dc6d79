"""Depth maps and point clouds as they come, a frame at a time."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from datamodules.compiling import jit
from datamodules.errors import InputError
from datamodules.live import LAG, MAX_SLOWDOWN, Movement, Observer, Person, Watcher
from datamodules.points.cleaning import Cleaner, presence, trimmed
from datamodules.points.clips import Scale
from datamodules.points.raw import as_frame, is_cloud
from datamodules.points.video import DepthVideo, JoinedVideo, PointVideo, Video, rest_of
from datamodules.scene.rest import MIN_BODY_POINTS, PAUSE_FRAMES, Sphere, SphereFollower
from datamodules.shapes import Profile, ShapeStatistics

if TYPE_CHECKING:
    from datamodules.points.preprocessor import PointPreprocessor

FRAMES_PER_PIECE = 256  # of a recording that is not cleaned all at once
MAX_COMPARED_POINTS = 3000  # of a frame, by which movement is judged
CELL_SIZE = 0.03  # in body radii
REACH_CELL_SIZE = 0.05  # the same, where an action is told from swaying
CELLS = 96  # along each axis
MOVED_SHARE = 0.012  # of a body's points, that are in a new place when it moves


class PointObserver(Observer):
    """Observes depth maps or clouds. A cleaned frame is a `Video` of one frame."""

    def __init__(self, preprocessor: "PointPreprocessor", profile: Profile) -> None:
        self.preprocessor = preprocessor
        self._profile = {trait: ends for trait, ends in profile.items() if trait != "frames"}
        self._cleaner = Cleaner(preprocessor.dataset)
        self._has_seen_points = False
        self._aspect_ratio: float | None = None  # of the depth maps so far

    def clean(self, frame: np.ndarray) -> DepthVideo | PointVideo:
        frame = as_frame(frame)
        height, width = frame.shape
        aspect_ratio = self._aspect_ratio if is_cloud(frame) else width / height
        if self._aspect_ratio not in (None, aspect_ratio):
            raise InputError(
                f"the frame is {width} x {height} pixels, and the earlier ones had another shape. "
                "Give each camera a stream of its own"
            )

        if not self._has_seen_points:  # the unit may depend on whether the frames are clouds
            self._cleaner = Cleaner(self.preprocessor.for_frame(frame).dataset)
        cleaned = self._cleaner.clean_frame(frame)
        self._has_seen_points = self._has_seen_points or bool(frame.any())
        self._aspect_ratio = aspect_ratio
        return cleaned

    def clean_all(self, frames: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray, Video]]:
        # In pieces, as for training, people are also found and numbered before they first move.
        while raw := [as_frame(frame) for frame in islice(frames, FRAMES_PER_PIECE)]:
            yield from zip(raw, _frames_of(self._cleaner.clean_piece(raw)), strict=True)

    def people_in(self, cleaned: DepthVideo | PointVideo) -> dict[int, Video]:
        people = cleaned.people
        if len(people) == 1:
            return {people[0]: cleaned}
        return {person: cleaned.of_person(person) for person in people}

    def nobody(self) -> PointVideo:
        return PointVideo(np.zeros((0, 3), np.float32), np.zeros(1, int))

    def watcher(self, memory: int, start: int = 0) -> "PointWatcher":
        return PointWatcher(self, memory, start)

    def separate(self, video: DepthVideo | PointVideo) -> dict[int | None, Person]:
        """Return each person of a whole `video`, or nobody unless two are ever there at once."""
        alone = {number: video.of_person(number) for number in video.people}
        in_view = np.sum([each.counts > 0 for each in alone.values()], 0)
        if np.max(in_view) < 2:
            return {}
        return {number: self._person(each) for number, each in alone.items()}

    def _person(self, video: DepthVideo | PointVideo) -> Person:
        """Return one of several people, given a `video` of their points alone."""
        try:
            return Person(trimmed(video, self.preprocessor.dataset))
        except InputError as error:
            return Person(None, str(error))

    def fault_of(self, body: Video) -> str:
        """Return what is wrong with the latest frame's axes or a resting `body` in it, or ""."""
        try:
            self._cleaner.settle_axes()
            shape = ShapeStatistics.of(1, body.cloud(0).T, 1)
            shape.require_like(self._profile, self.preprocessor.lean)
        except InputError as error:
            return str(error)
        return ""


class PointWatcher(Watcher):
    """Watches the depth maps or clouds that an `observer` has cleaned."""

    def __init__(self, observer: PointObserver, memory: int, start: int = 0) -> None:
        preprocessor = observer.preprocessor
        super().__init__(preprocessor.dataset, memory, start)
        self.observer = observer
        self.preprocessor = preprocessor
        self.spheres = deque[Sphere](maxlen=memory)  # around the points of the kept frames
        self.min_body_points = min(MIN_BODY_POINTS, preprocessor.settings.points)
        self._thinned_clouds = deque[np.ndarray](maxlen=(MAX_SLOWDOWN + 1) * self.lag + 1)

    def recording(self, numbers: ArrayLike) -> Video:
        indices = self._indices(numbers)
        frames = [self.frames[index] for index in indices]
        spheres = [self.spheres[index] for index in indices]
        stay, rest = presence(JoinedVideo(frames).counts, spheres, self.preprocessor.dataset)
        return JoinedVideo(frames[stay], rest)

    def window(self, frame: int) -> tuple[Tensor, np.ndarray]:
        frames = self._kept(frame + self.preprocessor.offsets)
        return self.preprocessor.cut_windows(JoinedVideo(frames), np.arange(len(frames))[None])

    def live_window(self) -> "LiveWindow":
        return LiveWindow(self)

    def change(self, earlier: int, later: int) -> float:
        before, after = self._thinned_cloud(earlier), self._thinned_cloud(later)
        sphere = self.spheres[self._indices(later)]
        if not (before.size and sphere.radius):
            return 0

        cell = CELL_SIZE * sphere.radius
        corner = sphere.centre[:, 0].astype(float) - cell * CELLS / 2
        shares = _new_share(before, after, corner, cell), _new_share(after, before, corner, cell)
        return max(shares) / MOVED_SHARE

    def _movement(self) -> Movement | None:
        cloud = self.frames[-1].cloud(0)
        sphere = Sphere.of(cloud)
        self._thinned_clouds.append(_thinned(cloud))
        self.spheres.append(sphere)
        if sphere.points < self.min_body_points or not sphere.radius:
            return None

        now = self.length - 1
        earlier = self.spheres[self._indices(now - self.lag)]
        if not earlier.points:
            return Movement(moved=False, travel=np.inf)

        x, _, z = (sphere.centre - earlier.centre)[:, 0] / sphere.radius
        growth = abs(np.log(sphere.points / earlier.points))  # as at the edge of the picture
        moved = self.change(now - self.lag, now) > 1
        return Movement(moved, max(float(np.hypot(x, z)), growth / 2))

    def _thinned_cloud(self, frame: int) -> np.ndarray:
        """Return the points (3, n) by which a frame is compared. The latest frames' are kept."""
        if self.length - frame <= len(self._thinned_clouds):
            return self._thinned_clouds[frame - self.length]
        return _thinned(self.frames[self._indices(frame)].cloud(0))


class LiveWindow:
    """The latest window of a watcher's frames, with the clouds that scoring would give it.

    It empties when nobody has been seen for some frames, and begins again with whoever comes next.
    The frames that it has taken are numbered from 0.

    Attributes:
        stale_before: The clouds of the frames before this one are gone or have just changed, so
            that nothing computed from them may be used again.
        shares_frames: Whether a frame's cloud is the same in every window that holds it.
    """

    def __init__(self, watcher: PointWatcher) -> None:
        self._watcher = watcher
        self._clips = watcher.preprocessor.clips
        self.stale_before = 0
        self.shares_frames = self._clips.normalisation != "clip"

        self._length = 0
        self._recent = deque[tuple[np.ndarray, bool]](maxlen=self._clips.span + 1)
        self._follower = SphereFollower()
        self._frames_absent = PAUSE_FRAMES
        self._is_body_checked = False
        self._fault = ""

    def update(self) -> str:
        """Take the frame that the watcher has just judged.

        Returns:
            Why the window can get no label, or "" if it can.
        """
        video = self._watcher.frames[-1]
        is_rescaled = self._append(video, self._watcher.spheres[-1])
        self.stale_before = self._length if is_rescaled else self._oldest
        if not self._recent:
            return "nobody is in view"

        if video.counts[0]:
            if is_rescaled:
                self._is_body_checked = False
            is_at_rest = not is_rescaled or len(self._recent) == 1
            if is_at_rest and not self._is_body_checked:
                self._fault = self._watcher.observer.fault_of(video)
                self._is_body_checked = not self._fault
        return self._fault

    def window(self) -> list[int]:
        """Return the numbers of the window's frames. Too few frames are stretched into a window."""
        return (self._oldest + self._clips.windows(len(self._recent))[0]).tolist()

    def clouds(self, frames: list[int]) -> Tensor:
        """Return the normalised clouds (frames, points, 3) of some of the window's frames."""
        clouds, occupied = zip(
            *(self._recent[frame - self._oldest] for frame in frames), strict=True
        )
        sphere = self._follower.sphere
        rest = Scale(sphere.centre, sphere.radius) if sphere else None
        return self._clips.normalised(np.stack(clouds), np.array(occupied), rest)

    @property
    def _oldest(self) -> int:
        return self._length - len(self._recent)

    def _append(self, video: Video, sphere: Sphere) -> bool:
        """Add a `video` of one frame. Return whether that rescales the earlier frames' clouds."""
        count = int(video.counts[0])
        is_present = count >= self._watcher.min_body_points
        self._frames_absent = 0 if is_present else self._frames_absent + 1
        if self._frames_absent >= PAUSE_FRAMES:
            self._recent.clear()
            self._follower = SphereFollower()
            return False

        self._length += 1
        cloud = self._clips.sample(video, np.array([0]), seeds=video.counts)[0]
        self._recent.append((cloud, count > 0))
        return self._follower.push(sphere)


def moves(video: Video, frame_rate: float) -> bool:
    """Return whether part of a body leaves its first place by more than a sway, at any pace.

    Frames are looked at a lag apart. Two of them must show it, so that one flicker does not count.
    """
    step = max(min(round(LAG * frame_rate), len(video.counts) // 8), 1)
    first, *later = np.flatnonzero(video.counts)[::step].tolist() or [0]
    rest = rest_of(video)
    if not (later and rest.radius):
        return False

    cell = REACH_CELL_SIZE * rest.radius
    corner = rest.centre[:, 0].astype(float) - cell * CELLS / 2
    start, frames_away = video.cloud(first), 0
    for frame in later:
        frames_away += _new_share(start, video.cloud(frame), corner, cell) > MOVED_SHARE
        if frames_away == min(2, len(later)):
            return True
    return False


def _frames_of(video: DepthVideo | PointVideo) -> Iterator[DepthVideo | PointVideo]:
    """Yield each frame of a `video` as a video of its own."""
    for frame in range(len(video.counts)):
        yield video.during(slice(frame, frame + 1), rest=None)


def _thinned(cloud: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(cloud[:, :: cloud.shape[1] // MAX_COMPARED_POINTS + 1])


@jit
def _new_share(before: np.ndarray, now: np.ndarray, corner: np.ndarray, size: float) -> float:
    """Return the share of the points `now` (3, n) with none from `before` in or beside their cell.

    The grid's cells have this `size`, and it begins at `corner` (3,).
    """
    near = np.zeros((CELLS, CELLS), np.uint64)  # a bit for every second cell along z
    for point in range(before.shape[1]):
        x, y, z = _cell_of(before, point, corner, size)
        for i in range(x - 1, x + 2):
            for j in range(y - 1, y + 2):
                near[i, j] |= np.uint64(0b111) << (z - np.uint64(1))

    new = 0
    for point in range(now.shape[1]):
        x, y, z = _cell_of(now, point, corner, size)
        if not (near[x, y] >> z) & np.uint64(1):
            new += 1
    return new / now.shape[1]


@partial(jit, inline="always")
def _cell_of(
    cloud: np.ndarray, point: int, corner: np.ndarray, size: float
) -> tuple[int, int, np.uint64]:
    """Return a point's cell along x and y, and its bit along z. Points outside go to the edge."""
    x = min(max(int((cloud[0, point] - corner[0]) / size), 2), CELLS - 3)
    y = min(max(int((cloud[1, point] - corner[1]) / size), 2), CELLS - 3)
    z = min(max(int((cloud[2, point] - corner[2]) / size), 2), CELLS - 3)
    return x, y, np.uint64(z // 2)
