"""The large planes in a picture of inverse depth: floor, walls, ceiling and the tops of desks."""

from itertools import product
from typing import NamedTuple

import numpy as np

from datamodules.scene.grid import JUMP, GridLayout, surfaces_in

TOLERANCE = 0.015  # how far, as a share of its depth, a real camera bends a plane
MIN_AREA = 0.012  # square radians
MAX_TILT = 0.75  # the cosine between a level plane's normal and the camera's y
CANDIDATES, SAMPLES = 200, 2000


class Plane(NamedTuple):
    """A plane of the room.

    Attributes:
        vector: (3,), whose product with any point of the plane is 1.
        picture: (rows, columns), its inverse depth along each cell's ray.
        cells: (rows, columns), where the room lies on it.
        hides: The cells that lie behind it, for each one on it. A floor or a wall hides few.
    """

    vector: np.ndarray
    picture: np.ndarray
    cells: np.ndarray
    hides: float

    @property
    def is_level(self) -> bool:
        """Whether the plane is a floor, a ceiling or parallel to them."""
        return bool(abs(self.vector[1]) > MAX_TILT * np.linalg.norm(self.vector))


def find_planes(picture: np.ndarray, layout: GridLayout) -> list[Plane]:
    """Return the planes in a `picture` (rows, columns) that cannot be a part of a body.

    A chest may be as flat as a wall. But it is upright and shallow, and it hides much.
    """
    rows, columns = np.indices(picture.shape)
    u, v = layout.x + columns * layout.cell, layout.y + rows * layout.cell
    rays = np.stack([u, v, np.ones_like(u)], -1).astype(np.float32)
    min_cells = max(MIN_AREA / layout.cell**2, 30)

    seeds = np.argwhere(picture > 0)
    if len(seeds) < min_cells:
        return []
    rng = np.random.default_rng(0)
    samples = tuple(seeds[rng.integers(len(seeds), size=SAMPLES)].T)
    corners = seeds[rng.integers(len(seeds), size=CANDIDATES)]
    vectors = _planes_at(corners, picture, rays)
    support = abs(vectors @ rays[samples].T - picture[samples]) < TOLERANCE * picture[samples]

    planes, free = [], picture > 0
    while len(support) and support.sum(1).max() * len(seeds) / SAMPLES > min_cells:
        best = support.sum(1).argmax()
        plane = _fitted(vectors[best], picture, rays, free)
        support &= ~(support[best] | plane.cells[samples])
        if plane.hides > 1 and plane.cells.any():
            plane = plane._replace(cells=_made_pieces(plane, picture, min_cells))
        if (plane.cells & free).sum() > min_cells:
            planes.append(plane)
            free &= ~plane.cells
    return planes


def cells_on(planes: list[Plane], shape: tuple[int, ...]) -> np.ndarray:
    """Return the cells of a picture of this `shape` that lie on any of the `planes`."""
    return np.any([np.zeros(shape, bool), *(plane.cells for plane in planes)], 0)


def _made_pieces(plane: Plane, picture: np.ndarray, min_cells: float) -> np.ndarray:
    """Return the cells of a plane's pieces that are level, run far back, or run out at the top."""
    pieces, kept = surfaces_in(picture, plane.cells, JUMP), np.zeros_like(plane.cells)
    top = (picture > 0).any(1).argmax()
    for number in np.flatnonzero(np.bincount(pieces[plane.cells]) > min_cells / 4):
        piece = pieces == number
        is_deep = picture[piece].max() > 1.6 * picture[piece].min()
        is_cropped = piece[top : top + 3].any(0).sum() ** 2 > min_cells
        if plane.is_level or is_deep or is_cropped:
            kept |= piece
    return kept


def _planes_at(corners: np.ndarray, picture: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Return the vectors (n, 3) of planes through small triangles at some cells (corners, 2)."""
    triangles = corners[:, None] + np.array([(0, 0), (6, -7), (6, 7)])
    triangles = triangles[((triangles >= 0) & (triangles < picture.shape)).all((1, 2))]
    cells = triangles[..., 0], triangles[..., 1]
    return np.linalg.solve(rays[cells], picture[cells][..., None])[..., 0]


def _fitted(vector: np.ndarray, picture: np.ndarray, rays: np.ndarray, free: np.ndarray) -> Plane:
    """Return the plane that lies near the one of this `vector`, and best fits the `free` cells."""
    for _ in range(3):
        near = free & (abs(rays @ vector - picture) < TOLERANCE * picture)
        vector = np.linalg.lstsq(rays[near][::3], picture[near][::3], rcond=None)[0]
    expected = rays @ vector
    height = picture - expected

    # Where a surface only passes through the plane, it goes on behind it a little to one side.
    behind = height < -2 * TOLERANCE * picture
    crossing = np.zeros_like(free)
    for shift, axis in product((-3, 3), (0, 1)):
        faces_camera = abs(np.roll(picture, shift, axis) - picture) < JUMP / 2 * picture
        crossing |= faces_camera & np.roll(behind, shift, axis)
    cells = (abs(height) < TOLERANCE * picture) & ~crossing

    # Where nothing was measured although the plane would be within range, it hides the distance.
    in_range = expected > picture[picture > 0].min()
    hidden = np.count_nonzero((height < -2 * JUMP * picture) & in_range)
    return Plane(vector, expected, cells, float(hidden / (cells.sum() or 1)))
