"""The flat surfaces in a frame, found by region growing."""

from typing import NamedTuple

import numpy as np

from datamodules.compiling import jit
from datamodules.scene.grid import JUMP, Grid

WARP = 0.003  # how far, as a share of its depth, a camera bends a plane even without noise
MIN_PATCH_CELLS = 20


class Patches(NamedTuple):
    """Connected parts of a grid that lie on a plane, within the noise. Number 0 stands for none.

    Attributes:
        labels: (rows, columns), each cell's patch.
        planes: (patches, 3), the inverse depth at a cell as a function of (1, row, column).
        cells: (patches,), the number of its cells.
        area: (patches,), its true area over its squared distance.
        thickness: (patches,), its spread across its plane over that along its shorter side.
        softness: (patches,), the share of its outline at which the surface curves gently away.
        waviness: (patches,), the mean product of neighbours' distances from the plane, in
            tolerances. Noise alone gives about 0.
    """

    labels: np.ndarray
    planes: np.ndarray
    cells: np.ndarray
    area: np.ndarray
    thickness: np.ndarray
    softness: np.ndarray
    waviness: np.ndarray

    @property
    def vast(self) -> np.ndarray:
        """Which patches (patches,) are too large and flat for a body, as a floor or a wall is."""
        return (self.area > 0.06 + 2 * self.thickness) & (self.thickness < 0.04)

    @property
    def flat(self) -> np.ndarray:
        """Which patches (patches,) belong to furniture or the room.

        Made things end in edges, whereas a chest or a thigh curves away.
        """
        sharp = self.thickness < (1 - 2 * self.softness) * np.minimum(0.25, self.cells / 400)
        even = (self.waviness < 0.02) & (self.cells > 40 + 800 * self.softness**2)
        wide = (self.thickness < 0.06) & (self.area > 0.04)
        return wide | sharp | even


