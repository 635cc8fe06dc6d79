"""Frames from which a mask has already cut the room away."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from datamodules.scene.bodies import MIN_CELLS as MIN_SURFACE_CELLS
from datamodules.scene.bodies import PART, Body, Numbering, bodies_of
from datamodules.scene.grid import JUMP, Grid, grid_of_cloud, surfaces_in
from datamodules.scene.planes import cells_on, find_planes

REACH = 0.3  # of a body, as a share of its depth
MIN_POINTS = 256  # a frame with fewer shows neither a room nor several people
MIN_CELLS = 64  # of a person
USUAL_WIDTH = 1.1  # of a camera's picture, in radians. A cloud does not say how wide its own was


def is_full(grid: Grid, share: float = 0.6) -> bool:
    """Return whether a frame's points fill more than this `share` of the camera's picture."""
    seen, cell = grid.picture > 0, grid.layout.cell
    cells = max(seen.size, 0.75 * (USUAL_WIDTH / cell) ** 2) if grid.is_cloud else seen.size
    return bool(seen.sum() > max(share * cells, MIN_POINTS))


def is_room(grid: Grid) -> bool:
    """Return whether a frame shows a room, and not people whom a mask has cut out of one.

    A mask may leave some floor or wall around them, but not across the whole picture. A camera may
    measure little of a room, and that too roughly for planes, but a room is deeper than a body.
    """
    if is_full(grid):
        return True
    picture = grid.picture
    surfaces = surfaces_in(picture, picture > 0, JUMP)
    solid = (picture > 0) & (np.bincount(surfaces.ravel()) >= MIN_SURFACE_CELLS)[surfaces]
    columns = USUAL_WIDTH / grid.layout.cell if grid.is_cloud else picture.shape[1]
    is_wide = solid.any(0).sum() > 0.85 * columns

    # A cloud that is looked at from outside has no distance from a camera.
    if is_wide and not any(grid.layout.eye):
        far, near = np.quantile(picture[solid], (0.05, 0.95))
        if far < (1 - REACH) * near:
            return True

    if not is_full(grid, 0.14 if is_wide else 0.45):
        return False
    flat = cells_on(find_planes(picture, grid.layout), picture.shape)
    return bool(flat.sum() > 0.3 * np.count_nonzero(picture))


def count_people(cloud: np.ndarray) -> int:
    """Return how many people stand apart in a cut-out `cloud` (3, points) of any unit."""
    if cloud.shape[1] < MIN_POINTS:
        return min(cloud.shape[1], 1)
    return max(len(_people_among(_bodies_in(grid_of_cloud(cloud.T)))), 1)


class CutOutFinder:
    """Numbers the people in cut-out frames. Every point is someone's, bar specks out of reach."""

    layout = None  # a cloud may have a layout of its own in each frame

    def __init__(self) -> None:
        self._numbering = Numbering()

    def find(self, frames: Iterable[Grid]) -> list[np.ndarray]:
        """Return the number of the person at each point of the next frames, or 0 for a speck."""
        return [self._numbers_in(grid) for grid in frames]

    def _numbers_in(self, grid: Grid) -> np.ndarray:
        picture = grid.picture
        bodies = _bodies_in(grid) if grid.depths.size >= MIN_POINTS else []
        people = _people_among(bodies)
        numbers = self._numbering.painted(people, picture.shape)
        if not people:
            return np.full(grid.depths.shape, max(self._numbering.latest, 1), np.uint16)

        if len(people) == 1:
            numbers[:] = numbers.max()
        else:
            _, nearest = ndimage.distance_transform_edt(numbers == 0, return_indices=True)
            numbers = numbers[nearest[0], nearest[1]]

        largest = max(body.apparent_area for body in bodies)
        solid = np.any([body.cells for body in bodies if body.apparent_area > 0.1 * largest], 0)
        if solid.sum() > 0.5 * np.count_nonzero(picture):
            specks = _out_of_reach(solid, grid)
            if specks.sum() > 0.05 * solid.sum():  # with so many, the near ones are specks too
                return grid.at_points(numbers * solid)
            numbers[specks] = 0
        return numbers.take(grid.cells).reshape(grid.depths.shape)


def _bodies_in(grid: Grid) -> list[Body]:
    picture = grid.picture
    return bodies_of(surfaces_in(picture, picture > 0, JUMP), picture, grid.layout)


def _people_among(bodies: list[Body]) -> list[Body]:
    """Return the bodies that are too large to be a part of another, or a speck."""
    solid = [body for body in bodies if body.cells.sum() > MIN_CELLS]
    largest = max((body.area for body in solid), default=0)
    return [body for body in solid if body.area > PART * largest]


def _out_of_reach(solid: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the cells (rows, columns) of a frame that lie out of reach of its `solid` cells."""
    picture, reach = grid.picture, round(REACH / grid.layout.cell)
    rows, columns = np.nonzero(solid)
    within = np.zeros_like(solid)
    top, left = max(rows.min() - reach, 0), max(columns.min() - reach, 0)
    within[top : rows.max() + reach, left : columns.max() + reach] = True
    within &= (1 - REACH) * picture[solid].min() < picture
    within &= (1 - REACH) * picture < picture[solid].max()
    return (picture > 0) & ~within
