"""A frame as a coarse picture of inverse depth, in which every plane is a linear function.

Lengths on this grid are angles or shares of the depth, so that nothing depends on the unit. The
module also finds the grid's connected surfaces, and keeps the background over many frames.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from datamodules.compiling import jit

CELL = 1 / 140  # radians: 2 cm at the distance of 3 m
JUMP = 0.04  # neighbours whose depths differ by a greater share lie on different surfaces
MAX_TANGENT = 2.0  # the tangent of the greatest angle from a camera's axis
SETTLED_VOTES = 12  # a frame gives two votes for a surface being the room, or one against
MEMORY_FRAMES = 300  # for so long, the background remembers a surface that is hidden


class GridLayout(NamedTuple):
    """The cells of a grid. Each looks along the ray (x + column * cell, y + row * cell, 1)."""

    rows: int
    columns: int
    cell: float
    x: float
    y: float


@dataclass
class Grid:
    """The points of one frame, each assigned to a cell. The cells along the border are empty.

    Attributes:
        layout: The grid's size and position.
        cells: The flat index of each point's cell, (n,).
        depths: The depth of each point, (n,). A depth of 0 is no point.
        sparse: Whether the points are so few that an empty cell takes its neighbours' surface.
    """

    layout: GridLayout
    cells: np.ndarray
    depths: np.ndarray
    sparse: bool = False

    @cached_property
    def inverse_depth(self) -> np.ndarray:
        """1 / the depth of the surface that fills most of each cell, or 0: (rows, columns)."""
        rows, columns = self.layout[:2]
        inverse_depth = _pool(self.cells, self.depths, rows * columns)
        if self.sparse:
            seen = np.flatnonzero(inverse_depth)
            around = seen + np.array([-1, 1, -columns, columns])[:, None]
            depths = np.tile(1 / inverse_depth[seen], 4)
            filled = _pool(around.astype(np.uint32).ravel(), depths, len(inverse_depth))
            inverse_depth = np.where(inverse_depth > 0, inverse_depth, filled)
        return inverse_depth.reshape(rows, columns)

    def on_surface(self, kept: np.ndarray) -> np.ndarray:
        """Return which points (n,) lie on the surface of the `kept` cells (rows, columns)."""
        return _on_surface(self.cells, self.depths, self.inverse_depth, kept)


def grid_of_depth(depth: np.ndarray, fx: float, cx: float, cy: float) -> Grid:
    """Return the grid of a depth map (height, width), given its camera's intrinsics."""
    return Grid(*_cells_of_pixels(*depth.shape, fx, cx, cy), depth.astype(np.float32).ravel())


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


def grid_of_cloud(cloud: np.ndarray, last: GridLayout | None) -> Grid:
    """Return the grid of a `cloud` (n, 3), in the `last` frame's layout if that still suits it.

    A cloud whose origin cannot have been its camera is looked at from outside, along z.
    """
    x, y, z = np.array(cloud.T, np.float32, order="C")
    if np.mean(np.maximum(abs(x), abs(y)) < MAX_TANGENT * z) < 0.98:
        low, high = np.quantile(cloud, (0.01, 0.99), axis=0).astype(np.float32)
        x, y = x - (low[0] + high[0]) / 2, y - (low[1] + high[1]) / 2
        z = z - low[2] + (high - low).max()
    z = z * (np.maximum(abs(x), abs(y)) < MAX_TANGENT * z)
    u, v = (np.divide(a, z, out=np.zeros_like(z), where=z > 0) for a in (x, y))

    cell = CELL
    while True:
        if last and last.cell == cell and _layout_holds(last, u, v):
            layout = last
        else:
            layout = _layout_around(u, v, cell)
        rows, columns = (np.rint(a / cell).astype(np.uint32) for a in (v - layout.y, u - layout.x))
        cells = rows * layout.columns + columns
        crowding = len(cells) / int(np.count_nonzero(np.bincount(cells)))
        if crowding > (2.5 if cell == CELL else 1.4) or cell > 10 * CELL:
            return Grid(layout, cells, z, sparse=crowding < 2.5)
        cell *= 1.5  # or most cells would be holes


def _layout_around(u: np.ndarray, v: np.ndarray, cell: float) -> GridLayout:
    # A quarter of a cell keeps the pixels of the usual cameras off the cells' edges.
    """Return a layout that holds the rays (u, v, 1) with a margin. `u` and `v` are (n,)."""
    x, y = ((int(angles.min() / cell) - 4.25) * cell for angles in (u, v))
    columns, rows = (int(np.ptp(angles) / cell) + 11 for angles in (u, v))
    return GridLayout(rows, columns, cell, x, y)


def _layout_holds(layout: GridLayout, u: np.ndarray, v: np.ndarray) -> bool:
    """Return whether all the rays (u, v, 1) lie well inside `layout`."""
    return all(
        start + 2 * layout.cell < a.min() and a.max() < start + (count - 3) * layout.cell
        for a, start, count in ((u, layout.x, layout.columns), (v, layout.y, layout.rows))
    )


