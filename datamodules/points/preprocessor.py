"""Depth maps and point clouds: from a file to the cache, and to clips."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from datamodules.cache.shards import Piece, Stored
from datamodules.description import DepthDescription, built_in
from datamodules.errors import InputError
from datamodules.formats.depth import is_in_msr_format
from datamodules.formats.frames import Frames, at_rate, clock_of
from datamodules.formats.source import MAX_JOINTS, MAX_LONG_FRAMES, Source, require_frame_count
from datamodules.formats.times import Clock
from datamodules.listing.rows import Row
from datamodules.live import Person
from datamodules.points.cleaning import (
    Cleaner,
    clean_in_place,
    clean_recording,
    fits_in_memory,
    nobody_found,
    trimmed,
)
from datamodules.points.clips import Clips, augment, random_speed
from datamodules.points.codec import StoredVideo, encode_video
from datamodules.points.live import FRAMES_PER_PIECE, PointObserver, moves
from datamodules.points.raw import as_frame, is_cloud
from datamodules.points.signatures import frame_signatures_of, signatures_of_frames
from datamodules.points.video import DepthVideo, PointVideo, Video, rest_of
from datamodules.preprocessor import (
    DETECTOR_FRAMES_IN_WORDS,
    ClipDescription,
    Inputs,
    Preprocessor,
)
from datamodules.scene.cutouts import count_people
from datamodules.sensor import Camera, ResizableCamera
from datamodules.settings import PointDataSettings
from datamodules.shapes import Profile, ShapeStatistics
from datamodules.signatures import FRAMES_FACT
from datamodules.validation import validated

if TYPE_CHECKING:
    from datamodules.cache.access import OpenCache

PRESUMED = frozenset({"frame_rate", "unit"})  # what a file of depth does not say of itself
UNTRAINED_LEAN = 0.7  # radians. Without training for it, most labels are wrong at 45 degrees

NORMALISATIONS_IN_WORDS = {
    "recording": "Subtract the centroid of the body at rest, as a rule the first frame, and divide "
    "by the distance from it to the farthest point.",
    "clip": "Subtract the centroid of the clip, and divide by the distance from it to the farthest "
    "point.",
    "fixed": "Divide the coordinates, in metres, by fixed_scale.",
}


@dataclass(frozen=True, eq=False)
class PointPreprocessor(Preprocessor):
    """The preprocessor of depth maps and point clouds. A recording's content is a `Video`.

    Attributes:
        new_camera: For a trained model, what the user has said about the camera of new recordings.
            Depth maps may then have another size than in training.
        unstated: For the shipped model, those of `PRESUMED` that the user has not given. A
            recording gets the values that its kind would have in training.
    """

    settings: PointDataSettings
    new_camera: Camera | None = None
    unstated: frozenset[str] = frozenset()

    cache_kind: ClassVar[str] = "depth"
    cache_revision: ClassVar[int] = 4

    @cached_property
    def dataset(self) -> DepthDescription:
        dataset = self.settings.dataset
        if self.new_camera is None:
            return dataset
        camera = ResizableCamera(**asdict(dataset.camera), for_other_sizes=self.new_camera)
        return replace(dataset, camera=camera)

    @property
    def step(self) -> float:
        frame_rate = self.dataset.frame_rate
        return frame_rate / (self.settings.resample_to or frame_rate)

    @property
    def lean(self) -> float:
        return UNTRAINED_LEAN + self.settings.augmentation.pitch

    @cached_property
    def clips(self) -> Clips:
        """The cutter of this preprocessor's clips."""
        settings, dataset = self.settings, self.dataset
        return Clips(
            frames=settings.frames,
            points=settings.points,
            stride=settings.frame_stride * self.step,
            normalisation=settings.normalisation,
            fixed_scale=dataset.fixed_scale / dataset.unit * dataset.gain,
            max_slowdown=settings.max_slowdown,
        )

    def for_new_recordings(self, sensor_changes: Mapping[str, Any] | None = None) -> Self:
        changed = super().for_new_recordings(sensor_changes)
        camera = (sensor_changes or {}).get("camera", {})
        return replace(changed, new_camera=validated(Camera, camera))

    def for_any_sensor(self, stated: Collection[str]) -> Self:
        """Return the shipped model's preprocessor, which presumes nothing of its own sensor.

        Args:
            stated: The keys of `data.dataset` that the user has given.
        """
        return replace(self, unstated=PRESUMED.difference(stated))._like("depth-folder")

    @property
    def presumes_rate(self) -> bool:
        return "frame_rate" in self.unstated

    def for_recording(self, recording: Source | Frames) -> Self:
        if not self.unstated:
            return self
        if isinstance(recording, Source) and is_in_msr_format(recording):
            return replace(self._like("msr"), unstated=frozenset())

        with self.open(recording) as frames:
            chosen = self.for_frame(as_frame(frames[0])) if len(frames) else self
            if self.presumes_rate and self.clock(frames).times is not None:
                chosen = replace(chosen, unstated=frozenset({"frame_rate"}))._like("msr")
        return replace(chosen, unstated=frozenset())

    def for_frame(self, frame: np.ndarray) -> Self:
        """Return this preprocessor with any `unstated` settings of a cloud, if `frame` is one."""
        return self._like("points-folder") if is_cloud(frame) else self

    def _like(self, name: str) -> Self:
        """Return this preprocessor with the `unstated` settings of a built-in description."""
        described = validated(DepthDescription, built_in(name, self.modality))
        values = {key: getattr(described, key) for key in self.unstated}
        return self.with_dataset(replace(self.settings.dataset, **values))

    # Raw recordings

    @property
    def suffixes(self) -> Sequence[str]:
        return self.dataset.reader.suffixes

    def is_recording(self, source: Source) -> bool:
        return self.dataset.reader.is_recording(source)

    def read(self, recording: Source | Frames) -> DepthVideo | PointVideo:
        with self.open(recording) as frames:
            return clean_recording(at_rate(frames, self.dataset.frame_rate), self.dataset)

    def each_frame(self, recording: Source | Frames) -> Iterator[np.ndarray]:
        with self.open(recording) as frames:
            yield from frames

    def clock(self, recording: Source | Frames) -> Clock:
        with self.open(recording) as frames:
            return clock_of(frames, self.dataset.frame_rate)

    def open(self, recording: Source | Frames) -> AbstractContextManager[Frames]:
        if isinstance(recording, Source):
            return self.dataset.reader.open(recording)
        return nullcontext(recording)

    # The cache

    @property
    def cache_settings(self) -> list[Any]:
        dataset = self.dataset
        return [dataset.conversion, dataset.whole_scene, dataset.surely_upright]

    def convert(self, recording: Source | Frames, row: Row) -> Iterator[Piece]:
        with self.open(recording) as whole_file:
            span = _span_of(whole_file, row)
            frames = at_rate(span, self.dataset.frame_rate)
            if not fits_in_memory(frames):
                yield from self._convert_in_pieces(frames)
                return
            cleaner, raw = self._cleaner_for(frames), [as_frame(frame) for frame in frames]
            video = cleaner.clean_whole(raw)
            if frames is not span:  # a recording is recognised by its own frames, at any rate
                raw = [as_frame(frame) for frame in span]
            yield self._encode(video, raw, cleaner.axes)

    def convert_untrimmed(self, recording: Source | Frames, row: Row) -> Iterator[Piece]:
        with self.open(recording) as whole_file:
            frames = at_rate(_span_of(whole_file, row), self.dataset.frame_rate)
            yield from self._convert_in_pieces(frames)

    def decode(self, cache: "OpenCache", pieces: Sequence[Stored]) -> Video:
        return StoredVideo(cache, pieces, self.dataset.camera)

    def decode_untrimmed(self, cache: "OpenCache", pieces: Sequence[Stored]) -> Video:
        return self.decode(cache, pieces)

    def count_people(self, decoded: Video, frames: Sequence[int]) -> int:
        if self.dataset.frame_folders:
            return 2  # NTU RGB+D has actions of two, whom the floor in its masks joins into one
        return max(count_people(decoded.cloud(frame)) for frame in frames)

    def _convert_in_pieces(self, frames: Frames) -> Iterator[Piece]:
        cleaner, has_points = self._cleaner_for(frames), False
        for start in range(0, len(frames), FRAMES_PER_PIECE):
            end = start + FRAMES_PER_PIECE
            raw = [as_frame(frame) for frame in frames[start:end]]
            video = cleaner.clean_piece(raw)

            has_points = has_points or bool(video.counts.any())
            if end >= len(frames) and not has_points:
                raise nobody_found(self.dataset)
            yield self._encode(video, raw, cleaner.axes)

    def _cleaner_for(self, frames: Frames) -> Cleaner:
        dataset = self.dataset
        # The depth maps of a data set with a pattern come from the camera that it describes.
        if not dataset.is_custom and not is_cloud(as_frame(frames[0])):
            dataset = replace(dataset, surely_upright=True)
        return Cleaner(dataset, as_published=dataset.is_built_in)

    def _encode(
        self, video: DepthVideo | PointVideo, raw: Sequence[np.ndarray], axes: str
    ) -> Piece:
        piece = encode_video(video, self.dataset.camera, signatures_of_frames(raw, axes))
        return piece._replace(facts={**piece.facts, FRAMES_FACT: frame_signatures_of(raw)})

    # Clips of one action

    def training_clips(self, video: Video, rng: np.random.Generator) -> Tensor:
        """Return augmented random windows (views, time, points, 3), spread over a recording."""
        limits, views = self.settings.augmentation, self.settings.views
        clips = []
        for view in range(views):
            clip = self.clips.random_clip(video, random_speed(limits, rng), rng, view, views)
            clips.append(augment(clip, limits, rng))
        return torch.stack(clips)

    def scoring_inputs(self, content: Video) -> Iterator[Inputs]:
        for windows in self.clips.window_groups(len(content.counts)):
            yield self.clips.scoring_frames(content, windows)._asdict()

    def middle_input(self, content: Video) -> Inputs:
        windows = self.clips.windows(len(content.counts))
        frames, rows = self.clips.scoring_frames(content, windows[len(windows) // 2][None])
        return {"clips": frames[rows]}

    # A detector's windows

    @cached_property
    def offsets(self) -> np.ndarray:
        # Evenly spaced, as the encoder compares neighbours, and over a fairly short action.
        reach = self.frames_in(min(self.durations.usual, 2 * self.durations.short) / 2)
        return np.rint(np.linspace(-reach, reach, self.settings.frames)).astype(int)

    def cut_windows(self, untrimmed: Video, windows: np.ndarray) -> tuple[Tensor, np.ndarray]:
        frames, rows = self.clips.scoring_frames(untrimmed, windows)
        labelled = windows[:, abs(self.offsets).argmin()]
        return frames[rows], untrimmed.counts[labelled] > 0

    def training_window(
        self, untrimmed: Video, window: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        clip = self.clips.fresh_clip(untrimmed, window, rng)
        return augment(clip, self.settings.augmentation, rng)[None]

    def excerpt(self, untrimmed: Video) -> Video:
        return untrimmed

    # Using a trained model

    def read_people(self, recording: Source | Frames) -> dict[int | None, Person]:
        with self.open(recording) as frames:
            video = clean_in_place(at_rate(frames, self.dataset.frame_rate), self.dataset)
        return self.observer({}).separate(video) or {None: Person(trimmed(video, self.dataset))}

    def observer(self, profile: Profile) -> PointObserver:
        return PointObserver(self, profile)

    def moves(self, content: Video) -> bool:
        return moves(content, self.dataset.frame_rate)

    def shape_of(self, content: Video) -> ShapeStatistics:
        frames = round(len(content.counts) / self.step)
        body = content.cloud(rest_of(content).frame).T
        return ShapeStatistics.of(frames, body, self.dataset.unit / self.dataset.gain)

    def require_modality(self, content: Video, profile: Profile) -> None:
        if isinstance(content, PointVideo):
            _require_more_than_joints(int(content.counts.max()), profile)

    def require_modality_of_frame(self, largest_frame: Any, profile: Profile) -> None:
        _require_more_than_joints(np.size(largest_frame) // 3, profile)

    def describe_clip(self, vote: str) -> ClipDescription:
        normalisation, is_detector = self.settings.normalisation, self.settings.untrimmed
        settings = self._clip_timing()
        settings |= {"points": self.settings.points, "normalisation": normalisation}
        if normalisation == "fixed":
            settings["fixed_scale"] = self.dataset.fixed_scale

        windows = "Take every window of so many frames, frame_stride apart at the frame_rate."
        steps = [
            "Keep the person's points alone, with x to the right, y down and z away.",
            DETECTOR_FRAMES_IN_WORDS if is_detector else windows,
            "Draw so many points from each frame, in random order.",
            NORMALISATIONS_IN_WORDS[normalisation],
        ]
        if not is_detector:
            settings |= {"frame_stride": self.clips.stride, "vote": vote}
            if self.clips.max_slowdown > 1:
                steps.append("For a slow action, widen the stride of half of the windows to suit.")
            steps.append(f"Average each class's {vote} over the windows.")
        return ClipDescription(settings, " ".join(steps))

    def drawable(self, clip: np.ndarray) -> np.ndarray:
        return clip * (1, -1, 1)  # a cloud's y points down


def _span_of(frames: Frames, row: Row) -> Frames:
    """Return the frames of a file that a `row` stands for."""
    require_frame_count(len(frames), MAX_LONG_FRAMES)
    if (row.end or 0) > len(frames):
        raise InputError(f"the recording has only {len(frames):,} frames")
    return frames[row.start : row.end]


def _require_more_than_joints(points: int, profile: Profile) -> None:
    """Refuse a recording whose fullest frame has as few `points` as a skeleton has joints."""
    fewest_in_training = profile.get("points", [0])[0]
    if 0 < points <= MAX_JOINTS < fewest_in_training:
        raise InputError(
            f"it has {points} points a frame, like a skeleton, and the model takes depth maps and "
            "point clouds"
        )
