"""Drawing the frames of a recording, as pictures, strips and animations.

Every picture of points or joints is drawn here. Coordinates have x to the right, y up and z away,
as `Preprocessor.drawable` returns them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from io import BytesIO
from typing import NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.colors import to_rgb
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import minimum_filter
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from datamodules.description import Description, SkeletonDescription
from datamodules.skeletons.joint_order import likely_bones
from datamodules.skeletons.layouts import names_of
from lightning_app.report.figures import BLUE, GREEN, evenly_spaced, installed_fonts

ROOM = 0  # in the place of a person's number
PERSON_COLOURS = (BLUE, GREEN, "#aa4499", "#8a8a1e", "#332288", "#8c510a")
ROOM_COLOUR = "#909090"
MARK_COLOUR = "#ff6a00"
TEXT_COLOUR = "#222222"

# A GIF has 256 colours. Each of ours gets a ramp of shades, from dark through itself to white.
RAMPS = (ROOM_COLOUR, *PERSON_COLOURS, MARK_COLOUR)
SHADES = 28
PURE_SHADE = 9
WHITE = SHADES - 1
ROOM_SHADES = (23, 9)  # of the nearest part, which is paler, and of the farthest
OUTLINE_SHADE = 6  # of the room, just behind something that is nearer by the next share
OUTLINE_STEP = 0.09  # of the scene's depth
PERSON_SHADES = (20, 3)
LEFT_SHADE = 17  # of a skeleton's left limbs
PERSON_RELIEF = 0.25  # of a person's size: the distance over which their shade reaches its limit

MARGIN = 0.05  # of a picture's height
STRAY_SHARE = 0.002  # of a frame's points on each side, which may fall outside the picture
FITTED_POINTS = 2000  # of each body, by which a picture is fitted
MAX_VIEW_TANGENT = 3  # points that spread wider than this were not seen from the origin
POINT_SIZES = 2, 9  # the least and the most pixels across a point
SUPERSAMPLING = 2  # Pillow draws no smooth lines, so they are drawn larger and shrunk
# Skeletons in 3D are seen from a little aside and above, so that their depth shows.
OBLIQUE = Rotation.from_euler("yx", [-20, -10], degrees=True).as_matrix()


class Snapshot(NamedTuple):
    """All that one frame shows.

    Attributes:
        bodies: The points or the joints (n, 3) of each person by their number, and of the `ROOM`.
            A joint at NaN is not drawn.
        marks: The places (m, 3) that get a mark.
    """

    bodies: Mapping[int, np.ndarray]
    marks: np.ndarray = np.zeros((0, 3))


def snapshots_of(clip: np.ndarray) -> list[Snapshot]:
    """Return the frames of a clip (people, frames, points or joints, 3)."""
    return [Snapshot(dict(enumerate(people, 1))) for people in clip.swapaxes(0, 1)]


class Painter:
    """Draws frames from one point of view and at one scale, so that the picture stands still.

    Args:
        snapshots: The frames that the picture must hold.
        dataset: The description of their recording, which gives a skeleton's bones.
        max_size: The greatest width and height of a picture, in pixels.
        fills: Give a picture that size, however narrow or low its content is.

    Attributes:
        size: The width and the height of each picture.
    """

    def __init__(
        self,
        snapshots: Iterable[Snapshot],
        dataset: Description,
        max_size: tuple[int, int],
        fills: bool = False,
    ) -> None:
        bodies, fullest = [], np.zeros((0, 3))
        for snapshot in snapshots:
            for xyz in snapshot.bodies.values():
                bodies.append(_thinned(xyz))
                fullest = max(fullest, xyz, key=len)
        seen = [xyz for xyz in map(_finite, bodies) if len(xyz)] or [np.zeros((1, 3))]
        points = np.concatenate(seen)

        self._skeleton = None
        if isinstance(dataset, SkeletonDescription):
            self._skeleton = _Skeleton.of(dataset, bodies)
        self._is_oblique = self._skeleton is not None and bool(np.ptp(points[:, 2]))
        self._has_perspective = self._skeleton is None and _faces_origin(points)
        self._distances = np.quantile(points[:, 2], (0.01, 0.99))

        limits = np.array([self._limits(xyz) for xyz in seen])
        low, high = limits[:, 0].min(0), limits[:, 1].max(0)
        margins = 2 * MARGIN * max_size[1]
        extents = (high - low).clip(1e-6)
        self._centre = (low + high) / 2
        self._scale = ((np.array(max_size) - margins) / extents).min()
        width, height = np.rint(extents * self._scale + margins).astype(int).tolist()
        shortest = max_size[1] // 2
        self.size = max_size if fills else (max(width, shortest), max(height, shortest))

        self._pen_width = max(max_size[1] / 110, 1.5)
        self._point_size = 1 if self._skeleton else self._gap_between(fullest)

    def paint(self, snapshot: Snapshot) -> Image.Image:
        """Return the picture of one frame."""
        if self._skeleton:
            return self._paint_skeletons(snapshot, self._skeleton)

        picture = self._paint_points(snapshot)
        pen = ImageDraw.Draw(picture)
        for pixel in self._pixels(snapshot.marks).round().tolist():
            pen.circle(pixel, round(self._pen_width), MARK_COLOUR)
        return picture

    def strip(self, snapshots: Sequence[Snapshot]) -> Image.Image:
        """Return the pictures of some frames, side by side."""
        pictures = [np.asarray(self.paint(snapshot)) for snapshot in snapshots]
        return Image.fromarray(np.hstack(pictures))

    def _projected(self, xyz: np.ndarray) -> np.ndarray:
        """Return where points (n, 3) lie in the picture's plane (n, 2), whose y points down."""
        if self._is_oblique:
            xyz = xyz @ OBLIQUE.T
        across, down = xyz[:, 0], -xyz[:, 1]
        if self._has_perspective:
            distance = xyz[:, 2].clip(1e-6)
            across, down = across / distance, down / distance
        return np.stack([across, down], 1)

    def _limits(self, xyz: np.ndarray) -> np.ndarray:
        """Return the two corners (2, 2) of the projected points (n, 3), less any strays."""
        return np.quantile(self._projected(xyz), (STRAY_SHARE, 1 - STRAY_SHARE), axis=0)

    def _pixels(self, xyz: np.ndarray) -> np.ndarray:
        """Return the column and the row (n, 2) of each point (n, 3)."""
        return (self._projected(xyz) - self._centre) * self._scale + np.array(self.size) / 2

    def _gap_between(self, cloud: np.ndarray) -> int:
        """Return the pixels from one of a cloud's points to the next, which a point must cover."""
        pixels = self._pixels(cloud)
        distances, _ = KDTree(pixels, balanced_tree=False).query(_thinned(pixels), [4])
        gap = np.median(distances) if len(pixels) else np.inf  # to the third neighbour
        return math.ceil(np.clip(gap, *POINT_SIZES))

    def _paint_points(self, snapshot: Snapshot) -> Image.Image:
        """Return a picture in which each pixel has the colour of the nearest point on it."""
        width, height = self.size
        near, far = self._distances

        # A distance stands in the high bits and a colour in the low eight, so the least one wins.
        nearest = np.full(height * width, 2**30 | WHITE, np.int32)
        for person, xyz in snapshot.bodies.items():
            columns, rows = self._pixels(xyz).T
            inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
            indices = rows[inside].astype(int) * width + columns[inside].astype(int)

            distances = ((xyz[:, 2] - near) / (far - near or 1)).clip(-1, 2)
            colours = SHADES * _ramp_of(person) + _shades(person, xyz, distances)
            keys = (distances * 2**16).astype(np.int32) << 8 | colours
            np.minimum.at(nearest, indices, keys[inside])

        grown = minimum_filter(nearest.reshape(height, width), self._point_size)
        colours, steps = grown.astype(np.uint8), (grown - minimum_filter(grown, 3)) >> 8
        colours[(colours < WHITE) & (steps > OUTLINE_STEP * 2**16)] = OUTLINE_SHADE

        picture = Image.fromarray(colours)
        picture.putpalette(_palette().tobytes())
        return picture.convert("RGB")

    def _paint_skeletons(self, snapshot: Snapshot, skeleton: "_Skeleton") -> Image.Image:
        width, height = self.size
        picture = Image.new("RGB", (SUPERSAMPLING * width, SUPERSAMPLING * height), "white")
        pen, thickness = ImageDraw.Draw(picture), SUPERSAMPLING * self._pen_width

        for person, xyz in snapshot.bodies.items():
            pixels = SUPERSAMPLING * self._pixels(xyz)
            is_seen = (abs(pixels) < 2**15).all(1)  # Pillow overflows on a place far outside
            shades = np.where(skeleton.is_left, LEFT_SHADE, PURE_SHADE)
            colours = [colour_of(person, shade) for shade in shades]

            for inner, outer in skeleton.bones:
                if is_seen[inner] and is_seen[outer]:
                    pen.line([*pixels[inner], *pixels[outer]], colours[outer], round(thickness))
            for joint in np.flatnonzero(is_seen):
                pen.circle(pixels[joint].tolist(), 1.1 * thickness, colours[joint])

        for pixel in SUPERSAMPLING * self._pixels(_finite(snapshot.marks)):
            pen.circle(pixel.tolist(), 2.1 * thickness, MARK_COLOUR)
        return picture.reduce(SUPERSAMPLING)