def tolerance_of(inverse_depth: np.ndarray) -> np.ndarray:
    """Return how far each cell's inverse depth (rows, columns) may be off a plane that it is on.

    The noise is measured in the frame itself, at each depth, by second differences.
    """
    left, middle, right = (
        inverse_depth[::3, :-8:2],
        inverse_depth[::3, 4:-4:2],
        inverse_depth[::3, 8::2],
    )
    bends = abs(left + right - 2 * middle)
    smooth = bends < JUMP * middle
    inverse, bends = middle[smooth], bends[smooth]
    if len(inverse) < 100:
        return WARP * inverse_depth
    order = np.argsort(inverse, kind="stable")
    bands = np.split(order, [int(len(inverse) * share) for share in (0.15, 0.4, 0.6, 0.8, 0.92)])
    levels = np.array([inverse[band[len(band) // 2]] for band in bands])
    noise = np.array([np.sort(bends[band])[len(band) * 3 // 5] for band in bands])
    noise = np.minimum.accumulate(noise / 2.06 / levels**2) * levels  # no greater nearer by
    shares = np.maximum(np.hypot(WARP, 2.5 * noise), 0.7 * _step_of(inverse_depth))
    return inverse_depth * np.interp(inverse_depth, levels, shares).astype(np.float32)


def _step_of(inverse_depth: np.ndarray) -> float:
    """Return the camera's depth step as a share of the depth, or 0 if it shows none.

    A camera that measures depth in steps cuts a body into terraces, each of which looks flat.
    """
    steps = []
    for lines in (inverse_depth[::2], inverse_depth.T[::2]):
        level = (lines[:, 1:] == lines[:, :-1]) & (lines[:, 1:] > 0)
        between = level[:, :-3] & level[:, 3:]
        rises = abs(lines[:, 1:-3][between] / lines[:, 3:-1][between] - 1)
        steps.append(rises[(rises > 1.5 * WARP) & (rises < JUMP)])
    found = np.sort(np.concatenate(steps))
    return float(found[len(found) // 4]) if len(found) >= 10 else 0


def find_patches(grid: Grid, tolerance: np.ndarray) -> Patches:
    """Return the flat patches of a grid, given each cell's `tolerance` (rows, columns)."""
    inverse_depth, (_, _, cell, x, y) = grid.inverse_depth, grid.layout
    seeds, roughness = _seeds(inverse_depth, tolerance)
    labels, planes = _grow(inverse_depth, tolerance, seeds[np.argsort(roughness, kind="stable")])
    moments, outlines, waves = _measure(inverse_depth, tolerance, labels, planes, cell, x, y)
    cells = moments[:, 3, 3]
    moments = moments / cells.clip(1)[:, None, None]
    centres = moments[:, 3, :3]
    variances, axes = np.linalg.eigh(moments[:, :3, :3] - centres[:, None] * centres[..., None])
    across, short, long = np.sqrt(variances.clip(1e-30)).T
    distance = abs((axes[..., 0] * centres).sum(1)).clip(1e-30)  # from the camera to the plane
    area = np.minimum(cells * cell**2 * centres[:, 2] ** 3 / distance, 12 * short * long)
    area /= np.square(centres).sum(1).clip(1e-30)
    softness = outlines[:, 1] / outlines.sum(1).clip(1)
    return Patches(labels, planes, cells, area, across / short, softness, waves / cells.clip(1))


def shell_of(inverse_depth: np.ndarray, tolerance: np.ndarray, patches: Patches) -> np.ndarray:
    """Return the cells (rows, columns) of floor, walls and ceiling: vast planes that hide nothing.

    Such a plane counts everywhere, so also where it shows between two legs.
    """
    vast = patches.vast
    shell = vast[patches.labels]
    rows, columns = (np.arange(size, dtype=np.float32) for size in inverse_depth.shape)
    for level, down, across in patches.planes[vast].tolist():
        height = inverse_depth - (level + down * rows[:, None]) - across * columns
        if (
            np.count_nonzero((height < -4 * tolerance) & (inverse_depth > 0))
            < 0.01 * inverse_depth.size
        ):
            close = np.bincount(patches.labels[height < 2.5 * tolerance], minlength=len(vast))
            bent = close > 0.9 * patches.cells.clip(1)  # the same surface, warped by the camera
            bent[0] = False
            shell |= (height < 1.2 * tolerance) | bent[patches.labels]
    return shell & (inverse_depth > 0)


@jit
def _seeds(inverse_depth: np.ndarray, tolerance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells that lie on a plane with their eight neighbours, and their roughness."""
    columns, inverse = inverse_depth.shape[1], inverse_depth.ravel()
    seeds, roughness, found = np.empty(inverse.size, np.int64), np.empty(inverse.size), 0
    for row in range(2, inverse_depth.shape[0] - 2, 2):
        for column in range(2, columns - 2, 2):
            cell, bend = row * columns + column, 0.0
            for step in (1, columns - 1, columns, columns + 1):
                bend = max(
                    bend, abs(inverse[cell - step] + inverse[cell + step] - 2 * inverse[cell])
                )
            if bend < 2 * tolerance[row, column]:
                seeds[found], roughness[found] = cell, bend / tolerance[row, column]
                found += 1
    return seeds[:found], roughness[:found]


@jit
def _grow(
    inverse_depth: np.ndarray, tolerance: np.ndarray, seeds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Spread a plane from each seed that is still free, and fit it again as it grows.

    Returns:
        The `labels` and the `planes` of `Patches`.
    """
    labels, planes = np.zeros(inverse_depth.shape, np.intp), np.zeros((len(seeds) + 1, 3))
    queue, label = np.empty((inverse_depth.size, 2), np.int64), 1
    for seed in seeds:
        row, column = divmod(seed, inverse_depth.shape[1])
        size = 0
        for r in range(row - 1, row + 2):
            for c in range(column - 1, column + 2):
                queue[size, 0], queue[size, 1] = r, c
                size += labels[r, c] == 0
        if size < 9:
            continue
        labels[row - 1 : row + 2, column - 1 : column + 2] = label
        done, fitted = 0, 0
        while done < size:
            if size > 1.5 * fitted:
                (level, down, across), fitted = _fit(inverse_depth, queue[:size]), size
            row, column = queue[done, 0], queue[done, 1]
            done += 1
            for r, c in (
                (row - 1, column),
                (row + 1, column),
                (row, column - 1),
                (row, column + 1),
            ):
                off = abs(inverse_depth[r, c] - level - down * r - across * c)
                if not labels[r, c] and off < tolerance[r, c]:
                    labels[r, c], queue[size, 0], queue[size, 1] = label, r, c
                    size += 1
        if size < MIN_PATCH_CELLS:
            for i in range(size):
                labels[queue[i, 0], queue[i, 1]] = 0
        else:
            planes[label, 0], planes[label, 1], planes[label, 2] = _fit(inverse_depth, queue[:size])
            label += 1
    return labels, planes[:label]


@jit
def _fit(inverse_depth: np.ndarray, cells: np.ndarray) -> tuple[float, float, float]:
    """Return the least-squares plane through `cells` (n, 2), as its level and its two slopes."""
    n = len(cells)
    r = c = w = rr = rc = cc = rw = cw = 0.0
    for i in range(n):
        row, column = cells[i, 0], cells[i, 1]
        inverse = inverse_depth[row, column]
        r, c, w = r + row, c + column, w + inverse
        rw, cw = rw + row * inverse, cw + column * inverse
        rr, rc, cc = rr + row * row, rc + row * column, cc + column * column
    rr, rc, cc = rr - r * r / n, rc - r * c / n, cc - c * c / n
    rw, cw, determinant = rw - r * w / n, cw - c * w / n, rr * cc - rc * rc
    down, across = (rw * cc - cw * rc) / determinant, (cw * rr - rw * rc) / determinant
    return (w - down * r - across * c) / n, down, across


@jit
def _measure(
    inverse_depth: np.ndarray,
    tolerance: np.ndarray,
    labels: np.ndarray,
    planes: np.ndarray,
    cell: float,
    x: float,
    y: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum up what `find_patches` needs to know of each patch.

    Returns:
        The moments of (x, y, z, 1) as (patches, 4, 4), the lengths of the sharp and the soft
        outline as (patches, 2), and the total waviness as (patches,).
    """
    moments, outlines = np.zeros((len(planes), 4, 4)), np.zeros((len(planes), 2))
    (rows, columns), waves, off = labels.shape, np.zeros(len(planes)), np.zeros(labels.shape)
    for row in range(rows):
        for column in range(columns):
            label = labels[row, column]
            if label == 0:
                continue
            z = 1 / inverse_depth[row, column]
            point = (x + column * cell) * z, (y + row * cell) * z, z, 1.0
            for i in range(4):
                for j in range(4):
                    moments[label, i, j] += point[i] * point[j]
            plane = planes[label, 0] + planes[label, 1] * row + planes[label, 2] * column
            off[row, column] = (inverse_depth[row, column] - plane) / tolerance[row, column]
            for r, c in ((row - 1, column), (row, column - 1)):
                waves[label] += (labels[r, c] == label) * off[r, c] * off[row, column] / 2
            for down, across in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                r, c = row + 2 * down, column + 2 * across
                if not (0 <= r < rows and 0 <= c < columns):
                    continue
                if labels[row + down, column + across] != label and labels[r, c] != label:
                    plane = planes[label, 0] + planes[label, 1] * r + planes[label, 2] * c
                    outlines[
                        label, int(abs(inverse_depth[r, c] - plane) < 3 * tolerance[r, c])
                    ] += 1
    return moments, outlines, waves
