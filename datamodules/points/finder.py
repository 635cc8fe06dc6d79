"""The one finder of people, for depth maps and clouds, in training, `predict` and streams."""

from collections.abc import Sequence

import numpy as np

from datamodules.description import DepthDescription
from datamodules.errors import InputError
from datamodules.formats.source import naming
from datamodules.points.raw import as_frame, has_point, is_cloud, measured
from datamodules.scene.axes import turned
from datamodules.scene.cutouts import CutOutFinder, is_full, is_room
from datamodules.scene.grid import Grid, GridLayout, grid_of_cloud, grid_of_depth
from datamodules.scene.people import RoomFinder
from datamodules.scene.room import MovingCameraError
from datamodules.sensor import Sensor

EMPTY_ROOM_FRAMES = 30  # no more are read


class PeopleFinder:
    """Takes the `measured` frames of one recording in order, and numbers the people in them.

    The first frames that have points decide whether the recording is a room or is cut out.

    Args:
        sensor: What made the recording.
        axes: Where the x, y and z of its clouds point.
    """

    def __init__(self, sensor: Sensor, axes: str) -> None:
        self.axes = axes
        self._sensor = sensor
        self._finder: RoomFinder | CutOutFinder | None = None
        self._form: tuple[int, ...] = ()

    def find(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the number of the person at each point of the next frames, or 0.

        Raises:
            InputError: If the camera moves. A stream may go on, and its room is learned anew.
        """
        occupied = [frame for frame in frames if frame.any()]
        if occupied and not self._suits(occupied[0]):
            self._start(occupied)
        persons = iter(self._find(occupied))
        return [
            next(persons) if frame.any() else np.zeros(has_point(frame).shape, np.uint16)
            for frame in frames
        ]

    def grid_of(self, frame: np.ndarray, layout: GridLayout | None = None) -> Grid:
        """Return the grid of a frame. A cloud's has the `layout`, or else one of its own."""
        if is_cloud(frame):
            return grid_of_cloud(turned(frame, self.axes), layout)
        height, width = frame.shape
        camera = self._sensor.camera.fitted(width, height)
        return grid_of_depth(frame, camera.fx, camera.cx, camera.cy)

    def _find(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        finder = self._finder
        if finder is None:
            return []
        try:
            persons = finder.find(self.grid_of(frame, finder.layout) for frame in frames)
        except MovingCameraError as error:
            self._finder = None
            if self._sensor.empty_room:
                raise InputError(f"{self._empty_room} has another view, or {error}") from error
            raise
        return [each * has_point(frame) for each, frame in zip(persons, frames, strict=True)]

    def _suits(self, frame: np.ndarray) -> bool:
        """Return whether a frame can go on from the earlier ones.

        A camera that is warming up may give a first frame that is empty enough to look cut out.
        """
        if self._finder is None or _form_of(frame) != self._form:
            return False
        if isinstance(self._finder, RoomFinder):
            return True
        is_crowded = is_cloud(frame) or np.count_nonzero(frame) > frame.size / 2
        return not (is_crowded and is_full(self.grid_of(frame)))

    def _start(self, frames: Sequence[np.ndarray]) -> None:
        """Choose the finder for a recording, by its first `frames` that have points."""
        self._form = _form_of(frames[0])
        sizes = np.array([np.count_nonzero(frame) for frame in frames])
        usual = self.grid_of(frames[np.argsort(sizes)[len(frames) // 2]])
        if not (self._sensor.empty_room or is_room(usual)):
            self._finder = CutOutFinder()
            return

        first = self.grid_of(frames[int(np.argmax(sizes > np.median(sizes) / 2))], usual.layout)
        empty_room = [self.grid_of(frame, usual.layout) for frame in self._read_empty_room()]
        self._finder = RoomFinder(first, empty_room)

    def _read_empty_room(self) -> list[np.ndarray]:
        """Return the first frames of the sensor's recording of the empty room, if it has one."""
        dataset = self._sensor
        if not (isinstance(dataset, DepthDescription) and dataset.empty_room):
            return []
        try:
            with naming(dataset.empty_source), dataset.reader.open(dataset.empty_source) as raw:
                frames = [measured(as_frame(frame)) for frame in raw[:EMPTY_ROOM_FRAMES]]
        except InputError as error:
            raise InputError(f"--data.dataset.empty_room {error}") from error

        frames = [frame for frame in frames if frame.any()]
        if {_form_of(frame) for frame in frames} != {self._form}:
            raise InputError(f"{self._empty_room} has no frames of this recording's kind and size")
        return frames

    @property
    def _empty_room(self) -> str:
        return f"--data.dataset.empty_room {self._sensor.empty_room}"


def _form_of(frame: np.ndarray) -> tuple[int, ...]:
    """Return what all the frames of one camera share: a depth map's shape, or () for clouds."""
    return () if is_cloud(frame) else frame.shape
