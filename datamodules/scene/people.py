"""Finding the people in each frame of a recording or a stream.

A frame is a room if it holds a plane that is larger than any body. Its flat surfaces are taken
away, with whatever has stood there for a while. Of the blobs that remain, a person is one that has
come in front of the room, or that is shaped like a body. Any other frame is already cut out.
"""

import numpy as np
from scipy.spatial import ConvexHull

from datamodules.scene.grid import (
    JUMP,
    Background,
    Blobs,
    Grid,
    GridLayout,
    Surfaces,
    dilate,
    grid_of_cloud,
    grid_of_depth,
)
from datamodules.scene.planes import Patches, find_patches, shell_of, tolerance_of

# Areas are in square radians. An adult who is 3 m away covers 0.07, and their hand 0.0015.
MIN_STILL_AREA = 0.018
MIN_MOVING_AREA = 0.001
ARM = 0.3  # how far a body reaches, as a share of its depth
WARM_UP_FRAMES = 30
SPECK_CELLS = 3
MIN_ROOM_POINTS = 256  # a cloud with fewer cannot show both a room and a person


class PeopleFinder:
    """Takes the frames of one recording in order, and says which of their points are people.

    Any unit will do. It remembers one coarse picture of the room, however long the recording.
    That picture takes some frames to form, so where a recording is whole, show it the first
    `WARM_UP_FRAMES` frames once beforehand.
    """

    def __init__(self) -> None:
        self._layout: GridLayout | None = None
        self._background: Background | None = None
        self._last_people: np.ndarray | float = 0.0  # their inverse depth

    def in_depth(self, depth: np.ndarray, fx: float, cx: float, cy: float) -> np.ndarray:
        """Return which pixels (height, width) to keep of a depth map, in which 0 is no point."""
        return self._find(grid_of_depth(depth, fx, cx, cy)).reshape(depth.shape) & (depth > 0)

    def in_cloud(self, cloud: np.ndarray) -> np.ndarray:
        """Return which points (n,) to keep of a finite `cloud` (n, 3) whose z is forward."""
        if len(cloud) < MIN_ROOM_POINTS:
            return np.ones(len(cloud), bool)
        return self._find(grid_of_cloud(cloud, self._layout))

    def _find(self, grid: Grid) -> np.ndarray:
        """Return which of the grid's points (n,) to keep, and update the background."""
        if grid.layout != self._layout:
            self._layout, self._background, self._last_people = grid.layout, None, 0.0

        tolerance = tolerance_of(grid.inverse_depth)
        patches = find_patches(grid, tolerance)
        seen = np.count_nonzero(grid.inverse_depth)
        full = seen > 0.7 * grid.inverse_depth.size and seen * grid.layout.cell**2 > 0.4
        if not (full or patches.vast.any()):
            return _without_speckle(grid)

        self._background = self._background or Background(tolerance.shape)
        room = _Room(grid, tolerance, patches, self._background)
        people = room.people(abs(grid.inverse_depth - self._last_people) < JUMP * self._last_people)
        self._last_people = grid.inverse_depth * people

        # While nobody is found, someone who was missed must not become part of the background.
        unsure = people if people.any() else room.bulky[room.blobs.labels]
        self._background.learn(grid.inverse_depth, tolerance, (grid.inverse_depth > 0) & ~unsure)
        return grid.on_surface(people)


