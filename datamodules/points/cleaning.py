"""From a camera's frames to the people in them: upright, and from their coming to their going."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from datamodules.errors import IF_MOSTLY_UNSEEN, InputError
from datamodules.formats.frames import Frames
from datamodules.formats.source import MAX_FRAMES, require_frame_count
from datamodules.points.finder import PeopleFinder
from datamodules.points.raw import as_frame, has_point, is_cloud, measured, points_of, require_depth
from datamodules.points.video import DepthVideo, PointVideo, Rest, spheres_of
from datamodules.scene.axes import NAMED, matrix_of, turned
from datamodules.scene.cutouts import is_room
from datamodules.scene.rest import Sphere, resting_frame, stay_of
from datamodules.scene.upright import facing_axes, shown_axes
from datamodules.sensor import Pinhole, Sensor
from datamodules.signatures import evenly_spaced

PROBED_FRAMES = 4  # by which a recording's axes are judged
MIN_DISTANCE, USUAL_DISTANCE, MAX_DISTANCE = 0.2, 3.0, 8.0  # metres from a camera to a person
MAX_BYTES_AT_ONCE = 2**31  # 1,000 depth maps of 1280 x 720 fit


class Cleaner:
    """Cleans the frames of one recording, which it takes in order: whole, in pieces or singly.

    Args:
        sensor: What made the recording.
        as_published: The recording is a benchmark's, so every point and frame of it is kept.

    Attributes:
        axes: The sensor's axes, or those that the recording has shown itself to have.
    """

    def __init__(self, sensor: Sensor, as_published: bool = False) -> None:
        self.sensor = sensor
        self.axes = sensor.orientation
        self._keeps_everything = as_published or sensor.whole_scene
        self._is_sure_of_axes = sensor.surely_upright or sensor.whole_scene
        self._has_settled_axes = self._is_sure_of_axes
        self._has_found_people = False
        self._finder: PeopleFinder | None = None
        self._latest: tuple[Sequence[np.ndarray], Sequence[np.ndarray]] = (), ()

    def clean_whole(self, frames: Sequence[np.ndarray]) -> DepthVideo | PointVideo:
        """Return the people of a whole recording, from when they have come until they go."""
        video = self.clean_piece(frames)
        if self._keeps_everything and video.counts.any():
            return video
        return trimmed(video, self.sensor)

    def clean_piece(self, frames: Sequence[np.ndarray]) -> DepthVideo | PointVideo:
        """Return the people in the next frames of a recording, with every frame in its place."""
        frames = self.measured_frames(frames)
        return self._people(frames, self._persons_in(frames))

    def clean_frame(self, frame: np.ndarray) -> DepthVideo | PointVideo:
        """Return the people in the next frame of a stream, as a video of one frame."""
        if self._finder is None and not is_cloud(frame):
            # Later on, a hand near the camera is no sign of 8 bits.
            require_depth([frame], self.sensor)
        frames = [measured(frame)]
        return self._people(frames, self._find(frames))

    def measured_frames(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return frames from `as_frame` as `measured` does, or refuse them if they are no depth."""
        if not all(map(is_cloud, frames)):
            _require_one_shape(frames)
            require_depth(frames, self.sensor)
        return [measured(frame) for frame in frames]

    def _persons_in(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the number of the person at each point of the next `measured` frames, or 0.

        A depth map gets (height, width) of them, and a cloud (points,).
        """
        persons = self._find(frames)
        self._has_found_people |= any(each.any() for each in persons)
        if self._has_found_people or not self.sensor.has_limits:
            return persons

        # Nobody moves. Whatever the user's own limits have cut out of the room is taken on trust.
        limited = [_only(frame, self._within_limits(frame)) for frame in _probes(frames)]
        finder = PeopleFinder(self.sensor, self.axes)
        if self.sensor.empty_room or any(is_room(finder.grid_of(frame)) for frame in limited):
            return persons
        return [self._within_limits(frame).astype(np.uint16) for frame in frames]

    def persons_within_limits(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the person at each point of the next `measured` frames, or 0 beyond the limits."""
        persons = self._persons_in(frames)
        return [each * self._within_limits(f) for f, each in zip(frames, persons, strict=True)]

    def settle_axes(self) -> None:
        """Take the axes that the latest frames show the recording to have, if they show anyone.

        Raises:
            InputError: If the body is not upright in front of the camera, and the axes may not
                simply be corrected.
        """
        sensor, (frames, persons) = self.sensor, self._latest
        occupied = np.flatnonzero([each.any() for each in persons])
        if self._is_sure_of_axes or not len(occupied):
            return

        probes = [(frames[i], persons[i] > 0) for i in evenly_spaced(occupied, PROBED_FRAMES)]
        clouds = [points_of(frame, sensor.camera) for frame, _ in probes]
        bodies = [points_of(_only(frame, kept), sensor.camera) for frame, kept in probes]
        distance = float(np.median(np.linalg.norm(np.concatenate(bodies), axis=1)))
        # A model's unit may not be this camera's, and nothing else depends on it.
        is_plausible = MIN_DISTANCE < distance * sensor.unit < MAX_DISTANCE
        unit = sensor.unit if is_plausible else USUAL_DISTANCE / distance
        clouds, bodies = [unit * cloud for cloud in clouds], [unit * body for body in bodies]
        found = shown_axes(clouds, bodies, self.axes)
        if found and found != self.axes:
            self._require_correctable(found)
            self.axes = found
        self._has_settled_axes, self._is_sure_of_axes = True, bool(found)

    def _find(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the persons in the next `measured` frames, and settle the axes by the first."""
        if self._finder is None:
            probes = _probes(frames)
            if not probes:
                return [np.zeros(has_point(frame).shape, np.uint16) for frame in frames]
            axes = self.axes
            if is_cloud(probes[0]) and not self._has_settled_axes:
                axes = facing_axes(np.concatenate(probes), axes)
            self._finder = PeopleFinder(self.sensor, axes)

        if self._keeps_everything:
            persons = [has_point(frame).astype(np.uint16) for frame in frames]
        else:
            persons = self._finder.find(frames)
        self._latest = frames, persons
        if self._has_settled_axes:
            return persons

        self.settle_axes()
        if self._has_settled_axes and is_cloud(frames[0]) and self.axes != self._finder.axes:
            self._finder = None  # it has looked at the clouds in other axes
            return self._find(frames)
        return persons

    def _require_correctable(self, found: str) -> None:
        """Refuse the axes `found` unless they are a known camera's, and the user has given none.

        The side on which the scene lies is a fact. But a body may really stand on its head, so
        that is never corrected.
        """
        is_head_down = bool((matrix_of(found)[:, 2] == matrix_of(self.axes)[:, 2]).all())
        if found in NAMED and not is_head_down and not self.sensor.given_axes:
            return

        fault = "head down" if is_head_down else "behind or beside the camera"
        flags = f"--data.dataset.axes {found}"
        if self.sensor.up != "-y":
            flags += " --data.dataset.up=-y"
        raise InputError(
            f"the body would be {fault}. Its axes look like {flags}. "
            "If it really is so, pass --data.dataset.surely_upright true"
        )

    def _within_limits(self, frame: np.ndarray) -> np.ndarray:
        """Return which points of a frame lie within the sensor's `depth_range` and `box`."""
        if is_cloud(frame):
            return self.sensor.points_within_limits(frame, self.axes)
        return self.sensor.kept_depth(frame, _camera_of(frame, self.sensor)) > 0

    def _people(
        self, frames: Sequence[np.ndarray], persons: Sequence[np.ndarray]
    ) -> DepthVideo | PointVideo:
        """Return the points of the `persons` in some frames, within the sensor's limits."""
        people, numbers = [], []
        for frame, each in zip(frames, persons, strict=True):
            kept = (each > 0) & self._within_limits(frame) if is_cloud(frame) else each > 0
            people.append(_only(frame, kept))
            numbers.append(each[kept] if is_cloud(frame) else each)
        return _video(people, numbers, self.sensor, self.axes)


def clean_in_place(frames: Frames, sensor: Sensor) -> DepthVideo | PointVideo:
    """Return the people in a whole recording's raw frames, with every frame in its place."""
    return Cleaner(sensor).clean_piece(_whole(frames))


def clean_recording(frames: Frames, sensor: Sensor) -> DepthVideo | PointVideo:
    """Return the people in a whole recording's raw frames, from their coming to their going."""
    return trimmed(clean_in_place(frames, sensor), sensor)


def trimmed(video: DepthVideo | PointVideo, sensor: Sensor) -> DepthVideo | PointVideo:
    """Return a video from when its people have come until they go, with their rest.

    Raises:
        InputError: If nobody is there, or they are mostly unseen.
    """
    return video.during(*presence(video.counts, spheres_of(video), sensor))


def persons_of(frames: Frames, sensor: Sensor) -> list[np.ndarray]:
    """Return the person at each pixel of a whole recording's raw depth maps, or 0."""
    cleaner = Cleaner(sensor)
    return cleaner.persons_within_limits(cleaner.measured_frames(_whole(frames)))


def scene_of(frames: Frames, sensor: Sensor, piece: int | None = None) -> DepthVideo | PointVideo:
    """Return every measured point of a recording's raw frames. The room's are of person 0.

    Args:
        piece: People are found in so many frames at a time. By default, in all at once.
    """
    cleaner = Cleaner(sensor)
    frames = cleaner.measured_frames(_whole(frames))
    piece, persons = piece or len(frames), []
    for start in range(0, len(frames), piece):
        persons += cleaner.persons_within_limits(frames[start : start + piece])
    return _video(frames, persons, replace(sensor, depth_range=None, box=None), cleaner.axes)


def fits_in_memory(frames: Frames) -> bool:
    """Return whether a recording's raw frames can be cleaned all at once."""
    return len(frames) <= MAX_FRAMES and _bytes_of(frames) <= MAX_BYTES_AT_ONCE


def presence(counts: np.ndarray, spheres: Sequence[Sphere], sensor: Sensor) -> tuple[slice, Rest]:
    """Return the frames in which someone is there, and their rest, counted from the first of them.

    Args:
        counts: (frames,), the points in each frame.
        spheres: The sphere around each frame's points.
        sensor: Says whether the whole scene is kept.

    Raises:
        InputError: If nobody is there, or they are mostly unseen.
    """
    if not counts.any():
        raise nobody_found(sensor)

    resting = resting_frame(spheres)
    stay = slice(0, len(spheres)) if sensor.whole_scene else stay_of(spheres, resting)
    seen, frames = np.count_nonzero(counts[stay]), stay.stop - stay.start
    if 2 * seen < frames and not sensor.whole_scene:
        raise InputError(
            f"it is mostly unseen: {seen} of its {frames} frames show someone. {IF_MOSTLY_UNSEEN}"
        )
    return stay, Rest(resting - stay.start, spheres[resting].centre, spheres[resting].radius)


def nobody_found(sensor: Sensor) -> InputError:
    """Return the error for a recording of which cleaning has left no point."""
    message = "no frame has any points"
    if not sensor.whole_scene:
        message += " of a person"
    if sensor.has_limits:
        message += f" within depth_range and box, at a --data.dataset.unit of {sensor.unit:g} m"
    if not (sensor.whole_scene or sensor.empty_room):
        message += (
            ": in a room, people are found by their motion, and nobody moves. If someone is there, "
            "pass a recording of the room without them as --data.dataset.empty_room"
        )
    if not sensor.whole_scene:
        message += ". To keep everything in view, pass --data.dataset.whole_scene true"
    return InputError(message)


def _whole(frames: Frames) -> list[np.ndarray]:
    """Return all of a recording's raw frames as `as_frame` does, or refuse too many."""
    require_frame_count(len(frames))
    if not fits_in_memory(frames):
        raise InputError(
            f"its frames take about {_bytes_of(frames):,} bytes, too many to hold at once"
        )
    return [as_frame(frame) for frame in frames]


def _probes(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return a few of the frames that have points, spread over the recording."""
    occupied = np.flatnonzero([frame.any() for frame in frames])
    return [frames[i] for i in evenly_spaced(occupied, PROBED_FRAMES)] if len(occupied) else []


def _only(frame: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return a depth map or a cloud with only the `kept` points."""
    return frame[kept] if is_cloud(frame) else frame * kept


def _video(
    frames: Sequence[np.ndarray], persons: Sequence[np.ndarray], sensor: Sensor, axes: str
) -> DepthVideo | PointVideo:
    """Return frames and their `persons` as a video, in a camera's axes and the kept unit."""
    if is_cloud(frames[0]):
        clouds = [sensor.kept_points(frame, axes) for frame in frames]
    else:
        camera = _camera_of(frames[0], sensor)
        maps = [sensor.kept_depth(depth, camera) for depth in frames]
        video = DepthVideo.crop(maps, camera, persons)
        if (matrix_of(axes) == np.eye(3)).all():
            return video
        clouds = [turned(video.cloud(frame).T, axes) for frame in range(len(frames))]
        persons = [video.persons_in(frame) for frame in range(len(frames))]
    counts = np.array([len(cloud) for cloud in clouds])
    return PointVideo(np.concatenate(clouds), counts, persons=np.concatenate(persons))


def _camera_of(depth: np.ndarray, sensor: Sensor) -> Pinhole:
    height, width = depth.shape
    return sensor.camera.fitted(width, height)


def _bytes_of(frames: Frames) -> int:
    """Return the size of all the frames, going by the first."""
    return len(frames) * np.asarray(frames[0]).nbytes


def _require_one_shape(frames: Sequence[np.ndarray]) -> None:
    shapes = sorted({frame.shape for frame in frames})
    if len(shapes) > 1:
        raise InputError(f"its frames have the shapes {shapes[0]} and {shapes[1]}")
