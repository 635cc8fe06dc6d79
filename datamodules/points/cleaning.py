"""From a camera's frames to the people in them: upright, and from their coming to their going.

A frame is a depth map (height, width) or a cloud (points, 3). What is not geometry is refused.
"""

from collections.abc import Sequence

import numpy as np

from datamodules.errors import InputError
from datamodules.formats.frames import Frames, is_organised
from datamodules.formats.source import MAX_FRAMES, require_frame_count
from datamodules.points.video import DepthVideo, PointVideo, Rest, spheres_of
from datamodules.scene.axes import NAMED, matrix_of, turned
from datamodules.scene.people import WARM_UP_FRAMES, PeopleFinder
from datamodules.scene.rest import Sphere, resting_frame, stay_of
from datamodules.scene.upright import corrected_axes
from datamodules.sensor import Camera, Pinhole, Sensor
from datamodules.signatures import evenly_spaced

MAX_COORDINATE = 1e9
MIN_PIXELS_ACROSS = 16
UNMEASURED = 2**16 - 1  # how some cameras mark a pixel that they could not measure
WIDENING = 257  # multiplying by it turns 8 bits into 16

PROBED_FRAMES = 4  # by which a recording's axes are judged, and whether it is cut out already
MIN_DISTANCE, USUAL_DISTANCE, MAX_DISTANCE = 0.2, 3.0, 8.0  # metres from a camera to what it sees
MAX_BYTES_AT_ONCE = 2**31  # 1,000 depth maps of 1280 x 720 fit


def as_frame(frame: np.ndarray) -> np.ndarray:
    """Return a raw frame as a depth map or a cloud, either of which has two axes.

    Raises:
        InputError: If it is neither.
    """
    frame = np.asarray(frame)
    if frame.dtype.kind not in "uif":
        raise InputError(f"it holds {frame.dtype} values, not numbers")
    if frame.ndim == 3 and frame.shape[2] in (3, 4) and frame.dtype.itemsize == 1:
        raise InputError("it holds colour pictures. Colourised depth is no longer geometry")

    if frame.ndim == 3 and frame.shape[2] == 1:
        frame = frame[..., 0]
    elif is_organised(frame.shape) and frame.dtype.kind == "f":
        frame = frame.reshape(-1, 3)

    if not frame.size:
        return np.zeros((0, 3), np.float32)
    if frame.ndim != 2 or (not is_cloud(frame) and min(frame.shape) < MIN_PIXELS_ACROSS):
        raise InputError(f"a frame is {frame.shape}, not (height, width) or (points, 3)")
    return frame


def is_cloud(frame: np.ndarray) -> bool:
    """Return whether a frame from `as_frame` is a cloud, and not a depth map."""
    return frame.shape[1] == 3


def require_depth(maps: Sequence[np.ndarray], sensor: Sensor) -> None:
    """Refuse maps whose values are too few or too small to be depth in the sensor's unit."""
    highest = max(float(np.max(depth, initial=0, where=depth < np.inf)) for depth in maps)
    if not highest:
        return

    is_small = highest * sensor.gain < 256
    if is_small and any((depth % 1 > 0).any() for depth in maps):
        advice = "If that is metres, pass --data.dataset.unit 1"
        raise InputError(f"its depth reaches only {highest:.3g}. {advice}")

    is_widened = highest % WIDENING == 0 and not any((depth % WIDENING).any() for depth in maps)
    if is_small or is_widened or maps[0].dtype.itemsize == 1:
        raise InputError("its depth has only 8 bits, as a picture for display has. Save it with 16")


def measured(frame: np.ndarray) -> np.ndarray:
    """Return a cloud without its points at NaN or the origin, or a depth map with 0 for those."""
    if is_cloud(frame):
        points = frame[np.isfinite(frame).all(1) & frame.any(1)]
        largest = abs(points).max(initial=0)
        if largest > MAX_COORDINATE:
            raise InputError(f"its coordinates reach {largest:.3g}, which is no place in any unit")
        return points
    if frame.dtype.kind == "f":
        return np.nan_to_num(frame.astype(np.float32), nan=0, posinf=0, neginf=0)
    return frame * (frame != UNMEASURED) if frame.max() == UNMEASURED else frame


