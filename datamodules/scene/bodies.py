"""Gathering a frame's surfaces into bodies, and following those from frame to frame.

A body's `size` is the root of its area, about 0.7 m for an adult. Distances here are in sizes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from datamodules.compiling import jit
from datamodules.scene.grid import JUMP, GridLayout, dilate, surfaces_in

MIN_CELLS = 12  # a surface with fewer is a speck, unless it belongs to a larger one
PART = 0.3  # a surface with less of a body's area may be its head or a limb
SCRAP = 0.02  # a surface with less of a body's area must border on the rest of it
MAX_STEP = 3.0  # from one sighting of a body to the next
MEMORY_FRAMES = 150  # for so long, a body that is hidden or gone can be known again


class Body(NamedTuple):
    """Surfaces that belong together.

    Attributes:
        cells: (rows, columns), where the body is.
        centre: (3,), in the unit of the depth.
        area: The area that it turns to the camera, in that unit squared.
        apparent_area: The same in square radians.
    """

    cells: np.ndarray
    centre: np.ndarray
    area: float
    apparent_area: float


def bodies_of(surfaces: np.ndarray, picture: np.ndarray, layout: GridLayout) -> list[Body]:
    """Return the bodies that some numbered `surfaces` (rows, columns) of a `picture` make up.

    A small surface joins the nearest large one within reach, as a hand does whose arm is hidden.
    Large surfaces join if one is above the other, as legs under a table are.
    """
    surfaces = _split_side_by_side(surfaces)
    sums, boxes = _measure(surfaces, picture)
    counts, areas = sums[:, 0], sums[:, 4] * layout.cell**2
    depths = sums[:, 3] / counts.clip(1)
    extents = boxes[:, 2:] - boxes[:, :2]

    hosts, distances = np.zeros(len(counts), int), np.full(len(counts), np.inf)
    for surface in np.argsort(-counts, kind="stable").tolist():
        if counts[surface] < MIN_CELLS:
            break
        host = hosts[surface] or surface
        if areas[surface] < PART * areas[host]:
            continue
        size, box = np.sqrt(areas[host]), boxes[surface]
        shared = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
        shares = shared / np.minimum(extents, extents[surface]).clip(1)  # of rows and of columns
        gaps = np.hypot(*shared.clip(None, 0).T) * layout.cell * depths[surface] / size
        behind = (depths - depths[surface]) / size

        is_near, is_small = (gaps < 0.7) & (counts > 0), areas < PART * areas[host]
        is_stacked = (shares[:, 1] > 0.5) & (abs(behind) < np.where(shares[:, 0] < 0.5, 1, 0.5))
        stacked = is_near & is_stacked & ~is_small
        hosts[np.isin(hosts, hosts[stacked & (hosts > 0)]) | stacked] = host
        distances[stacked] = 0

        distance = np.hypot(gaps, behind / 2)
        parts = is_near & is_small & (behind > -1.4) & (behind < 0.8) & (distance < distances)
        hosts[parts], distances[parts] = host, distance[parts]

    bodies, hosts_of_cells = [], hosts[surfaces]
    for host in np.unique(hosts[hosts > 0]).tolist():
        count, row, column, depth, squares = sums[hosts == host].sum(0)
        ray = layout.x + column / count * layout.cell, layout.y + row / count * layout.cell, 1
        centre = layout.eye + np.array(ray) * depth / count
        area, apparent_area = squares * layout.cell**2, count * layout.cell**2
        bodies.append(Body(hosts_of_cells == host, centre, area, apparent_area))
    return sorted(bodies, key=lambda body: body.centre[0])


def with_parts(
    chosen: np.ndarray, surfaces: np.ndarray, picture: np.ndarray, layout: GridLayout
) -> np.ndarray:
    """Return which `surfaces` are `chosen` (surfaces,), or lie close above, below or before one.

    Those are the head, the legs and whatever is held, where a step in depth cuts them off.
    """
    sums, boxes = _measure(surfaces, picture)
    depths = sums[:, 3] / sums[:, 0].clip(1)
    parts = chosen.copy()
    for body in np.flatnonzero(chosen).tolist():
        top, left, bottom, right = boxes[body]
        size = np.sqrt(sums[body, 0])
        behind = (depths / depths[body] - 1) / (size * layout.cell)
        is_in_line = (boxes[:, 1] > left - 0.3 * size) & (boxes[:, 3] < right + 0.3 * size)
        gap = np.where(sums[:, 0] > PART * sums[body, 0], size, 1)  # legs may be far below
        is_close = (boxes[:, 0] < bottom + gap) & (boxes[:, 2] > top - 0.2 * size)
        parts |= is_in_line & is_close & (behind > -0.9) & (behind < 0.35)
    return parts


def without_scraps(body: Body, picture: np.ndarray) -> Body:
    """Return a `body` without its tiny surfaces, unless they border on it and are not behind it.

    Such scraps are of the room, and a single one would change the body's scale.
    """
    surfaces = surfaces_in(picture, body.cells, JUMP)
    counts = np.bincount(surfaces[body.cells])
    is_kept = counts > SCRAP * counts.max()
    bordered = dilate(dilate(picture * is_kept[surfaces]))
    is_kept[surfaces[body.cells & (bordered > 0) & (picture > (1 - 2 * JUMP) * bordered)]] = True
    return body._replace(cells=is_kept[surfaces])


def without_annexes(surfaces: np.ndarray) -> np.ndarray:
    """Return `surfaces` with a new number for what stands low and wide beside something tall.

    Such is a table that someone leans on. The lap of someone who sits is not so wide.
    """
    large, heights = _heights(surfaces)
    columns, first_new = np.arange(surfaces.shape[1]), surfaces.max() + 1
    for index, (surface, height) in enumerate(zip(large, heights, strict=True)):
        peak, occupied = height.argmax(), np.flatnonzero(height)
        if 2 * height[peak] < len(occupied):  # someone who lies is low and wide all over
            continue
        for side in (-1, 1):
            low = columns[(side * (columns - peak) > 0) & (height < 0.4 * height[peak])]
            annex = side * columns >= (side * low).min(initial=len(columns))
            is_wide = np.count_nonzero(height[annex]) > 0.4 * height[peak]
            if not is_wide or height[annex].sum() < 0.2 * height.sum():
                continue
            cells = surfaces == surface
            if np.nonzero(cells & annex)[0].mean() > np.nonzero(cells)[0].mean():  # not a bent back
                surfaces = np.where(cells & annex, first_new + 2 * index + (side > 0), surfaces)
    return surfaces


def _split_side_by_side(surfaces: np.ndarray) -> np.ndarray:
    """Return `surfaces` with a new number for each further person on one, as in a handshake.

    Between two people, a surface is far lower than on either side.
    """
    large, heights = _heights(surfaces)
    left = np.maximum.accumulate(heights, 1)
    lower_peak = np.minimum(left, np.maximum.accumulate(heights[:, ::-1], 1)[:, ::-1])
    is_between = abs(heights.cumsum(1) / heights.sum(1, keepdims=True) - 0.5) < 0.3
    valleys = is_between & (lower_peak > 0.55 * left[:, -1:]) & (heights < 0.25 * lower_peak)
    if not valleys.any():
        return surfaces

    columns = np.arange(surfaces.shape[1])
    for index in np.flatnonzero(valleys.any(1)):
        is_right = columns >= np.median(columns[valleys[index]])
        surfaces = np.where((surfaces == large[index]) & is_right, surfaces.max() + 1, surfaces)
    return _split_side_by_side(surfaces)


def _heights(surfaces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers (n,) of the large `surfaces`, and their cells by column (n, columns)."""
    counts, columns = np.bincount(surfaces.ravel()), surfaces.shape[1]
    large = np.flatnonzero(counts[1:] > 10 * MIN_CELLS) + 1
    rows = np.zeros(len(counts), int)
    rows[large] = np.arange(1, len(large) + 1)
    cells = (rows[surfaces] * columns + np.arange(columns)).ravel()
    heights = np.bincount(cells, minlength=(len(large) + 1) * columns)
    return large, heights.reshape(-1, columns)[1:]


