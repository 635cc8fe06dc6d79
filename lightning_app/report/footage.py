"""A recording as frames to draw, with marks on the points or joints that drove a label."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from datamodules.description import Description, Modality
from datamodules.errors import InputError
from datamodules.formats.assembly import Tracks
from datamodules.formats.frames import Frames, at_rate
from datamodules.formats.source import MAX_LONG_FRAMES, Source, require_frame_count
from datamodules.points.cleaning import scene_of, trimmed
from datamodules.points.clips import choose
from datamodules.points.live import FRAMES_PER_PIECE
from datamodules.points.preprocessor import PointPreprocessor
from datamodules.points.raw import as_frame, points_of
from datamodules.points.video import DepthVideo, PointVideo, Video
from datamodules.preprocessor import Preprocessor
from datamodules.scene.axes import turned
from datamodules.sensor import Camera
from datamodules.skeletons.cleaning import (
    People,
    described_people,
    poses_of,
    resampled,
    standard_people,
    with_axes_of,
    with_layout_of,
)
from datamodules.skeletons.layouts import mapping
from datamodules.skeletons.preprocessor import SkeletonPreprocessor
from datamodules.skeletons.tracks import seen_joints
from lightning_app.network.classifier import Network
from lightning_app.report.drawing import ROOM, Snapshot
from lightning_app.report.figures import evenly_spaced
from lightning_app.report.influence import (
    joint_influence,
    point_influence,
    strongest_joints,
    strongest_points,
)

# Of a longer recording, one excerpt is read.
MAX_SECONDS = 30
MAX_FRAMES = 2000
MAX_BYTES = 2**28  # of raw depth maps or clouds

DETECTOR_WINDOWS = 5  # of an action, by which its joints are marked


class Footage(ABC):
    """Consecutive frames of one recording, as its preprocessor sees them and at its rate.

    Attributes:
        excerpt: Which frames these are, of the `total` that the recording has.
        raw: Just these frames, in a form that a `Model` takes. None if the next one is damaged.
        is_one_action: Whether they are a whole recording, which is labelled as a whole.
        reason: Why the frames would be refused, or None.
    """

    def __init__(self, preprocessor: Preprocessor, frames: int) -> None:
        self.preprocessor = preprocessor
        self.excerpt, self.total = range(frames), frames
        self.raw: Any = None
        self.is_one_action = True
        self.reason: str | None = None
        self._marks: dict[int, list[np.ndarray]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self.excerpt)

    @property
    def times(self) -> np.ndarray:
        """(frames + 1,), the second in the recording of each frame, and then of their end."""
        frames = np.arange(self.excerpt.start, self.excerpt.stop + 1)
        return frames / self.preprocessor.dataset.frame_rate

    @classmethod
    @abstractmethod
    def read(cls, preprocessor: Any, source: Source, start: float, longest_action: float) -> Self:
        """Return a raw recording, or an excerpt of a long one, from the second `start` on.

        Args:
            longest_action: A recording of more frames than this is seen as `detect` sees it.

        Raises:
            InputError: If there is nothing to show. Any other fault becomes the `reason`.
        """

    @classmethod
    @abstractmethod
    def of_content(cls, preprocessor: Any, content: Any) -> Self:
        """Return a cleaned recording, as the cache holds it."""

    @abstractmethod
    def bodies(self, frame: int) -> dict[int, np.ndarray]:
        """Return the points or joints (n, 3) of everyone in a frame and of any room, by number."""

    @abstractmethod
    def mark(self, network: Network, label: int, frames: range, person: int | None) -> None:
        """Mark what speaks most for a class in some frames of one person, or of everyone."""

    def snapshot(self, frame: int) -> Snapshot:
        """Return one frame with its marks, ready to be drawn."""
        drawable = self.preprocessor.drawable
        bodies = {person: drawable(xyz) for person, xyz in self.bodies(frame).items()}
        return Snapshot(bodies, drawable(np.concatenate([np.zeros((0, 3)), *self._marks[frame]])))

    def _as_part(self, first: int, total: int, raw: Any, reason: str | None) -> Self:
        """Return this footage as the part from the frame `first` on of a raw recording."""
        self.excerpt, self.total = range(first, first + len(self)), total
        self.raw, self.reason = raw, reason
        return self


class PointFootage(Footage):
    """Depth maps or clouds. The points of a `video` that has no persons are all of person 1."""

    preprocessor: PointPreprocessor

    def __init__(self, preprocessor: PointPreprocessor, video: Video) -> None:
        super().__init__(preprocessor, len(video.counts))
        self._video = video

    @classmethod
    def read(
        cls, preprocessor: PointPreprocessor, source: Source, start: float, longest_action: float
    ) -> Self:
        sensor = preprocessor.dataset
        with preprocessor.open(source) as timed:
            frames = at_rate(timed, sensor.frame_rate)
            max_frames = MAX_BYTES // (as_frame(frames[0]).nbytes or 1)
            excerpt = _excerpt(len(frames), sensor, start, max_frames)
            raw, damage = _readable(frames[excerpt])

        is_one_action = len(raw) == len(frames) <= longest_action
        scene, reason = None, damage
        try:
            scene = scene_of(raw, sensor, None if is_one_action else FRAMES_PER_PIECE)
            trimmed(_points_of(scene, range(len(raw)), None), sensor)
        except InputError as error:
            reason = reason or str(error)

        if scene is None:
            clouds = [turned(points_of(frame, Camera()), sensor.orientation) for frame in raw]
            xyz = np.concatenate(clouds, dtype=np.float32)
            counts = np.array([len(cloud) for cloud in clouds])
            scene = PointVideo(xyz, counts, persons=np.full(len(xyz), ROOM, np.uint16))
        footage = cls(preprocessor, scene)
        footage.is_one_action = is_one_action
        return footage._as_part(excerpt.start, len(frames), None if damage else raw, reason)

    @classmethod
    def of_content(cls, preprocessor: PointPreprocessor, content: Video) -> Self:
        return cls(preprocessor, content)

    def bodies(self, frame: int) -> dict[int, np.ndarray]:
        xyz, persons = self._video.cloud(frame).T, _persons_in(self._video, frame)
        present = np.flatnonzero(np.bincount(persons)).tolist()
        return {person: xyz.compress(persons == person, 0) for person in present}

    def mark(self, network: Network, label: int, frames: range, person: int | None) -> None:
        clips, video = self.preprocessor.clips, _points_of(self._video, frames, person)
        if not video.counts.any():
            return

        places = {}
        for window in self._covering_windows(len(frames)):
            clouds, rows = clips.scoring_frames(video, window[None])
            influence = point_influence(network, label, clouds[rows])
            for index, is_marked in zip(window, strongest_points(influence), strict=True):
                if count := int(video.counts[index]):
                    sample = choose(count, clips.points, count)  # as in `scoring_frames`
                    places[index] = video.points(index, sample[is_marked]).T

        if not places:
            return

        # A frame that the model skips takes its neighbour's marks, moved onto its own points.
        seen = np.array(list(places))
        for index in np.flatnonzero(video.counts).tolist():
            cloud, marks = video.cloud(index).T, places[seen[abs(seen - index).argmin()]]
            _, nearest = KDTree(cloud, balanced_tree=False).query(marks)
            self._marks[frames[index]].append(cloud[nearest])

    def _covering_windows(self, length: int) -> np.ndarray:
        """Return a few of the model's windows (n, time) that reach over so many frames."""
        if self.preprocessor.settings.untrimmed:
            offsets = self.preprocessor.offsets
            windows = (np.arange(length)[:, None] + offsets).clip(0, length - 1)
        else:
            windows = self.preprocessor.clips.windows(length)
        span = np.ptp(windows[len(windows) // 2]) + 1
        return windows[evenly_spaced(len(windows), length // span + 2)]


class SkeletonFootage(Footage):
    """Skeletons, whose `poses` are (frames, bodies, joints, 3) with NaN for what is unseen."""

    preprocessor: SkeletonPreprocessor

    def __init__(self, preprocessor: SkeletonPreprocessor, poses: np.ndarray) -> None:
        super().__init__(preprocessor, len(poses))
        self._poses = poses

    @classmethod
    def read(
        cls, preprocessor: SkeletonPreprocessor, source: Source, start: float, longest_action: float
    ) -> Self:
        timed, dataset = preprocessor.read_tracks(source), preprocessor.dataset
        require_frame_count(timed.xyz.shape[1], MAX_LONG_FRAMES)
        whole = resampled(timed, dataset.frame_rate)
        total = whole.xyz.shape[1]
        excerpt = _excerpt(total, dataset, start)
        tracks = whole.span(excerpt.start, excerpt.stop)
        if not preprocessor.knows_layout:
            dataset = with_layout_of(dataset, [tracks])

        poses, reason = np.zeros(0), None
        try:
            poses = _by_person(poses_of(tracks, dataset), preprocessor.with_dataset(dataset))
            described_people(tracks, dataset)
        except InputError as error:
            reason = str(error)

        if np.isnan(poses).all():  # nothing is left of it, so show the joints that the file has
            dataset = with_layout_of(replace(dataset, bones=None), [tracks])
            xyz = tracks.xyz[:, :, mapping(tracks.layout, dataset.layout)]
            upright = with_axes_of(dataset, tracks).upright(xyz)
            poses = np.where(seen_joints(xyz)[..., None], upright, np.nan).swapaxes(0, 1)
        footage = cls(preprocessor.with_dataset(dataset), poses)
        footage.is_one_action = len(poses) == total <= longest_action
        return footage._as_part(excerpt.start, total, tracks, reason)

    @classmethod
    def of_content(cls, preprocessor: SkeletonPreprocessor, content: People) -> Self:
        return cls(preprocessor, content.xyz.swapaxes(0, 1))

    def bodies(self, frame: int) -> dict[int, np.ndarray]:
        poses = enumerate(self._poses[frame], 1)
        return {person: pose for person, pose in poses if not np.isnan(pose).all()}

    def mark(self, network: Network, label: int, frames: range, person: int | None) -> None:
        poses = self._poses if person is None else self._poses[:, [person - 1]]
        if np.isnan(poses[frames]).all():
            return

        if self.preprocessor.settings.untrimmed:
            joints = self._joints_of_windows(network, label, poses, frames)
        else:
            joints = self._joints_of_clip(network, label, poses[frames])
        for frame in frames:
            self._marks[frame].append(poses[frame][joints])

    def _joints_of_clip(self, network: Network, label: int, poses: np.ndarray) -> np.ndarray:
        """Return which joints (bodies, joints) of some `poses` drive a classifier's label."""
        dataset, xyz = self.preprocessor.dataset, poses.swapaxes(0, 1)
        tracks = Tracks(xyz, dataset.layout)
        people, placement = standard_people(
            tracks, dataset.layout, centred=True, phantoms=dataset.phantoms
        )
        inputs = self.preprocessor.middle_input(People(people, placement.metre))
        strongest = strongest_joints(joint_influence(network, label, inputs, together=False))

        # Cleaning has joined and sorted the tracks, so each is found again by its place.
        places = np.ma.masked_invalid(xyz).mean((1, 2)).filled(0)
        distances = cdist(places, placement.restore(people).mean((1, 2)))
        return strongest[distances.argmin(1)]

    def _joints_of_windows(
        self, network: Network, label: int, poses: np.ndarray, frames: range
    ) -> np.ndarray:
        """Return which joints (bodies, joints) drive a detector's label in some `frames`."""
        labelled = frames.start + evenly_spaced(len(frames), DETECTOR_WINDOWS)
        windows = (labelled[:, None] + self.preprocessor.offsets).clip(0, len(self) - 1)
        clips, _ = self.preprocessor.cut_windows(poses, windows)
        _, body_count, joint_count, _ = poses.shape
        influence = joint_influence(network, label, {"clips": clips}, together=True)
        influence = influence.reshape(-1, joint_count)

        # A window holds whoever moves most, and in a model of groups then their partner.
        movement = np.ma.masked_invalid(poses[frames]).var(0).sum((1, 2)).filled(-1)
        bodies = np.argsort(-movement)[: len(influence)]
        joints = np.zeros((body_count, joint_count), bool)
        joints[bodies] = strongest_joints(influence[: len(bodies)])
        return joints


FOOTAGE: dict[Modality, type[Footage]] = {"point_cloud": PointFootage, "skeleton": SkeletonFootage}


def _excerpt(total: int, dataset: Description, start: float, max_frames: int = MAX_FRAMES) -> slice:
    """Return which of a `total` of frames to show from the second `start` on."""
    seconds = total / dataset.frame_rate
    if start >= seconds:
        raise InputError(f"--start is {start:g}, and it lasts only {seconds:.1f} seconds")
    first = min(round(start * dataset.frame_rate), total - 1)
    return slice(first, first + min(dataset.frames_in(MAX_SECONDS), max(max_frames, 1), MAX_FRAMES))


def _readable(frames: Frames) -> tuple[list[np.ndarray], str | None]:
    """Return the frames before the first damaged one, and what is wrong with that, if any."""
    readable = []
    try:
        for frame in frames:
            readable.append(as_frame(frame))
    except InputError as error:
        if not readable:
            raise
        return readable, str(error)
    return readable, None


def _by_person(poses: np.ndarray, preprocessor: SkeletonPreprocessor) -> np.ndarray:
    """Return `poses` (frames, bodies, joints, 3) with a body for each of a model's numbers."""
    observer = preprocessor.observer({})
    frames = [observer.people_in(pose) for pose in poses]
    count = max(max(people, default=0) for people in frames)

    numbered = np.full((len(poses), count, *poses.shape[2:]), np.nan, np.float32)
    for pose, people in zip(numbered, frames, strict=True):
        for person, [body] in people.items():
            pose[person - 1] = body
    return numbered


def _persons_in(video: Video, frame: int) -> np.ndarray:
    """Return the number of the person at each point of a frame. The cache keeps no numbers."""
    if isinstance(video, DepthVideo | PointVideo):
        return video.persons_in(frame)
    return np.ones(video.counts[frame], np.uint16)


def _points_of(video: Video, frames: range, person: int | None) -> PointVideo:
    """Return some frames with only the points of one person, or of everyone."""
    clouds = []
    for frame in frames:
        persons = _persons_in(video, frame)
        chosen = np.flatnonzero(persons != ROOM if person is None else persons == person)
        clouds.append(video.points(frame, chosen.astype(np.uint32)).T)
    return PointVideo(np.concatenate(clouds), np.array([len(cloud) for cloud in clouds]))