def points_of(frame: np.ndarray, camera: Camera) -> np.ndarray:
    """Return all the measured points (n, 3) of a frame, in its own unit and axes."""
    frame = measured(frame)
    if is_cloud(frame):
        return frame.astype(float)

    height, width = frame.shape
    pinhole = camera.fitted(width, height)
    rows, columns = np.nonzero(frame)
    z = frame[rows, columns].astype(float)
    x = (columns - pinhole.cx) * z / pinhole.fx
    y = (rows - pinhole.cy) * z / pinhole.fy
    return np.stack([x, y, z], 1)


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
        self._keeps_everything = as_published or sensor.whole_scene
        self.axes = sensor.orientation
        self._finder = PeopleFinder()
        self._is_warmed_up = False
        self._has_settled_axes = False

    def clean_whole(self, frames: Sequence[np.ndarray]) -> DepthVideo | PointVideo:
        """Return the people of a whole recording, from when they have come until they go."""
        video = self.clean_piece(frames)
        if self._keeps_everything and video.counts.any():
            return video
        return trimmed(video, self.sensor)

    def clean_piece(self, frames: Sequence[np.ndarray]) -> DepthVideo | PointVideo:
        """Return the people in the next frames of a recording, with every frame in its place."""
        if not all(map(is_cloud, frames)):
            _require_one_shape(frames)
            require_depth(frames, self.sensor)
        frames = [measured(frame) for frame in frames]

        occupied = np.flatnonzero([frame.any() for frame in frames])
        probes = (
            [frames[i] for i in evenly_spaced(occupied, PROBED_FRAMES)] if len(occupied) else []
        )
        if not self._has_settled_axes:
            self.settle_axes(probes)
        if self._keeps_everything or all(map(self._is_cut_out, probes)):
            return self._video(frames)

        if not self._is_warmed_up:
            for frame in frames[:WARM_UP_FRAMES]:
                self._people(frame, self._finder)
            self._is_warmed_up = True
        people = self._video([self._people(frame, self._finder) for frame in frames])

        # Whatever the user's own limits have cut out of the room is taken on trust.
        if not people.counts.any() and self.sensor.has_limits and self._limits_cut_out(probes):
            return self._video(frames)
        return people

    def clean_frame(self, frame: np.ndarray) -> DepthVideo | PointVideo:
        """Return the people in the next frame of a stream, as a video of one frame."""
        frame = measured(frame)
        if not self._has_settled_axes and frame.any():
            if not is_cloud(frame):  # later on, a hand near the camera is no sign of 8 bits
                require_depth([frame], self.sensor)
            self.settle_axes([frame])
        kept = frame if self.sensor.whole_scene else self._people(frame, self._finder)
        return self._video([kept])

    def settle_axes(self, frames: Sequence[np.ndarray]) -> None:
        """Take the axes that these frames show the recording to have.

        Raises:
            InputError: If the body is not upright in front of the camera, and the axes may not
                simply be corrected.
        """
        if not frames:
            return
        sensor = self.sensor
        if not (sensor.surely_upright or sensor.whole_scene):
            clouds = [points_of(frame, sensor.camera) for frame in frames]
            distance = float(np.median(np.linalg.norm(np.concatenate(clouds), axis=1)))
            # A model's unit may not be this camera's, and nothing else depends on it.
            is_plausible = MIN_DISTANCE < distance * sensor.unit < MAX_DISTANCE
            unit = sensor.unit if is_plausible else USUAL_DISTANCE / distance
            if found := corrected_axes(clouds, self.axes, unit):
                self._require_correctable(found)
                self.axes = found
        self._has_settled_axes = True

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

    def _is_cut_out(self, frame: np.ndarray) -> bool:
        """Return whether a frame holds nothing but people."""
        return np.array_equal(self._people(frame, PeopleFinder()), frame)

    def _limits_cut_out(self, frames: Sequence[np.ndarray]) -> bool:
        """Return whether the sensor's limits leave nothing of the room in these frames."""
        limited = self._video(frames)
        clouds = (limited.cloud(frame).T for frame in range(len(frames)))
        return all(PeopleFinder().in_cloud(cloud).all() for cloud in clouds)

    def _people(self, frame: np.ndarray, finder: PeopleFinder) -> np.ndarray:
        """Return a frame with only the points that the `finder` takes for people."""
        if is_cloud(frame):
            return frame[finder.in_cloud(turned(frame, self.axes))]
        camera = self._camera_of(frame)
        return frame * finder.in_depth(frame, camera.fx, camera.cx, camera.cy)

    def _video(self, frames: Sequence[np.ndarray]) -> DepthVideo | PointVideo:
        """Return frames within the sensor's limits, in a camera's axes."""
        sensor = self.sensor
        if is_cloud(frames[0]):
            clouds = [sensor.kept_points(frame, self.axes) for frame in frames]
        else:
            camera = self._camera_of(frames[0])
            video = DepthVideo.crop([sensor.kept_depth(depth, camera) for depth in frames], camera)
            if (matrix_of(self.axes) == np.eye(3)).all():
                return video
            clouds = [turned(video.cloud(frame).T, self.axes) for frame in range(len(frames))]
        return PointVideo(np.concatenate(clouds), np.array([len(cloud) for cloud in clouds]))

    def _camera_of(self, depth: np.ndarray) -> Pinhole:
        height, width = depth.shape
        return self.sensor.camera.fitted(width, height)