@dataclass(eq=False)
class Track:
    """One body over time: as it was when `last_seen`, with its `velocity` (3,) a frame.

    Its `area` shrinks only slowly, so that it is known again after it was mostly hidden.
    """

    body: Body
    last_seen: int
    velocity: np.ndarray
    area: float

    def reaches(self, body: Body) -> bool:
        """Return whether another `body` is near enough to be a piece of this one."""
        x, _, z = abs(body.centre - self.body.centre) / self.area**0.5
        return bool(x < 1 and z < 2)


class Tracker:
    """Follows bodies from frame to frame."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._frame = 0

    def follow(self, bodies: list[Body]) -> list[Track]:
        """Take the bodies of the next frame, and return the track of each."""
        self._frame += 1
        self.tracks = [t for t in self.tracks if self._frame - t.last_seen <= MEMORY_FRAMES]
        costs = np.array([[self._cost(t, body) for t in self.tracks] for body in bodies])

        matched: dict[int, Track] = {}
        while costs.size and costs.min() < MAX_STEP:
            index, known = divmod(int(costs.argmin()), len(self.tracks))
            costs[index] = costs[:, known] = np.inf
            track, body = self.tracks[known], bodies[index]
            step = (body.centre - track.body.centre) / (self._frame - track.last_seen)
            track.body, track.last_seen = body, self._frame
            track.velocity = 0.7 * track.velocity + 0.3 * step
            track.area = max(body.area, 0.95 * track.area)
            matched[index] = track

        for index, body in enumerate(bodies):
            if index not in matched:
                matched[index] = Track(body, self._frame, np.zeros(3), body.area)
                self.tracks.append(matched[index])
        return [matched[index] for index in range(len(bodies))]

    def _cost(self, track: Track, body: Body) -> float:
        """Return how badly a `body` continues a `track`, by its place, its area and the time."""
        unseen = self._frame - track.last_seen
        size = max(body.area, track.area) ** 0.5
        expected = track.body.centre + track.velocity * min(unseen, 10)
        distance = min(math.dist(body.centre, place) for place in (expected, track.body.centre))
        growth = abs(math.log(body.area / track.area))
        return distance / size + 0.5 * growth + 0.3 * math.log(unseen)


class Numbering:
    """Gives each person a number from 1 that stays theirs. The `latest` was given last."""

    def __init__(self) -> None:
        self._tracker = Tracker()
        self._numbers = WeakKeyDictionary[Track, int]()
        self.latest = 0

    def painted(self, people: list[Body], shape: tuple[int, ...]) -> np.ndarray:
        """Take the next frame's people, and return the number in each cell, or 0.

        Someone who bends may fall into pieces, so what comes apart from a person keeps their
        number for as long as it stays at their side.
        """
        tracks = self._tracker.follow(people)
        known: list[Track] = []
        for track in sorted((t for t in tracks if t in self._numbers), key=lambda t: -t.area):
            kin = [other for other in known if self._numbers[other] == self._numbers[track]]
            if kin and not any(other.reaches(track.body) for other in kin):
                del self._numbers[track]
            else:
                known.append(track)

        numbers = np.zeros(shape, np.uint16)
        for track in tracks:
            if track not in self._numbers:
                host = next((other for other in known if other.reaches(track.body)), None)
                if host is None:
                    self.latest = self.latest % np.iinfo(np.uint16).max + 1
                self._numbers[track] = self._numbers[host] if host else self.latest
            numbers[track.body.cells] = self._numbers[track]
        return numbers


@jit
def _measure(surfaces: np.ndarray, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum up each of the numbered `surfaces` (rows, columns).

    Returns:
        The sums of (1, row, column, depth, depth squared) as (surfaces, 5), and the boxes
        (top, left, bottom, right) as (surfaces, 4).
    """
    count = surfaces.max() + 1
    sums, boxes = np.zeros((count, 5)), np.zeros((count, 4))
    boxes[1:, :2] = surfaces.size
    for row in range(surfaces.shape[0]):
        for column in range(surfaces.shape[1]):
            n = surfaces[row, column]
            if n == 0:
                continue
            depth = 1.0 / picture[row, column]
            for i, term in enumerate((1.0, float(row), float(column), depth, depth * depth)):
                sums[n, i] += term
            boxes[n, 0], boxes[n, 1] = min(boxes[n, 0], row), min(boxes[n, 1], column)
            boxes[n, 2], boxes[n, 3] = max(boxes[n, 2], row + 1), max(boxes[n, 3], column + 1)
    return sums, boxes
