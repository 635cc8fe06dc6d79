"""What recorded a depth map or a cloud: its camera, its unit, its axes, and the part to keep."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from datamodules.errors import InputError
from datamodules.scene.axes import matrix_of, name_of, turned
from datamodules.validation import Role

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

MILLIMETRE = 0.001
DEFAULT_FOCAL_LENGTH = 0.875  # of the width, as in a Kinect v1: 60 degrees across
MAX_PIXELS_ACROSS = 4096
MAX_ASPECT_RATIO = 2

# The right-handed axes that each value of the setting `up` stands for. The axis that points away
# from the camera is z or, where z is vertical, y.
AXES_WITH_UP: dict[Axis, str] = {
    "x": "up-right-forward",
    "y": "left-up-forward",
    "z": "right-forward-up",
    "-x": "down-left-forward",
    "-y": "right-down-forward",
    "-z": "left-forward-down",
}


def chosen_axes(axes: str | None, up: Axis, default_up: Axis) -> str | None:
    """Return the axes that the settings `axes` and `up` choose, or None if both are defaults.

    `up` is only a shorter way to give `axes`, and this is where it becomes that.

    Raises:
        ValueError: If both are given, or `axes` names no axes.
    """
    if axes is None:
        return None if up == default_up else AXES_WITH_UP[up]
    if up != default_up:
        raise ValueError(f"axes is {axes} and up is {up}. Give up={default_up}, or axes=null")
    matrix_of(axes)
    return axes


class Pinhole(NamedTuple):
    """A pinhole camera whose picture size and intrinsics are all known, in pixels."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float


@dataclass(frozen=True)
class Camera:
    """A pinhole camera, with x to the right, y down and z away from it.

    Args:
        width: Columns of a depth map. By default, any.
        height: Rows of a depth map. By default, any.
        fx: Horizontal focal length, in pixels. By default 0.875 of the width.
        fy: Vertical focal length, in pixels. By default fx.
        cx: Column of the principal point. By default the middle.
        cy: Row of the principal point. By default the middle.
    """

    width: Annotated[int | None, Field(ge=1, le=MAX_PIXELS_ACROSS)] = None
    height: Annotated[int | None, Field(ge=1, le=MAX_PIXELS_ACROSS)] = None
    fx: Positive | None = None
    fy: Positive | None = None
    cx: Finite | None = None
    cy: Finite | None = None

    def fitted(self, width: int, height: int) -> Pinhole:
        """Return this camera for depth maps of the given size, with its defaults filled in.

        Raises:
            InputError: If the camera has another size, or the size is beyond the limit.
        """
        claim = f"it claims frames of {width} x {height} pixels"
        expected_width, expected_height = self.width or width, self.height or height
        if (expected_width, expected_height) != (width, height):
            raise InputError(
                f"{claim}, and the camera's are {expected_width} x {expected_height} "
                "(--data.dataset.camera)"
            )
        if min(width, height) <= 0 or max(width, height) > MAX_PIXELS_ACROSS:
            raise InputError(f"{claim}, and the limit is {MAX_PIXELS_ACROSS} x {MAX_PIXELS_ACROSS}")

        fx = self.fx or self.fy or DEFAULT_FOCAL_LENGTH * width
        cx = width / 2 if self.cx is None else self.cx
        cy = height / 2 if self.cy is None else self.cy
        return Pinhole(width, height, fx, self.fy or fx, cx, cy)


