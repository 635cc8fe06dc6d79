"""What a modality provides: all that lies between a raw recording and a network's input.

A preprocessor needs no Lightning, and opens no cache itself. `points/` and `skeletons/` have one
each, so that no other code has to ask which modality it is dealing with.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor

from datamodules.cache.shards import Piece, Stored
from datamodules.description import Description, Modality
from datamodules.formats.source import Source
from datamodules.formats.times import Clock
from datamodules.listing.rows import Row
from datamodules.live import Observer, Person
from datamodules.settings import DataSettings, overlaid
from datamodules.shapes import Profile, ShapeStatistics, profile_of
from datamodules.validation import to_plain, validated

if TYPE_CHECKING:
    from datamodules.cache.access import OpenCache

Inputs = dict[str, Any]
"""An encoder's input: the keys of a `batches.Batch` that hold clips."""

MIN_HOP, MAX_HOP = 1 / 15, 0.25  # seconds from one window of a detector to the next
HOPS_IN_SHORT_ACTION = 6

DETECTOR_FRAMES_IN_WORDS = (
    "Take the frames at the offsets from the one to be labelled, at the frame_rate."
)


class Durations(NamedTuple):
    """The seconds of a short, a usual and a long action, by which a detector's windows are laid."""

    short: float
    usual: float
    long: float


