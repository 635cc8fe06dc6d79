"""Skeletons: from a file to the cache, and to clips."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeGuard

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from datamodules.cache.shards import Piece, Stored
from datamodules.description import SkeletonDescription
from datamodules.errors import InputError, some
from datamodules.formats.assembly import Tracks
from datamodules.formats.source import Source
from datamodules.formats.times import Clock
from datamodules.listing.rows import Row
from datamodules.live import Person
from datamodules.preprocessor import (
    DETECTOR_FRAMES_IN_WORDS,
    ClipDescription,
    Inputs,
    Preprocessor,
)
from datamodules.settings import SkeletonDataSettings
from datamodules.shapes import MAX_LEAN, Profile, ShapeStatistics
from datamodules.skeletons import clips
from datamodules.skeletons.cleaning import (
    LOOKED_AT_FRAMES,
    People,
    bridged,
    described_people,
    poses_of,
    require_3d,
    require_mostly_3d,
    resampled,
    standard_people,
    with_axes_of,
    with_layout_of,
)
from datamodules.skeletons.codec import StoredPoses, decode_people, encode_people, encode_poses
from datamodules.skeletons.joint_order import bone_profile, require_joint_order
from datamodules.skeletons.layouts import (
    JOINTS,
    bones,
    is_kinect,
    is_pictured,
    joint_indices,
    mapping,
    names_of,
)
from datamodules.skeletons.live import CleanPose, SkeletonObserver, moves
from datamodules.skeletons.tracks import no_body

if TYPE_CHECKING:
    from datamodules.cache.access import OpenCache

LOOKED_AT_RECORDINGS = 10  # to judge a data set as a whole
MAX_SECONDS_AHEAD = 1.0  # that a detector sees beyond the frame that it labels
EXCERPT_SECONDS = 5
HEAD_DOWN_COSINE = -0.5  # between the joints' heights and those in training

RawSkeleton = Source | Tracks | ArrayLike
"""A recording before any cleaning: a file, what has been read from one, or an array."""


class EditableClip(NamedTuple):
    """A whole recording as one clip, with the way back to its file's form.

    Attributes:
        clip: (people, frames, joints, 3), in the model's joints, place and axes.
        seconds: The length of the recording.
        placement: The place and the size that were removed.
        file_joints: The index in the clip of each of the file's joints.
        turn: (3, 3), which has turned the file's axes into the model's.
    """

    clip: np.ndarray
    seconds: float
    placement: clips.Placement
    file_joints: list[int]
    turn: np.ndarray

    def restore(self, clip: np.ndarray) -> np.ndarray:
        """Return a clip (people, frames, joints, 3) in the file's joints, place and axes."""
        return self.placement.restore(clip[:, :, self.file_joints]) @ self.turn.T