class _Skeleton(NamedTuple):
    """The `bones` of a skeleton as pairs of joints, and whether each joint `is_left`."""

    bones: Sequence[Sequence[int]]
    is_left: list[bool]

    @classmethod
    def of(cls, dataset: SkeletonDescription, poses: Sequence[np.ndarray]) -> "_Skeleton":
        """Return a data set's skeleton. Bones that it does not name are found in the `poses`."""
        names = names_of(dataset.layout) or [""] * dataset.joints
        bones = dataset.connections
        if not dataset.bones and 2 * len(bones) < dataset.joints and poses:
            bones = likely_bones(np.array(poses)[evenly_spaced(len(poses), 100)])
        return cls(bones, [name.casefold().startswith("left") for name in names])


def _finite(xyz: np.ndarray) -> np.ndarray:
    return xyz[np.isfinite(xyz).all(1)]


def _thinned(points: np.ndarray) -> np.ndarray:
    """Return a copy of evenly spread ones of the `points`, and at most `FITTED_POINTS`."""
    return points[:: len(points) // FITTED_POINTS + 1].copy()


def _faces_origin(points: np.ndarray) -> bool:
    """Return whether nearly all `points` (n, 3) lie in the view of a camera at the origin."""
    is_in_view = abs(points[:, :2]).max(1) < MAX_VIEW_TANGENT * points[:, 2]
    return bool(is_in_view.mean() > 1 - STRAY_SHARE)


def _shades(person: int, xyz: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the shade (n,) of each point (n, 3) of a person or the room.

    Args:
        distances: (n,), from 0 for the scene's nearest part to 1 for its farthest.
    """
    if person == ROOM:
        return np.interp(distances, (0, 1), ROOM_SHADES).round().astype(np.int32)

    sample = _thinned(xyz)
    size = np.ptp(np.quantile(sample, (0.02, 0.98), axis=0), axis=0).max() or 1
    behind = (xyz[:, 2] - np.median(sample[:, 2])) / (PERSON_RELIEF * size)
    nearest, farthest = PERSON_SHADES
    return np.interp(behind, (-1, 0, 1), (nearest, PURE_SHADE, farthest)).round().astype(np.int32)


# Colours and text


def _ramp_of(person: int) -> int:
    return 0 if person == ROOM else 1 + (person - 1) % len(PERSON_COLOURS)


@cache
def _palette() -> np.ndarray:
    """Return the shades of all the ramps, and then the text's colour, as uint8 (colours, 3)."""
    ramps = []
    for colour in map(to_rgb, RAMPS):
        stops = np.array([np.multiply(colour, 0.35), colour, (1, 1, 1)])
        ramp = [np.interp(range(SHADES), (0, PURE_SHADE, SHADES - 1), each) for each in stops.T]
        ramps.append(np.transpose(ramp))
    return (255 * np.vstack([*ramps, to_rgb(TEXT_COLOUR)])).round().astype(np.uint8)


def colour_of(person: int, shade: int = PURE_SHADE) -> tuple[int, ...]:
    """Return the red, green and blue of a person or of the `ROOM`."""
    return tuple(_palette()[SHADES * _ramp_of(person) + shade].tolist())


@lru_cache(maxsize=256)
def lettering(text: str, size: int) -> tuple[str, ImageFont.FreeTypeFont]:
    """Return a text as it can be drawn, and the installed font that has most of its characters.

    Any other character becomes its escape, so that two names never look alike.
    """
    lacking = {}
    for name in installed_fonts():
        path = font_manager.findfont(name)
        font = font_manager.get_font(path)
        lacking[path] = {each for each in text if not font.get_char_index(ord(each))}

    path = min(lacking, key=lambda path: len(lacking[path]))
    escapes = {ord(each): ascii(each)[1:-1] for each in lacking[path]}
    return text.translate(escapes), ImageFont.truetype(path, size)


# Animations


def gif_of(pictures: Iterable[Image.Image], times: np.ndarray) -> bytes:
    """Return a looping GIF.

    Args:
        times: (pictures + 1,), the second at which each picture appears, and then the end.
    """
    palette = Image.new("P", (1, 1))
    palette.putpalette(_palette().tobytes())

    frames: list[Image.Image] = []
    for picture in pictures:
        indices = np.array(picture.quantize(palette=palette, dither=Image.Dither.NONE))
        indices[np.asarray(picture.convert("L")) == 255] = WHITE  # quantize is not exact
        if frames:
            # A GIF stores the pixels that change, so a camera's noise would be most of its size.
            before = np.asarray(frames[-1])
            is_noise = (abs(indices.astype(np.int16) - before) == 1) & (indices != WHITE)
            indices = np.where(is_noise, before, indices)
        frames.append(Image.fromarray(indices))
        frames[-1].putpalette(_palette().tobytes())

    # A GIF counts in hundredths of a second, and viewers slow down a frame of under two.
    milliseconds = 10 * np.diff(np.rint(100 * (times - times[0]))).clip(2, 2**16 - 1).astype(int)
    durations = milliseconds.tolist() if len(frames) > 1 else int(milliseconds[0])
    file = BytesIO()
    frames[0].save(file, "gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()