@dataclass(frozen=True)
class ResizableCamera(Camera):
    """A trained model's camera, which also accepts depth maps of another size.

    Attributes:
        for_other_sizes: What the user has said about the new camera. If that is nothing, a picture
            is taken to have the same field of view along its longer side. A focal length that is
            wrong by a third changes hardly any label.
    """

    for_other_sizes: Camera = field(default_factory=Camera)

    def fitted(self, width: int, height: int) -> Pinhole:
        if not (self.width and self.height) or (self.width, self.height) == (width, height):
            return super().fitted(width, height)
        if self.for_other_sizes != Camera():
            return self.for_other_sizes.fitted(width, height)
        if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
            raise InputError(
                f"its frames are {width} x {height} pixels, which is no camera's shape. An array "
                "must be (frames, height, width). If it is, give --data.dataset.camera.fx"
            )

        trained = super().fitted(self.width, self.height)
        zoom = max(width, height) / max(trained.width, trained.height)
        cx, cy = trained.cx * width / trained.width, trained.cy * height / trained.height
        return Camera(fx=zoom * trained.fx, fy=zoom * trained.fy, cx=cx, cy=cy).fitted(
            width, height
        )


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """How to read depth maps and point clouds.

    Args:
        camera: The camera of the depth maps.
        unit: Metres in one unit of depth, or of a coordinate.
        axes: A camera's name, such as kinect or ros, or where x, y and z point, as in
            right-up-back. By default right-down-forward, unless a recording shows otherwise.
        up: In place of `axes`: the axis that points up, in a scene that lies along z or y.
        surely_upright: Accept a body that looks head down, or is not in front of the camera.
        whole_scene: Keep floor, walls and furniture, and the frames in which nobody is there.
        empty_room: A recording of the same view with nobody in it. People then need not move.
        depth_range: Keep only the points whose depth, or z, is within [near, far], in metres.
        box: Keep only the points within [[x, x], [y, y], [z, z]], in metres and the file's axes.
    """

    camera: Annotated[Camera, Role.SENSOR] = field(default_factory=Camera)
    unit: Annotated[Positive, Role.SENSOR] = MILLIMETRE
    axes: Annotated[str | None, Role.SENSOR] = None
    up: Annotated[Axis, Role.SENSOR] = "-y"
    surely_upright: Annotated[bool, Role.SENSOR] = False
    whole_scene: Annotated[bool, Role.SENSOR] = False
    empty_room: Annotated[str | None, Role.SENSOR] = None
    depth_range: Annotated[list[float] | None, Role.SENSOR] = None
    box: Annotated[list[list[float]] | None, Role.SENSOR] = None

    def __post_init__(self) -> None:
        if self.depth_range is not None and not _is_interval(self.depth_range):
            raise ValueError("depth_range must be [near, far]")
        if self.box is not None and not (len(self.box) == 3 and all(map(_is_interval, self.box))):
            raise ValueError("box must be [low, high] for each of x, y and z")
        if self.empty_room and self.whole_scene:
            raise ValueError("empty_room has no effect with whole_scene. Remove one of them")
        chosen_axes(self.axes, self.up, "-y")

    @property
    def given_axes(self) -> str | None:
        """The axes that the user has given, or None if they are left to each recording."""
        return chosen_axes(self.axes, self.up, "-y")

    @property
    def orientation(self) -> str:
        """The axes that a recording is taken to have, unless it shows otherwise."""
        return self.given_axes or "opencv"

    @property
    def has_limits(self) -> bool:
        """Whether `depth_range` or `box` cuts points away."""
        return bool(self.depth_range or self.box)

    @property
    def gain(self) -> float:
        """The factor from a file's unit to the kept one.

        Kept depths are whole numbers, so a unit of a centimetre or more becomes millimetres.
        """
        return self.unit / MILLIMETRE if self.unit >= 10 * MILLIMETRE else 1

    @property
    def conversion(self) -> dict[str, Any]:
        """The settings that decide what a file becomes, bar `whole_scene` and `surely_upright`.

        Cache folders are named by the JSON of this dict, so its keys, their order and the types of
        its numbers must not change. That is also why it keeps `up` apart from `axes`.
        """
        settings = asdict(self.camera)
        for name in ("fx", "fy", "cx", "cy"):
            if settings[name] is not None:
                settings[name] = float(settings[name])
        if self.axes:
            settings["axes"] = name_of(matrix_of(self.axes))

        if self.empty_room:
            settings["empty_room"] = self.empty_room

        if self.gain != 1 or self.up != "-y" or self.has_limits:
            settings |= {"unit": float(self.unit), "up": self.up}
            for name, limits in (("range", self.depth_range), ("box", self.box)):
                settings[name] = np.array(limits, float).tolist() if limits else None
        return settings

    def kept_depth(self, depth: np.ndarray, camera: Pinhole) -> np.ndarray:
        """Return a depth map (height, width) as uint16, with 0 for each point beyond the limits."""
        if self.has_limits:
            depth = depth * self._pixels_within_limits(depth, camera)
        if self.gain != 1 or depth.dtype.kind == "f":
            depth = np.rint(depth * np.float32(self.gain))

        if depth.dtype != np.uint16 and not 0 <= depth.min() <= depth.max() < 2**16:
            raise InputError(
                f"its depth runs from {depth.min():g} to {depth.max():g}, outside 0 to 65535. "
                "See --data.dataset.unit and depth_range"
            )
        return depth.astype(np.uint16, copy=False)

    def kept_points(self, cloud: np.ndarray, axes: str) -> np.ndarray:
        """Return the points within the limits, as float32 (n, 3) in a camera's axes."""
        kept = cloud[self.points_within_limits(cloud, axes)]
        return turned(kept.astype("<f4") * np.float32(self.gain), axes)

    def points_within_limits(self, cloud: np.ndarray, axes: str) -> np.ndarray:
        """Return which points (points,) of a cloud lie within the limits.

        Args:
            cloud: (points, 3), as the file holds them.
            axes: The axes that the file has.
        """
        kept = np.ones(len(cloud), bool)
        if self.box:
            for values, interval in zip(cloud.T, self.box, strict=True):
                kept &= _is_within(values * self.unit, interval)
        if self.depth_range:
            # With `up`, the range is documented to limit the file's own z.
            seen = turned(cloud, axes) if self.up == "-y" else cloud
            kept &= _is_within(seen[:, 2] * self.unit, self.depth_range)
        return kept

    def _pixels_within_limits(self, depth: np.ndarray, camera: Pinhole) -> np.ndarray:
        z = depth * self.unit
        kept = np.ones(depth.shape, bool)
        if self.depth_range:
            kept &= _is_within(z, self.depth_range)
        if self.box:
            x = (np.arange(camera.width) - camera.cx) / camera.fx * z
            y = (np.arange(camera.height)[:, None] - camera.cy) / camera.fy * z
            for values, interval in zip((x, y, z), self.box, strict=True):
                kept &= _is_within(values, interval)
        return kept


def _is_interval(pair: Sequence[float]) -> bool:
    return len(pair) == 2 and pair[0] < pair[1]


def _is_within(values: np.ndarray, interval: Sequence[float]) -> np.ndarray:
    low, high = interval
    return (low <= values) & (values <= high)