class ClipDescription(NamedTuple):
    """How to make an exported network's input: plain `settings`, and the `preparation` in words."""

    settings: dict[str, Any]
    preparation: str


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Reads, stores, cuts and watches the recordings of one modality.

    The `content` of a recording is its cleaned form in the modality's own type, whether it comes
    from `read` or from the cache.

    Attributes:
        settings: The data's settings, of which those with `Role.PREPROCESSING` decide the clips.
        relates_people: Whether the clips are for a network that sees several skeletons together.
        trained_rate: For a trained model, the frame rate of its training recordings.
        cache_kind: Begins the name of the cache's folder.
        cache_revision: Raise it whenever a reader or the cleaning changes what a file becomes.
    """

    settings: DataSettings
    relates_people: bool = field(default=False, kw_only=True)
    trained_rate: float | None = field(default=None, kw_only=True)

    cache_kind: ClassVar[str]
    cache_revision: ClassVar[int]

    @property
    def dataset(self) -> Description:
        """The description of the recordings."""
        return self.settings.dataset

    @property
    def modality(self) -> Modality:
        """The name of the modality."""
        return self.settings.modality

    @property
    def clip_shape(self) -> tuple[int, int]:
        """The frames in a clip, and the points or joints in a frame."""
        return self.settings.clip_shape

    @property
    def input_shape(self) -> tuple[int, int]:
        """The `clip_shape` of an exported network. If it relates people, it takes two bodies."""
        frames, places = self.clip_shape
        return frames, 2 * places if self.relates_people else places

    @property
    def step(self) -> float:
        """The number of recorded frames that make one frame at the model's rate."""
        frame_rate = self.dataset.frame_rate
        return frame_rate / (self.trained_rate or frame_rate)

    @property
    def lean(self) -> float:
        """The radians by which a body may lean, and still be labelled as if it stood upright."""
        raise NotImplementedError

    def frames_in(self, seconds: float) -> int:
        """Return the number of recorded frames in so many seconds, and at least 1."""
        return self.dataset.frames_in(seconds)

    def with_dataset(self, dataset: Description) -> Self:
        """Return this preprocessor for another description."""
        return replace(self, settings=replace(self.settings, dataset=dataset))

    def for_new_recordings(self, sensor_changes: Mapping[str, Any] | None = None) -> Self:
        """Return a trained model's preprocessor for recordings from another sensor.

        Args:
            sensor_changes: The keys of `data.dataset` that the user has given, nested.

        Raises:
            SettingError: If a key is unknown, or its value is wrong.
        """
        values = overlaid(to_plain(self.dataset), sensor_changes or {})
        return self.with_dataset(validated(type(self.dataset), values))

    @property
    def presumes_rate(self) -> bool:
        """Whether the frame rate is a default, which neither the user nor the training has set."""
        return False

    def for_recording(self, recording: Any) -> Self:
        """Return this preprocessor, with any settings that depend on a raw recording's kind."""
        return self

    # Raw recordings

    @property
    def suffixes(self) -> Sequence[str]:
        """The suffixes of the recordings that are one file."""
        raise NotImplementedError

    def is_recording(self, source: Source) -> bool:
        """Return whether a file or a folder is a recording, by its kind and whatever its name."""
        raise NotImplementedError

    def open(self, recording: Any) -> AbstractContextManager[Any]:
        """Open a `Source` once. Within the block, every method here takes the result in its place.

        Arrays are passed through.
        """
        raise NotImplementedError

    def clock(self, recording: Any) -> Clock:
        """Return when the frames of a raw recording were taken."""
        raise NotImplementedError

    def read(self, recording: Any) -> Any:
        """Return the content of a raw recording, which is given as a `Source` or as arrays."""
        raise NotImplementedError

    def each_frame(self, recording: Any) -> Iterator[Any]:
        """Yield a raw recording's own frames, as a stream takes them. `clock` has their times."""
        raise NotImplementedError

    @property
    def knows_layout(self) -> bool:
        """Whether the description says what a frame holds. If not, see `discover_layout`."""
        return True

    def discover_layout(self, sources: Sequence[Source]) -> Description:
        """Return the description, with the layout and the axes that the recordings have."""
        return self.dataset

    def require_data_set(self, sources: Sequence[Source]) -> None:
        """Refuse a user's recordings for what only shows when they are judged together."""

    # The cache

    @property
    def cache_settings(self) -> list[Any]:
        """The plain values that decide what a recording becomes. They name the cache's folder."""
        raise NotImplementedError

    def convert(self, recording: Any, row: Row) -> Iterator[Piece]:
        """Read, clean and encode one recording, or the span of it that its `row` gives."""
        raise NotImplementedError

    def convert_untrimmed(self, recording: Any, row: Row) -> Iterator[Piece]:
        """Read, clean and encode a recording for detection, with a frame for each tick."""
        raise NotImplementedError

    def decode(self, cache: "OpenCache", pieces: Sequence[Stored]) -> Any:
        """Return the content of a recording that `convert` has encoded."""
        raise NotImplementedError

    def decode_untrimmed(self, cache: "OpenCache", pieces: Sequence[Stored]) -> Any:
        """Return a recording that `convert_untrimmed` has encoded. It is read as it is cut."""
        raise NotImplementedError

    def count_people(self, decoded: Any, frames: Sequence[int]) -> int:
        """Return the most people in any of some `frames` of a recording from the cache."""
        raise NotImplementedError

    # Clips of one action

    def scoring_inputs(self, content: Any) -> Iterator[Inputs]:
        """Yield the encoder's inputs for all the clips that vote on a recording's label."""
        raise NotImplementedError

    def middle_input(self, content: Any) -> Inputs:
        """Return the encoder's input for one clip from the middle of a recording."""
        raise NotImplementedError

    # A detector's windows

    @property
    def durations(self) -> Durations:
        """The action durations of a detector."""
        assert self.settings.durations, "only a detector's settings have durations"
        return Durations(*self.settings.durations)

    @property
    def hop(self) -> int:
        """The number of frames from one window of a detector to the next."""
        seconds = self.durations.short / HOPS_IN_SHORT_ACTION
        return self.frames_in(min(max(seconds, MIN_HOP), MAX_HOP))

    @property
    def offsets(self) -> np.ndarray:
        """The frames (time,) of a detector's window, counted from the one that it labels."""
        raise NotImplementedError

    def cut_windows(self, untrimmed: Any, windows: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Cut a detector's clips out of an untrimmed recording.

        Args:
            untrimmed: The recording, as `decode_untrimmed` gives it.
            windows: (n, time), the frames of each clip.

        Returns:
            The clips (n, time, points or joints, 3), and whether anyone is in each labelled frame.
        """
        raise NotImplementedError

    def training_window(
        self, untrimmed: Any, window: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        """Return the augmented clip (1, time, points or joints, 3) of the frames `window`."""
        raise NotImplementedError

    def excerpt(self, untrimmed: Any) -> Any:
        """Return a part of an untrimmed recording as content, so that its shape can be measured."""
        raise NotImplementedError

    # Using a trained model

    def read_people(self, recording: Any) -> dict[int | None, Person]:
        """Return each person of a raw recording by their number, as if they were alone in it.

        A recording that never shows two people at once gives `{None: everyone}`.
        """
        raise NotImplementedError

    def observer(self, profile: Profile) -> Observer:
        """Return an observer for one stream, given the range of shapes in the training data."""
        raise NotImplementedError

    def moves(self, content: Any) -> bool:
        """Return whether anyone in a recording moves farther than someone who stands and sways."""
        raise NotImplementedError

    def shape_of(self, content: Any) -> ShapeStatistics:
        """Return a recording's length and extents."""
        raise NotImplementedError

    def profile_of(self, contents: Iterable[Any]) -> Profile:
        """Return the profile of some training recordings, which new ones are compared with."""
        return profile_of([self.shape_of(content) for content in contents])

    def require_joint_order(
        self, recording: Any, profile: Profile, mean_pose: np.ndarray | None = None
    ) -> None:
        """Refuse a recording, raw or as content, whose unnamed joints are not in a model's order.

        The other arguments are those of `require_plausible`.
        """

    def require_plausible(
        self, content: Any, profile: Profile, mean_pose: np.ndarray | None = None
    ) -> None:
        """Refuse a recording that is too unlike the training data for its label to be of use.

        Args:
            content: The recording.
            profile: The range of shapes in the training data.
            mean_pose: (joints, 3), the training data's mean skeleton, if the encoder keeps it.
        """
        self.shape_of(content).require_like(profile, self.lean)

    def require_modality(self, content: Any, profile: Profile) -> None:
        """Refuse content that could be read, but is evidently of the other modality."""

    def require_modality_of_frame(self, largest_frame: Any, profile: Profile) -> None:
        """Do as `require_modality`, given only the largest raw frame of a recording."""

    def describe_clip(self, vote: str) -> ClipDescription:
        """Return how to make a clip without this package, for an exported network's metadata.

        Args:
            vote: What is averaged over a recording's windows.
        """
        raise NotImplementedError

    def drawable(self, clip: np.ndarray) -> np.ndarray:
        """Return a clip (..., 3) with x to the right, y up and z away, as a picture has them."""
        raise NotImplementedError

    @property
    def bones(self) -> Sequence[Sequence[int]] | None:
        """The pairs of joints to connect in a picture, or None for point clouds."""
        return None

    def _clip_timing(self) -> dict[str, Any]:
        """Return the settings of `describe_clip` that both modalities have."""
        timing: dict[str, Any] = {
            "frames": self.settings.frames,
            "frame_rate": self.dataset.frame_rate,
        }
        if self.settings.untrimmed:
            timing["offsets"] = self.offsets.tolist()
        return timing
