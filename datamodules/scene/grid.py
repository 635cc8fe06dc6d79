"""A frame as a coarse picture of inverse depth, in which every plane is a linear function.

Lengths on this grid are angles or shares of the depth, so that nothing depends on the unit.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from datamodules.compiling import jit

CELL = 1 / 140  # radians: 2 cm at the distance of 3 m
JUMP = 0.04  # neighbours whose depths differ by a greater share lie on different surfaces
MAX_TANGENT = 2.0  # the tangent of the greatest angle from a camera's axis


class GridLayout(NamedTuple):
    """The cells of a grid. Each looks along the ray (x + column * cell, y + row * cell, 1).

    Attributes:
        eye: The point from which the rays start.
    """

    rows: int
    columns: int
    cell: float
    x: float
    y: float
    eye: tuple[float, float, float] = (0, 0, 0)


class Grid:
    """The points of one frame, each assigned to a cell. The cells along the border are empty.

    Args:
        cells: The flat index of each point's cell, (n,).
        depths: The depth of each point, with n values in any shape. A depth of 0 is no point.

    Attributes:
        picture: 1 / the depth of the surface that fills most of each cell, or 0: (rows, columns).
    """

    def __init__(self, layout: GridLayout, cells: np.ndarray, depths: np.ndarray) -> None:
        self.layout, self.cells, self.depths = layout, cells, depths
        self.is_cloud = depths.ndim == 1
        picture = _pool(cells, depths.astype(np.float32).ravel(), layout.rows * layout.columns)
        self.picture = _without_pinholes(picture.reshape(layout.rows, layout.columns))

    def at_points(self, numbers: np.ndarray) -> np.ndarray:
        """Return for each point the number of the cell on whose surface it lies, or 0.

        Args:
            numbers: (rows, columns) uint16.
        """
        depths = self.depths.astype(np.float32).ravel()
        return _at_points(self.cells, depths, self.picture, numbers).reshape(self.depths.shape)


def grid_of_depth(depth: np.ndarray, fx: float, cx: float, cy: float) -> Grid:
    """Return the grid of a depth map (height, width), given its camera's intrinsics."""
    return Grid(*_cells_of_pixels(*depth.shape, fx, cx, cy), depth)


@lru_cache(maxsize=4)
def _cells_of_pixels(
    height: int, width: int, fx: float, cx: float, cy: float
) -> tuple[GridLayout, np.ndarray]:
    """Return the layout for a camera, and the cell of each pixel (height * width,)."""
    step = max(1, round(fx * CELL))
    rows, columns = np.arange(height) // step + 1, np.arange(width) // step + 1
    x, y = ((-(step + 1) / 2 - centre) / fx for centre in (cx, cy))
    layout = GridLayout(int(rows[-1]) + 2, int(columns[-1]) + 2, step / fx, x, y)
    return layout, (rows[:, None] * layout.columns + columns).astype(np.uint32).ravel()


def grid_of_cloud(cloud: np.ndarray, layout: GridLayout | None = None) -> Grid:
    """Return the grid of a `cloud` (n, 3) whose z is forward, by default in a layout of its own."""
    layout = layout or _layout_for(cloud)
    u, v, z = _rays(cloud, layout.eye)
    rows, columns = np.rint((v - layout.y) / layout.cell), np.rint((u - layout.x) / layout.cell)
    inside = (rows > 1) & (rows < layout.rows - 2) & (columns > 1) & (columns < layout.columns - 2)
    return Grid(layout, ((rows * layout.columns + columns) * inside).astype("u4"), z * inside)


def _layout_for(cloud: np.ndarray) -> GridLayout:
    """Return a layout around a `cloud` (n, 3), coarse enough that few of its cells are holes.

    A cloud whose origin cannot have been its camera is looked at from outside, along z.
    """
    if not len(cloud):
        return GridLayout(3, 3, CELL, 0, 0)
    eye = (0.0, 0.0, 0.0)
    if np.mean(_rays(cloud, eye)[2] > 0) < 0.98:
        low, high = np.quantile(cloud, (0.01, 0.99), axis=0)
        eye = ((low[0] + high[0]) / 2, (low[1] + high[1]) / 2, low[2] - (high - low).max())
    u, v, _ = _rays(cloud, eye)

    cell = CELL
    while True:
        # A quarter of a cell keeps the pixels of the usual cameras off the cells' edges.
        x, y = ((int(angles.min() / cell) - 6.25) * cell for angles in (u, v))
        columns, rows = (int(np.ptp(angles) / cell) + 15 for angles in (u, v))
        cells = np.rint((v - y) / cell) * columns + np.rint((u - x) / cell)
        crowding = len(cells) / int(np.count_nonzero(np.bincount(cells.astype(int))))
        if crowding > (2.5 if cell == CELL else 1.4) or cell > 10 * CELL:
            return GridLayout(rows, columns, cell, x, y, eye)
        cell *= 1.5


