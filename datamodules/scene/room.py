"""The room that a fixed camera sees: each cell's farthest lasting depth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datamodules.compiling import jit
from datamodules.errors import InputError
from datamodules.scene.bodies import without_annexes
from datamodules.scene.grid import JUMP, GridLayout, dilate, surfaces_in
from datamodules.scene.planes import cells_on, find_planes

SAME = 0.03  # depths that differ by a smaller share are of one surface
MOVED = 0.06  # a cell that is nearer than the room by this share has surely moved
LASTING_FRAMES = 3
MAX_FLICKERS = 3  # a surface that comes back so often out of a hole is really there
FLICKER_FRAMES = 5  # a surface that flickers is gone for no longer, on average
MEMORY_FRAMES = 100  # over which a depth is averaged, and a hole is judged
FAR = 4.5  # metres. Sizes are judged as if nine tenths of any room were nearer than this
TILE = 10  # cells along a side of the squares in which a camera's motion is judged


class _History(NamedTuple):
    """What the frames so far have shown in each cell. Every array is (rows, columns) float32.

    Attributes:
        depth: The room's inverse depth, which `support` frames have shown with this `noise`.
        rival: An inverse depth behind that, which the last `rival_support` frames have shown.
        holes: The frames without depth. `was_hole` is 1 if the latest was one of them.
        flickers: How often the room's depth has come back out of a hole.
    """

    depth: np.ndarray
    support: np.ndarray
    noise: np.ndarray
    rival: np.ndarray
    rival_support: np.ndarray
    holes: np.ndarray
    was_hole: np.ndarray
    flickers: np.ndarray


class MovingCameraError(InputError):
    """The camera has moved, so that motion no longer tells people from the room."""


class Room:
    """Learns a room from a camera's frames. Every array is (rows, columns).

    Attributes:
        picture: The room's inverse depth. It is 0 where a hole lasts, which counts as distance.
        things: The number of the surface in each cell, or 0 for the planes and the holes. Whoever
            has never left their place is one of these things.
        doubtful: The cells whose depth keeps coming back out of long holes. That may be a dark
            thing, or an arm that keeps returning to one place before a window.
        areas: (things,), the square metres of each.
        metres: The metres in one unit of depth, if the room is of a usual size.
    """

    def __init__(self, layout: GridLayout) -> None:
        self.layout = layout
        self._cells = _History(*np.zeros((8, layout.rows, layout.columns), np.float32))
        self._frames = self._next_survey = 0

    def learn(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """Take the next frames, and return the cells in which they have uncovered the room."""
        uncovered = np.zeros(pictures[0].shape, bool)
        for picture in pictures:
            _learn(self._cells, picture, uncovered)
        self._frames += len(pictures)

        cells = self._cells
        # The fewer the frames, the more of them must be holes if that is not to be chance.
        lasting_hole = np.interp(self._frames, (5, 20), (5, 15))
        is_void = (cells.holes >= lasting_hole) & (cells.flickers < MAX_FLICKERS)
        if self._frames > 5 * LASTING_FRAMES:
            is_void |= cells.support < LASTING_FRAMES  # only passers-by were ever seen here
        self.picture = cells.depth * ~is_void
        if self._frames >= self._next_survey:
            self._survey()
            self._next_survey = self._frames + min(self._frames, MEMORY_FRAMES)

        has_long_holes = cells.holes >= np.maximum(lasting_hole, FLICKER_FRAMES * cells.flickers)
        self.doubtful = has_long_holes & ~is_void & ~self._flat

        backdrop = np.where(is_void, self._end_of_range, self.picture)
        around = dilate(dilate(backdrop))  # outlines flicker, and a camera trembles
        self._in_front = backdrop * (1 + np.maximum(SAME, 4 * cells.noise))
        self._far_in_front = (1 + MOVED) * around
        # An average over many frames is smooth, so a small step already parts two things.
        self.things = without_annexes(surfaces_in(self.picture, ~self._flat, JUMP / 2))
        sides = self.layout.cell * self.metres / np.where(self.things > 0, self.picture, np.inf)
        self.areas = np.bincount(self.things.ravel(), sides.ravel() ** 2)
        return uncovered

    def moved(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells of a frame that lie in front of the room, and those that surely do."""
        in_front = picture > self._in_front
        for floor in self._floors:  # a shiny floor comes and goes
            in_front &= abs(picture - floor) > SAME * picture
        return in_front, in_front & (picture > self._far_in_front)

    def is_familiar(self, picture: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Return which of a frame's `cells` (n,) show what they often do, if they show anything."""
        is_same = abs(picture.flat[cells] / self._cells.depth.flat[cells].clip(1e-30) - 1) < MOVED
        often = max(min(self._frames, MEMORY_FRAMES) / 8, LASTING_FRAMES)
        return is_same & (self._cells.support.flat[cells] > often)

    def _survey(self) -> None:
        """Find the room's planes and its size, which change too slowly to look in every frame."""
        # A floor that is mostly holes still shows its plane in the few frames that measure it.
        planes = find_planes(self._cells.depth, self.layout)
        self._floors = [plane.picture for plane in planes if plane.is_level and plane.hides < 1]
        self._flat = cells_on(planes, self.picture.shape)
        seen = self.picture[self.picture > 0]
        farthest, far = np.quantile(seen, (0.03, 0.1)).tolist() if len(seen) else (1, 1)
        self.metres = FAR * far

        # A wall at the end of a camera's range comes and goes. But in a hall, where the floor is
        # lost long before that, a person may be the farthest thing that is measured.
        end = (1 + MOVED) * farthest
        upright = [self.picture[p.cells] for p in planes if not p.is_level and p.hides < 1]
        # The trail of someone who walks across a hole is flat too, but little of it lasts.
        walls = [depths[depths > 0] for depths in upright if np.mean(depths > 0) > 0.25]
        self._end_of_range = end if any(wall.min() < end for wall in walls) else 0


class CameraCheck:
    """Tells whether a camera stays where it was when it took its first `picture`.

    A person changes one part of the picture. A camera that moves shifts the planes, and the
    outlines of things all over it.
    """

    def __init__(self, picture: np.ndarray, layout: GridLayout) -> None:
        self._first = picture
        self._flat = cells_on(find_planes(picture, layout), picture.shape)
        sides = (np.roll(picture, step, axis) for step in (-3, 3) for axis in (0, 1))
        self._outlines = [(side > 0) & (picture > 1.1 * side) for side in sides]
        self._doubts = 0.0

    def is_steady(self, picture: np.ndarray) -> bool:
        """Return whether the next frame looks as if the camera had not moved.

        Raises:
            MovingCameraError: If several frames have not.
        """
        is_steady = not self._has_moved(picture)
        self._doubts = max(self._doubts + (-0.1 if is_steady else 1), 0)
        if self._doubts >= LASTING_FRAMES:
            raise MovingCameraError(
                "the camera moves, and people are found by their motion before a fixed camera. "
                "To keep everything in view, pass --data.dataset.whole_scene true"
            )
        return is_steady

    def _has_moved(self, picture: np.ndarray) -> bool:
        first = self._first
        flat = self._flat & (abs(picture - first) < 0.15 * first)
        shifts = _tile_means((picture - first) / first.clip(1e-30), flat, TILE**2 / 2)
        shifts = abs(shifts[np.isfinite(shifts)])
        shift = np.quantile(shifts, 0.75) if len(shifts) > 4 else 0

        if shift > 0.025:
            return True

        gone = picture < (1 - MOVED) * first
        things = ~self._flat & (first > 0)
        have_stayed = np.count_nonzero(gone & things) < 0.4 * np.count_nonzero(things)

        # Things that shift leave nearly all their outlines on one side, and unless they are thin,
        # few on the other. People who go leave both sides of theirs, and none of the furniture's.
        sides = [_tile_means(gone, outline & (picture > 0), TILE / 2) for outline in self._outlines]
        for losses, opposite in zip(sides, sides[2:] + sides[:2], strict=True):
            lost = losses > 0.55
            share_lost, share_kept = _share(lost, losses), _share(losses < 0.2, losses)
            is_one_sided = share_lost > 1.5 * _share(opposite > 0.55, opposite)
            has_shifted = share_lost > 0.5 and share_kept <= (0.25 if is_one_sided else 0.1)
            is_all_over = shift > 0.006 or (have_stayed and lost.any(0).mean() > 0.4)
            if has_shifted and is_all_over and lost.sum() > 4:
                return True
        return False


def _share(chosen: np.ndarray, means: np.ndarray) -> float:
    """Return the share of the tiles with `means` that are `chosen`."""
    return int(chosen.sum()) / max(int(np.isfinite(means).sum()), 1)


def _tile_means(values: np.ndarray, mask: np.ndarray, min_cells: float) -> np.ndarray:
    """Return the mean of `values` within `mask` in each tile, or NaN where it has too few cells."""
    rows, columns = (np.arange(0, size, TILE) for size in mask.shape)
    sums, counts = (
        np.add.reduceat(np.add.reduceat(each, rows, 0, np.float32), columns, 1)
        for each in (values * mask, mask)
    )
    return sums / np.where(counts >= min_cells, counts, np.nan)


@jit
def _learn(cells: _History, picture: np.ndarray, uncovered: np.ndarray) -> None:
    """Update what is known of the `cells` by one frame.

    A depth behind the room's is its rival, and takes its place once it has lasted.
    """
    depth, support, noise, rival, rival_support, holes, was_hole, flickers = cells
    for at in np.ndindex(picture.shape):
        seen = picture[at]
        if not seen:
            holes[at] += 1
            was_hole[at] = 1
            continue

        error = abs(seen - depth[at]) / seen
        if not support[at]:
            depth[at], support[at] = seen, 1
        elif error < SAME:
            support[at] = min(support[at] + 1, MEMORY_FRAMES)
            depth[at] += (seen - depth[at]) / support[at]
            noise[at] += (error - noise[at]) / support[at]
            rival_support[at] = 0
            flickers[at] += was_hole[at]
        elif seen < depth[at] or support[at] == 1:
            is_same = abs(seen - rival[at]) < SAME * seen
            rival[at], rival_support[at] = seen, rival_support[at] + 1 if is_same else 1
            if rival_support[at] >= min(LASTING_FRAMES, support[at] + 1):
                depth[at], support[at] = seen, rival_support[at]
                noise[at] = rival_support[at] = flickers[at] = 0
                uncovered[at] |= error > 2 * MOVED
        was_hole[at] = 0