@dataclass(frozen=True, eq=False)
class SkeletonPreprocessor(Preprocessor):
    """The preprocessor of skeletons. A recording's content is its `People`, and gives one clip."""

    settings: SkeletonDataSettings

    cache_kind: ClassVar[str] = "skeleton"
    cache_revision: ClassVar[int] = 5

    @property
    def dataset(self) -> SkeletonDescription:
        return self.settings.dataset

    @property
    def lean(self) -> float:
        return MAX_LEAN  # even without training for it, most labels are right at 60 degrees

    # Raw recordings

    @property
    def suffixes(self) -> Sequence[str]:
        return self.dataset.reader.suffixes

    def is_recording(self, source: Source) -> bool:
        return self.dataset.reader.is_recording(source)

    def read_tracks(self, recording: RawSkeleton) -> Tracks:
        """Return the bodies in a file or an array, before any cleaning."""
        if isinstance(recording, Tracks):
            return recording
        if isinstance(recording, Source):
            return self.dataset.reader.read(recording)
        return self.dataset.reader.from_array(recording)

    def open(self, recording: RawSkeleton) -> AbstractContextManager[RawSkeleton]:
        return nullcontext(
            recording if _has_empty_frames(recording) else self.read_tracks(recording)
        )

    def clock(self, recording: RawSkeleton) -> Clock:
        if _has_empty_frames(recording):
            return Clock(None, len(recording), self.dataset.frame_rate)
        tracks = self.read_tracks(recording)
        return Clock(tracks.times, tracks.xyz.shape[1], self.dataset.frame_rate)

    def read(self, recording: RawSkeleton) -> People:
        tracks = self.read_tracks(recording)
        _require_one_action(tracks)
        people, placement = described_people(tracks, self.dataset)
        return People(people, placement.metre)

    def read_editable(self, recording: RawSkeleton) -> EditableClip:
        """Return a whole recording as one clip, which a generator may change."""
        dataset, tracks = self.dataset, self.read_tracks(recording)
        people, placement = described_people(tracks, dataset)
        frames = people.shape[1]
        return EditableClip(
            clip=clips.resample(people, 0, frames - 1, self.settings.frames),
            seconds=frames / dataset.frame_rate,
            placement=placement,
            file_joints=mapping(dataset.layout, tracks.layout),
            turn=with_axes_of(dataset, tracks).upright(np.eye(3, dtype=np.float32)),
        )

    def each_frame(self, recording: RawSkeleton) -> Iterator[Any]:
        if _has_empty_frames(recording):
            return iter(recording)
        tracks = self.read_tracks(recording)
        require_3d(tracks, self.dataset)
        return iter(poses_of(bridged(tracks), self.dataset).view(CleanPose))

    @property
    def knows_layout(self) -> bool:
        return self.dataset.joints > 0

    def discover_layout(self, sources: Sequence[Source]) -> SkeletonDescription:
        recordings, faults = self._look_at(sources)
        if not recordings:
            raise InputError(faults[0])
        require_mostly_3d(recordings, self.dataset)
        return with_layout_of(self.dataset, list(recordings.values()))

    def require_data_set(self, sources: Sequence[Source]) -> None:
        if not (self.dataset.surely_3d or self.dataset.columns):
            recordings, _ = self._look_at(sources)
            require_mostly_3d(recordings, self.dataset)

    def _look_at(self, sources: Sequence[Source]) -> tuple[dict[str, Tracks], list[str]]:
        """Return the beginnings of evenly spread recordings by their paths, and any faults."""
        files = list(dict.fromkeys(sources))
        recordings, faults = {}, []
        for source in files[:: len(files) // LOOKED_AT_RECORDINGS + 1]:
            try:
                tracks = self.read_tracks(source).span(0, LOOKED_AT_FRAMES)
            except InputError as error:
                faults.append(f"{source.path}: {error}")
            else:
                recordings[source.path] = tracks._replace(xyz=tracks.xyz.copy())
        return recordings, faults

    # The cache

    @property
    def cache_settings(self) -> list[Any]:
        dataset = self.dataset
        layout = dataset.joints if isinstance(dataset.layout, list) else dataset.layout
        axes = dataset.axes or dataset.up  # as they are given, or older caches would not be found
        return [layout, axes, dataset.surely_3d, dataset.is_custom, dataset.phantoms]

    def convert(self, recording: Source | Tracks, row: Row) -> Iterator[Piece]:
        tracks = self.read_tracks(recording)
        if (row.end or 0) > tracks.xyz.shape[1]:
            raise InputError(f"the recording has only {tracks.xyz.shape[1]:,} frames")
        if len(tracks.labels) > 1 and row.end is None:
            raise InputError(
                f"its label column has the values {some(tracks.labels)}. Move them into "
                "labels.csv, as a row with start and end for each action"
            )
        tracks = tracks.span(row.start, row.end)

        # A benchmark is scored on all its recordings, however they were tracked. A user's own
        # recording keeps its scale, so that a wrong unit can be noticed.
        dataset, is_custom = self.dataset, self.dataset.is_custom
        people, placement = described_people(tracks, dataset, not is_custom, is_alone=not is_custom)
        metre = placement.metre * (tracks.unit or dataset.unit) / dataset.unit
        yield encode_people(people, tracks.xyz, metre if is_custom else None)

    def convert_untrimmed(self, recording: Source | Tracks, row: Row) -> Iterator[Piece]:
        tracks = self.read_tracks(recording)
        require_3d(tracks, self.dataset, is_alone=not self.dataset.is_custom)
        poses = poses_of(resampled(tracks, self.dataset.frame_rate), self.dataset)
        if np.isnan(poses).all():
            raise no_body(tracks.xyz)
        yield encode_poses(poses, tracks.xyz)

    def decode(self, cache: "OpenCache", pieces: Sequence[Stored]) -> People:
        [piece] = pieces
        return People(decode_people(cache, piece), piece.facts["metre"] or 1 / self.dataset.unit)

    def decode_untrimmed(self, cache: "OpenCache", pieces: Sequence[Stored]) -> StoredPoses:
        [piece] = pieces
        return StoredPoses(cache, piece)

    def count_people(self, decoded: People | StoredPoses, frames: Sequence[int]) -> int:
        if isinstance(decoded, People):
            return len(decoded.xyz)
        return max(len(clips.bodies_in(decoded[frame : frame + 1][0])) for frame in frames)

    # Clips of one action

    def training_clip(self, people: People, rng: np.random.Generator) -> np.ndarray:
        """Return an augmented random crop (people, frames, joints, 3) of a recording."""
        frames, limits = self.settings.frames, self.settings.augmentation
        crop = clips.random_crop(self._action(people), frames, self.dataset.frame_rate, limits, rng)
        return clips.augment(crop, limits, rng)

    def scoring_clip(self, people: People) -> np.ndarray:
        """Return the clip (people, frames, joints, 3) that a recording is scored on."""
        return clips.central_clip(self._action(people), self.settings.frames)

    def scoring_inputs(self, content: People) -> Iterator[Inputs]:
        yield self.middle_input(content)

    def middle_input(self, content: People) -> Inputs:
        return clips.pack_people([self.scoring_clip(content)])

    def _action(self, people: People) -> np.ndarray:
        spacing = 1 if self.relates_people else self.dataset.spacing
        together = clips.drawn_together(people.xyz, spacing)
        frame_rate = self.dataset.frame_rate
        return clips.without_idle_ends(together, frame_rate, self.settings.max_slowdown)

    # A detector's windows

    @cached_property
    def offsets(self) -> np.ndarray:
        # Close together near the labelled frame, and reaching back over a long action.
        _, usual, long = self.durations
        before = self._labelled_frame
        after = self.settings.frames - before - 1
        past = _widening(self.frames_in(max(long, 1.5 * usual)), before)
        future = _widening(self.frames_in(min(usual, MAX_SECONDS_AHEAD)), after)
        return np.concatenate([-past[::-1], [0], future])

    def cut_windows(
        self, untrimmed: StoredPoses | np.ndarray, windows: np.ndarray
    ) -> tuple[Tensor, np.ndarray]:
        start = int(windows.min())
        poses = untrimmed[start : int(windows.max()) + 1]
        frame, pair = self._labelled_frame, self.relates_people
        cut = np.stack([clips.liveliest(poses[window - start], frame, pair) for window in windows])
        return torch.from_numpy(cut), np.array([clip.any() for clip in cut])

    def training_window(
        self, untrimmed: StoredPoses, window: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        clip, _ = self.cut_windows(untrimmed, window[None])
        return torch.from_numpy(clips.augment(clip.numpy(), self.settings.augmentation, rng))

    def excerpt(self, untrimmed: StoredPoses) -> People:
        poses = untrimmed[:]
        occupied = poses[~np.isnan(poses[..., 0]).all((1, 2))]
        xyz, joints = (
            occupied[: self.frames_in(EXCERPT_SECONDS)].swapaxes(0, 1),
            self.dataset.joints,
        )
        people, placement = standard_people(Tracks(xyz, joints), joints, centred=True)
        return People(people, placement.metre)

    @property
    def _labelled_frame(self) -> int:
        """The index in a window of the frame that it labels. Three eighths of it come after."""
        frames = self.settings.frames
        return frames - frames * 3 // 8 - 1

    # Using a trained model

    def read_people(self, recording: RawSkeleton) -> dict[int | None, Person]:
        tracks = self.read_tracks(recording)
        if len(tracks.xyz) > 1:
            _require_one_action(tracks)
            require_3d(tracks, self.dataset)
            poses = poses_of(resampled(tracks, self.dataset.frame_rate), self.dataset)
            if people := self.observer({}).separate(poses):
                return people
        return {None: Person(self.read(tracks))}

    def observer(self, profile: Profile) -> SkeletonObserver:
        return SkeletonObserver(self, profile)

    def moves(self, content: People) -> bool:
        return moves(content.xyz, self.dataset.frame_rate)

    def shape_of(self, content: People) -> ShapeStatistics:
        frames, first_pose = round(content.xyz.shape[1] / self.step), content.xyz[0, 0]
        # Keypoints in a picture have no size in metres, so theirs stays the standard one.
        is_in_picture = is_pictured(self.dataset.layout) or not first_pose[:, 2].any()
        unit = 1 if is_in_picture else content.metre * self.dataset.unit
        return ShapeStatistics.of(frames, first_pose, unit)

    def profile_of(self, contents: Iterable[People]) -> Profile:
        recordings = list(contents)
        bodies = [people.xyz[0] for people in recordings]
        return super().profile_of(recordings) | bone_profile(bodies)

    def require_joint_order(
        self, recording: RawSkeleton | People, profile: Profile, mean_pose: np.ndarray | None = None
    ) -> None:
        if isinstance(recording, People):
            require_joint_order(recording.xyz[0], self.dataset.layout, profile, mean_pose)
            return
        if _has_empty_frames(recording):  # a stream judges its own frames
            return
        tracks, layout = self.read_tracks(recording), self.dataset.layout
        if joint_indices(tracks.layout, names_of(layout) or ()):
            return

        require_3d(tracks, self.dataset)
        poses = poses_of(tracks, self.dataset)
        if poses.size:
            most_seen = np.isfinite(poses[..., 0]).sum((0, 2)).argmax()
            require_joint_order(poses[:, most_seen], layout, profile, mean_pose)

    def require_plausible(
        self, content: People, profile: Profile, mean_pose: np.ndarray | None = None
    ) -> None:
        super().require_plausible(content, profile)
        if mean_pose is None or self.dataset.surely_upright:
            return
        if _are_head_down(content.xyz, mean_pose):
            raise InputError(
                "the body would be head down. Give --data.dataset.axes, such as azure-kinect for y "
                "down. If it really is so, pass --data.dataset.surely_upright true"
            )

    def describe_clip(self, vote: str) -> ClipDescription:
        layout, is_detector = self.dataset.layout, self.settings.untrimmed
        settings = self._clip_timing() | {"joints": names_of(layout) or self.dataset.joints}

        if is_kinect(layout) and not is_detector:
            names = JOINTS["kinect_v1"]
            settings["bones"] = [
                [names[inner], names[outer]] for inner, outer in bones("kinect_v1")
            ]
            place = (
                "Subtract the first frame's spine, and scale the mean of the bones to "
                f"{clips.MEAN_BONE}."
            )
        else:
            place = (
                f"Subtract the centre of the {'labelled' if is_detector else 'first'} frame, and "
                "scale the joints' root mean square distance from their centre to "
                f"{clips.MEAN_RADIUS}."
            )

        middle = f"Interpolate the middle {clips.SCORED_SHARE:.0%} of the action to so many frames."
        steps = [
            "Take one body's joints in this order, with x to the camera's left, y up and z away.",
            place,
            DETECTOR_FRAMES_IN_WORDS if is_detector else middle,
        ]
        if self.relates_people:
            steps.append(
                "That body is whoever moves most. After its joints put those of the nearest other "
                "person, moved and scaled by the same amounts, or else its own again."
            )
        return ClipDescription(settings, " ".join(steps))

    def drawable(self, clip: np.ndarray) -> np.ndarray:
        return clip * (-1, 1, 1)  # a skeleton's x points to the camera's left

    @property
    def bones(self) -> Sequence[Sequence[int]]:
        return self.dataset.connections


def _require_one_action(tracks: Tracks) -> None:
    if len(tracks.labels) > 1:
        raise InputError(
            f"its label column has {len(tracks.labels)} values, so it is not one action. "
            "`motion-pde detect` finds the actions in it"
        )


def _has_empty_frames(recording: RawSkeleton) -> TypeGuard[list[Any]]:
    """Return whether a recording is a list of a stream's frames, with None where nobody is."""
    return isinstance(recording, list) and any(frame is None for frame in recording)


def _widening(reach: int, count: int) -> np.ndarray:
    """Return `count` distances in frames up to `reach`, whose gaps grow if they must exceed 1."""
    steps = np.arange(1, count + 1)
    evenly = steps * min(reach / max(count, 1), 1)
    return np.rint(evenly + max(reach - count, 0) * (steps / max(count, 1)) ** 2).astype(int)


def _are_head_down(people: np.ndarray, mean_pose: np.ndarray) -> bool:
    """Return whether all the `people` are upside down, if the `mean_pose` (joints, 3) stands."""
    if np.ptp(mean_pose, axis=0).argmax() != 1:
        return False

    poses = people.mean(1)
    poses = poses - poses.mean(1, keepdims=True)
    heights = mean_pose[:, 1] - mean_pose[:, 1].mean()
    cosines = poses[..., 1] @ heights / np.linalg.norm(poses, axis=(1, 2)) / np.linalg.norm(heights)
    return bool(cosines.max() < HEAD_DOWN_COSINE)