def clean_recording(frames: Frames, sensor: Sensor) -> DepthVideo | PointVideo:
    """Return the people in a whole recording's raw frames, from their coming to their going."""
    require_frame_count(len(frames))
    if not fits_in_memory(frames):
        raise InputError(
            f"its frames take about {_bytes_of(frames):,} bytes, too many to hold at once"
        )
    return Cleaner(sensor).clean_whole([as_frame(frame) for frame in frames])


def trimmed(video: DepthVideo | PointVideo, sensor: Sensor) -> DepthVideo | PointVideo:
    """Return a video from when its people have come until they go, with their rest.

    Raises:
        InputError: If nobody is there, or they are mostly unseen.
    """
    return video.during(*presence(video.counts, spheres_of(video), sensor))


def scene_of(frames: Frames, sensor: Sensor) -> DepthVideo | PointVideo:
    """Return every measured point of a recording's raw frames. The room's are of person 0."""
    cleaner, raw = Cleaner(sensor), [measured(as_frame(frame)) for frame in frames]
    cleaner.clean_piece(raw)
    finder = PeopleFinder()
    everything = Cleaner(Sensor(camera=sensor.camera, unit=sensor.unit))
    everything.axes = cleaner.axes
    video = everything._video(raw)
    if isinstance(video, DepthVideo):
        persons = [(cleaner._people(frame, finder) > 0).astype(np.uint16) for frame in raw]
        return DepthVideo.crop(
            [everything.sensor.kept_depth(d, video.camera) for d in raw], video.camera, persons
        )
    return video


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
        raise InputError(f"it is mostly unseen: {seen} of its {frames} frames show someone")
    return stay, Rest(resting - stay.start, spheres[resting].centre, spheres[resting].radius)


def nobody_found(sensor: Sensor) -> InputError:
    """Return the error for a recording of which cleaning has left no point."""
    message = "no frame has any points"
    if not sensor.whole_scene:
        message += " of a person"
    if sensor.has_limits:
        message += f" within depth_range and box, at a --data.dataset.unit of {sensor.unit:g} m"
    if not sensor.whole_scene:
        message += ". To keep everything in view, pass --data.dataset.whole_scene true"
    return InputError(message)


def _bytes_of(frames: Frames) -> int:
    """Return the size of all the frames, going by the first."""
    return len(frames) * np.asarray(frames[0]).nbytes


def _require_one_shape(frames: Sequence[np.ndarray]) -> None:
    shapes = sorted({frame.shape for frame in frames})
    if len(shapes) > 1:
        raise InputError(f"its frames have the shapes {shapes[0]} and {shapes[1]}")