def _rays(cloud: np.ndarray, eye: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return x / z, y / z and z of each point as seen from the `eye`, or 0 if it is out of view."""
    x, y, z = np.array(cloud.T, np.float32, order="C") - np.array(eye, np.float32)[:, None]
    z = z * (np.maximum(abs(x), abs(y)) < MAX_TANGENT * z)
    u, v = (np.divide(a, z, out=np.zeros_like(z), where=z > 0) for a in (x, y))
    return u, v, z


def dilate(values: np.ndarray) -> np.ndarray:
    """Return the maximum of `values` (rows, columns) over each cell and its eight neighbours."""
    tall = values.copy()
    np.maximum(tall[1:], values[:-1], out=tall[1:])
    np.maximum(tall[:-1], values[1:], out=tall[:-1])
    wide = tall.copy()
    np.maximum(wide[:, 1:], tall[:, :-1], out=wide[:, 1:])
    np.maximum(wide[:, :-1], tall[:, 1:], out=wide[:, :-1])
    return wide


@jit
def surfaces_in(picture: np.ndarray, mask: np.ndarray, jump: float) -> np.ndarray:
    """Number from 1 the connected parts of a `mask` that have no such `jump` in depth in them.

    All three arrays are (rows, columns). Cells that are empty or outside the mask get 0.
    """
    columns, inverse, wanted = mask.shape[1], picture.ravel(), mask.ravel()
    labels, stack, label = np.zeros(mask.size, np.int64), np.empty(mask.size, np.int64), 0
    for seed in range(mask.size):
        if labels[seed] or not (wanted[seed] and inverse[seed]):
            continue
        label += 1
        labels[seed], stack[0], size = label, seed, 1
        while size:
            size -= 1
            cell = stack[size]
            for other in (cell - 1, cell + 1, cell - columns, cell + columns):
                is_free = wanted[other] and not labels[other]
                if is_free and abs(inverse[other] - inverse[cell]) < jump * inverse[cell]:
                    labels[other], stack[size] = label, other
                    size += 1
    return labels.reshape(mask.shape)


@jit
def _pool(cells: np.ndarray, depths: np.ndarray, size: int) -> np.ndarray:
    """Return the inverse of the mean depth of each cell's dominant surface, (size,).

    That surface is chosen by Boyer and Moore's majority vote.
    """
    total, count = np.zeros(size, np.float32), np.zeros(size, np.float32)
    lead = np.zeros(size, np.int32)
    for i in range(len(cells)):
        cell, depth = cells[i], depths[i]
        if depth <= 0:
            continue
        if abs(depth * count[cell] - total[cell]) <= np.float32(JUMP) * total[cell]:
            total[cell] += depth
            count[cell] += np.float32(1)
            lead[cell] += 1
        elif lead[cell]:
            lead[cell] -= 1
        else:
            total[cell], count[cell], lead[cell] = depth, 1, 1
    for cell in range(size):
        if count[cell]:
            count[cell] /= total[cell]
    return count


@jit
def _without_pinholes(picture: np.ndarray) -> np.ndarray:
    """Return a `picture` in which each empty cell between two of one surface has their depth."""
    filled = picture.copy()
    for row in range(1, picture.shape[0] - 1):
        for column in range(1, picture.shape[1] - 1):
            if picture[row, column]:
                continue
            for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
                one, other = (
                    picture[row - down, column - across],
                    picture[row + down, column + across],
                )
                if abs(one - other) < JUMP * one:
                    filled[row, column] = (one + other) / 2
                    break
    return filled


@jit
def _at_points(
    cells: np.ndarray, depths: np.ndarray, picture: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """Return each point's number (n,).

    A cell at an outline holds two surfaces, so a point may belong to a neighbouring cell's.
    """
    columns, inverse, number = numbers.shape[1], picture.ravel(), numbers.ravel()
    steps = (0, -1, 1, -columns, columns, -columns - 1, -columns + 1, columns - 1, columns + 1)
    beside, found = np.zeros(number.size, np.bool_), np.zeros(len(cells), np.uint16)
    for cell in range(columns + 1, number.size - columns - 1):  # the border is empty
        if number[cell]:
            for step in steps:
                beside[cell + step] = True

    for i in range(len(cells)):
        cell, depth = cells[i], depths[i]
        if beside[cell] and depth > 0 and (number[cell] or abs(depth * inverse[cell] - 1) > JUMP):
            for step in steps:
                if number[cell + step] and abs(depth * inverse[cell + step] - 1) < JUMP:
                    found[i] = number[cell + step]
                    break
    return found