class _Room:
    """One frame of a room, split into `blobs`. Each attribute below is a mask (blobs,).

    Attributes:
        curved: The blob is no flat surface, nor the rim of one.
        loose: The blob touches neither floor nor walls, nor anything that has settled.
        new: Most of the blob has come in front of the background.
        moving: A part of the blob as large as a hand has come in front of the background.
        stout: The blob is thicker than the leg of a chair.
        cropped: The blob runs out of the picture at the top or the side, as a wall does.
        bulky: The blob is large and solid enough to be a body.
    """

    def __init__(
        self, grid: Grid, tolerance: np.ndarray, patches: Patches, background: Background
    ) -> None:
        inverse_depth, surfaces = grid.inverse_depth, Surfaces(grid.inverse_depth)
        fixed = shell_of(inverse_depth, tolerance, patches)
        fixed |= background.settled(inverse_depth, tolerance)
        flat = patches.flat[patches.labels] & ~fixed
        curved = (inverse_depth > 0) & ~fixed & ~flat
        rims = curved & surfaces.grown(fixed | flat) & ~dilate(surfaces.inside(curved))
        curved &= ~rims
        arrived = background.arrived(inverse_depth)

        self.inverse_depth, self.tolerance = inverse_depth, tolerance
        self.blobs = blobs = Blobs(grid, surfaces, curved + np.uint8(2) * (flat | rims))
        self.core = surfaces.inside(curved)
        self.curved = blobs.area_in(curved) > 0
        self.loose = blobs.area_in(surfaces.grown(fixed)) == 0
        self.new = blobs.area_in(arrived) > blobs.area / 2
        self.moving = blobs.area_in(surfaces.inside(arrived) & self.core) > MIN_MOVING_AREA
        inside = blobs.area_in(self.core)
        self.stout = inside > 0.3 * blobs.area
        self.cropped = (
            blobs.area_in(_top_and_sides(inverse_depth > 0)) / blobs.cell > blobs.area**0.5 / 2
        )
        self.bulky = (blobs.area > MIN_STILL_AREA) & (inside > 0.55 * blobs.area)

    def people(self, stayed: np.ndarray) -> np.ndarray:
        """Return the cells (rows, columns) that show people.

        Args:
            stayed: The cells that showed people in the last frame, and have kept their depth.
        """
        bodies = self.moving.copy()
        for blob in np.flatnonzero(self.bulky & ~self.moving & ~self.cropped).tolist():
            bodies[blob] = self._is_shaped_like_a_body(blob)
        apparent, true = self.blobs.area, self.blobs.area * self.blobs.depth**2
        looks_large = apparent > 0.45 * apparent[bodies].max(initial=0)
        is_large = true > 0.45 * true[bodies].max(initial=0)
        bodies &= self.moving | looks_large | is_large

        for body in np.flatnonzero(bodies).tolist():
            bodies |= self._parts_of(body)

        # A head that an arm cuts off, or legs that look flat for a moment, are not lost.
        beside = self.blobs.area_in(dilate(bodies[self.blobs.labels], 2)) > 0
        bodies |= beside & (self.blobs.area_in(stayed & (self.blobs.labels > 0)) > 0.6 * apparent)
        return bodies[self.blobs.labels]

    def _is_shaped_like_a_body(self, blob: int) -> bool:
        """Return whether a blob's outline and relief are those of a body.

        A ball or a pillar is convex and one smooth surface, and a rack is mostly gaps.
        """
        core = self.core & (self.blobs.labels == blob)
        cells = np.argwhere(core)
        outline = np.argwhere(core & dilate(~core))
        corners = outline[:, None] + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
        solidity = len(cells) / ConvexHull(corners.reshape(-1, 2)).volume
        if not 0.3 < solidity < 0.88:
            return False

        r, c = (cells - cells.mean(0)).T
        terms = np.stack([r**0, r, c, r * r, r * c, c * c], 1)  # of a quadratic surface
        inverse_depth = self.inverse_depth[core]
        relief = abs(inverse_depth - terms @ np.linalg.lstsq(terms, inverse_depth, rcond=None)[0])
        for_its_size = np.median(relief / inverse_depth) / self.blobs.area[blob] ** 0.5
        return for_its_size > 0.013 and np.mean(relief / self.tolerance[core]) > 0.35

    def _parts_of(self, body: int) -> np.ndarray:
        """Return which blobs (blobs,) belong to the blob `body`.

        Examples are a hand whose arm is hidden, what it holds, and legs that a table cuts off.
        """
        blobs = self.blobs
        cells, behind = blobs.labels == body, blobs.depth / blobs.depth[body] - 1
        small = (SPECK_CELLS * blobs.cell**2 < blobs.area) & (blobs.area < 1.5 * blobs.area[body])
        touching = blobs.area_in(dilate(cells, 2)) > 0
        nearby = blobs.area_in(dilate(cells, round(ARM / 4 / blobs.cell))) > 0
        held = touching & self.loose & (behind < np.where(self.curved, ARM / 2, ARM / 10))

        rows, columns = np.nonzero(cells)
        beneath = np.zeros_like(cells)
        beneath[int(rows.mean()) :, columns.min() : columns.max() + 1] = True
        legs = self.stout & (blobs.area_in(beneath) > 0.9 * blobs.area)
        legs &= abs(behind) < np.where(nearby & self.loose[body], ARM, ARM / 4)
        return small & (abs(behind) < ARM) & (held | legs | (nearby & self.new))


def _top_and_sides(seen: np.ndarray) -> np.ndarray:
    """Return the top and side edges (rows, columns) of the box around the cells `seen`."""
    edges, columns = np.zeros_like(seen), np.flatnonzero(seen.any(0))
    edges[seen.any(1).argmax()] = edges[:, columns[[0, -1]]] = True
    return edges


def _without_speckle(grid: Grid) -> np.ndarray:
    """Return which points (n,) to keep of a frame that is already cut out.

    That is all of them, unless some specks lie out of anyone's reach. Then every speck is dropped.
    """
    inverse_depth, everything = grid.inverse_depth, np.ones(len(grid.depths), bool)
    blobs = Blobs(grid, Surfaces(inverse_depth), inverse_depth > 0)
    solid = (blobs.area > SPECK_CELLS * blobs.cell**2)[blobs.labels]
    if solid.sum() <= 0.5 * np.count_nonzero(inverse_depth):
        return everything

    areas = np.where(solid, blobs.area[blobs.labels], 0)
    bodies = areas >= min(MIN_STILL_AREA, 0.1 * areas.max())
    rows, columns = np.nonzero(bodies)
    reach = round(ARM / blobs.cell)
    within = np.zeros_like(solid)
    top, left = max(rows.min() - reach, 0), max(columns.min() - reach, 0)
    within[top : rows.max() + reach, left : columns.max() + reach] = True
    within &= (1 - ARM) * inverse_depth[bodies].min() < inverse_depth
    within &= (1 - ARM) * inverse_depth < inverse_depth[bodies].max()
    return grid.on_surface(solid & within) if inverse_depth[~within].any() else everything