class Surfaces:
    """Records which neighbouring cells have no jump in depth between them.

    The inverse depth and every mask here are (rows, columns).
    """

    def __init__(self, inverse_depth: np.ndarray) -> None:
        self.down = abs(np.diff(inverse_depth, axis=0)) < JUMP * inverse_depth[1:]
        self.across = abs(np.diff(inverse_depth, axis=1)) < JUMP * inverse_depth[:, 1:]

    def neighbours(self, mask: np.ndarray) -> np.ndarray:
        """Count, for each cell, its four neighbours that are in `mask` and on its surface."""
        count = np.zeros(mask.shape, np.uint8)
        count[1:] += mask[:-1] & self.down
        count[:-1] += mask[1:] & self.down
        count[:, 1:] += mask[:, :-1] & self.across
        count[:, :-1] += mask[:, 1:] & self.across
        return count

    def inside(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask` without its outline, and so without whatever is thin or ragged."""
        return mask & (self.neighbours(mask) == 4)

    def grown(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask` extended by one cell along its surfaces."""
        return mask | (self.neighbours(mask) > 0)


class Blobs:
    """The connected regions of a grid, each of which lies on one surface and is of one kind.

    Args:
        kinds: A number for each cell (rows, columns). Cells of kind 0 belong to no blob.

    Attributes:
        labels: The blob of each cell, or 0: (rows, columns).
        area: The apparent area of each blob in square radians, (blobs,).
        depth: The mean depth of each blob, (blobs,).
    """

    def __init__(self, grid: Grid, surfaces: Surfaces, kinds: np.ndarray) -> None:
        graph = np.zeros((2 * kinds.shape[0] - 1, 2 * kinds.shape[1] - 1), bool)
        graph[::2, ::2] = present = kinds > 0
        graph[1::2, ::2] = surfaces.down & present[1:] & (kinds[1:] == kinds[:-1])
        graph[::2, 1::2] = surfaces.across & present[:, 1:] & (kinds[:, 1:] == kinds[:, :-1])
        labels, count = ndimage.label(graph)
        self.labels, self.cell = labels[::2, ::2].astype(np.intp), grid.layout.cell
        self._count = count + 1
        self.area = self.area_in(present)
        inverse_depth = np.bincount(self.labels[present], grid.inverse_depth[present], self._count)
        self.depth = self.area / self.cell**2 / inverse_depth.clip(1e-30)

    def area_in(self, mask: np.ndarray) -> np.ndarray:
        """Return the area (blobs,) that each blob has within `mask` (rows, columns)."""
        return np.bincount(self.labels[mask], minlength=self._count) * self.cell**2


def dilate(values: np.ndarray, cells: int = 1) -> np.ndarray:
    """Return the maximum of `values` (rows, columns) within so many `cells` of each cell."""
    for _ in range(cells):
        tall = values.copy()
        np.maximum(tall[1:], values[:-1], out=tall[1:])
        np.maximum(tall[:-1], values[1:], out=tall[:-1])
        values = tall.copy()
        np.maximum(values[:, 1:], tall[:, :-1], out=values[:, 1:])
        np.maximum(values[:, :-1], tall[:, 1:], out=values[:, :-1])
    return values


class Background:
    """What each cell showed when nobody was in front of it. Every array is (rows, columns)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.inverse_depth = np.zeros(shape, np.float32)
        self.votes = np.zeros(shape, np.int16)
        self.hidden = np.zeros(shape, np.int16)

    def matches(self, inverse_depth: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """Return the cells of a frame that agree with the background."""
        return abs(inverse_depth - self.inverse_depth) < 1.5 * tolerance

    def settled(self, inverse_depth: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """Return the cells of a frame that show the room as it has been for a while."""
        return self.matches(inverse_depth, tolerance) & (self.votes >= SETTLED_VOTES)

    def arrived(self, inverse_depth: np.ndarray) -> np.ndarray:
        """Return the cells of a frame in which something has come in front of the room."""
        return (self.votes > 0) & (inverse_depth > (1 + JUMP) * dilate(self.inverse_depth))

    def learn(self, inverse_depth: np.ndarray, tolerance: np.ndarray, room: np.ndarray) -> None:
        """Learn from a frame whose cells `room` show nobody. One odd frame overturns nothing."""
        same = self.matches(inverse_depth, tolerance)
        self.hidden = (self.hidden + 1) * ~room % MEMORY_FRAMES
        self.votes += same * (np.int16(3) * room - np.int16(1))
        self.votes = self.votes.clip(0, 4 * SETTLED_VOTES) * (self.hidden < MEMORY_FRAMES - 1)
        self.votes >>= room & ~same
        new = room & (self.votes == 0)
        self.inverse_depth[new], self.votes[new] = inverse_depth[new], 1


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
def _on_surface(
    cells: np.ndarray, depths: np.ndarray, inverse_depth: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    """Return which points (n,) lie on the surface of a `kept` cell.

    A cell at an outline holds two surfaces, so a point may belong to a neighbouring cell's.
    """
    columns, inverse, keep = kept.shape[1], inverse_depth.ravel(), kept.ravel()
    steps = (0, -1, 1, -columns, columns, -columns - 1, -columns + 1, columns - 1, columns + 1)
    beside, found = np.zeros(kept.size, np.bool_), np.zeros(len(cells), np.bool_)
    for cell in range(columns + 1, kept.size - columns - 1):  # the border is empty
        if keep[cell]:
            for step in steps:
                beside[cell + step] = True
    for i in range(len(cells)):
        cell = cells[i]
        if not beside[cell]:
            continue
        depth = depths[i]
        if keep[cell] or abs(depth * inverse[cell] - 1) > JUMP:
            for step in steps:
                if keep[cell + step] and abs(depth * inverse[cell + step] - 1) < JUMP:
                    found[i] = True
                    break
    return found
