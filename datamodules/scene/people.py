"""Finding the people in a recording or a stream by their motion.

Whatever lies in front of the room is a mover, and a mover that keeps changing is alive. Someone who
walks about is a mover from head to foot. Someone who stays in one place is part of the room, apart
from a limb, so a mover that never comes free claims the thing that it hangs on.
"""

import math
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from datamodules.compiling import jit
from datamodules.scene.bodies import (
    PART,
    Body,
    Numbering,
    Track,
    Tracker,
    bodies_of,
    with_parts,
    without_scraps,
)
from datamodules.scene.grid import JUMP, Grid, dilate, surfaces_in
from datamodules.scene.room import MOVED, CameraCheck, Room

MIN_AREA, MAX_AREA = 0.12, 3.0  # square metres. An adult shows about 0.6, and an arm a tenth
MIN_APPARENT_AREA = 0.01  # square radians, as of an adult at 8 m, where depth is mostly noise
NEAR_AREA = 0.02  # square radians: a lone hand is a person if it is so near the camera
REACH = 0.25  # how far a body leans or steps, as a share of its depth
MIN_CHANGES = 3  # a thing that is put down somewhere else has made fewer


class _Mover:
    """What is known of something in front of the room.

    Args:
        picture: The frame before the one in which it appears.
        around: The greatest inverse depth that fits the surfaces around each of that frame's cells.

    Attributes:
        touches: (rows, columns), in how many of its changes it has touched the thing in each cell.
        large_frames: The frames in which it was as large as a person.
        free_frames: The frames in which it was that large, and hung on no thing.
        attended_frames: The frames in which it was that large, or was beside a mover that was.
    """

    def __init__(self, picture: np.ndarray, around: np.ndarray) -> None:
        self.touches = np.zeros(picture.shape, np.int32)
        self.frames = self.changes = self.large_frames = self.free_frames = self.attended_frames = 0
        self._at_last_change = np.zeros(0, int), picture, around

    def has_changed(
        self, cells: np.ndarray, is_new: np.ndarray, picture: np.ndarray, around: np.ndarray
    ) -> bool:
        """Take the next frame, and count whether the mover has changed since it last did.

        Args:
            cells: The flat indices of its cells, (n,).
            is_new: Which of those (n,) are not just a surface that comes and goes.
        """
        cells_before, before, around_before = self._at_last_change
        new = cells[is_new]
        come = np.count_nonzero(picture.flat[new] > around_before.flat[new])
        gone = np.count_nonzero(before.flat[cells_before] > around.flat[cells_before])
        has_changed = bool(max(come, gone) > 0.06 * len(cells))
        if has_changed or not self.frames:
            self._at_last_change = new, picture, around
        self.frames += 1
        self.changes += has_changed
        return has_changed

    @property
    def is_alive(self) -> bool:
        """Whether it has changed more than a thing that was put down, or has only passed by."""
        return self.changes >= MIN_CHANGES or 2 * self.changes >= self.frames

    def claims(self) -> np.ndarray | bool:
        """Return the cells (rows, columns) of the body whose limb this mover is, or False."""
        if self.changes < MIN_CHANGES or self.free_frames > 1:
            return False
        touched = self.touches >= max(MIN_CHANGES, 0.5 * self.changes)
        if self.attended_frames <= 1:
            return touched

        # Half a body may bend over its legs, and a hand may reach out to a passer-by. But someone
        # who has come to a desk is never free of it either, and nor is what they push about.
        height, width = touched.any(1).sum(), touched.any(0).sum()
        if 2 * self.large_frames > self.frames:
            return touched & (height > 1.3 * width)
        return touched & (height > 1.8 * width and self.changes > MIN_CHANGES + 1)


class RoomFinder:
    """Finds the people in the room that a fixed camera sees. Any unit will do.

    Args:
        first: A frame from the start of the recording.
        empty_room: Frames of the same room with nobody in it. People then need not move.
    """

    def __init__(self, first: Grid, empty_room: Sequence[Grid] = ()) -> None:
        self.layout = first.layout
        self._room = Room(first.layout)
        self._knows_empty_room = bool(empty_room)
        if empty_room:
            self._room.learn([grid.picture for grid in empty_room])
        self._camera = CameraCheck((empty_room[0] if empty_room else first).picture, first.layout)

        self._tracker = Tracker()
        self._movers = WeakKeyDictionary[Track, _Mover]()
        self._numbering = Numbering()
        self._latest = first.picture, (1 + JUMP) * dilate(first.picture)

    def find(self, frames: Iterable[Grid]) -> list[np.ndarray]:
        """Return the number of the person at each point of the next frames, or 0 for the room.

        What one of these frames shows counts for all of them, so give as many at once as there are.

        Raises:
            MovingCameraError: If the camera moves.
        """
        grids = list(frames)
        steady = [grid for grid in grids if self._camera.is_steady(grid.picture)]
        found = dict(zip(steady, self._numbers_in(steady), strict=True)) if steady else {}
        return [found.get(grid, np.zeros(grid.depths.shape, np.uint16)) for grid in grids]

    def _numbers_in(self, grids: Sequence[Grid]) -> list[np.ndarray]:
        """Return the number at each point of some frames in which the camera is steady."""
        if not self._knows_empty_room:
            uncovered = self._room.learn([grid.picture for grid in grids])
            for mover in self._movers.values():
                mover.touches[uncovered] = 0

        sightings = [self._follow_movers(grid.picture) for grid in grids]
        staying = self._claimed_things(set(self._movers.values()).union(*sightings))

        numbers = []
        for grid, movers in zip(grids, sightings, strict=True):
            people = self._people_in(grid.picture, movers, staying)
            numbers.append(grid.at_points(self._numbering.painted(people, staying.shape)))
        return numbers

    def _follow_movers(self, picture: np.ndarray) -> dict[_Mover, np.ndarray]:
        """Take the next frame, and return the flat indices of the cells of each of its movers."""
        room = self._room
        in_front, moved = room.moved(picture)
        bodies = self._bodies_around(moved, in_front, picture)
        things = room.things * ((abs(picture - room.picture) < MOVED * picture) & ~in_front)
        thing_cells = np.bincount(room.things.ravel())
        is_body_sized = room.areas < MAX_AREA
        around = (1 + JUMP) * dilate(picture)
        before, self._latest = self._latest, (picture, around)

        sightings, large = {}, [body for body in bodies if self._is_large(body)]
        for track in self._tracker.follow(bodies):
            cells = np.flatnonzero(track.body.cells)
            if track not in self._movers:
                self._movers[track] = _Mover(*before)
            mover = self._movers[track]
            sightings[mover] = cells

            # A limb hangs on the thing that it touches most, or on two, as in a handshake.
            contacts = _contacts(cells, picture, things, len(thing_cells))
            touched = contacts > 0.4 * contacts[thing_cells > len(cells) / 2].max(initial=0)
            if self._is_large(track.body):
                # Someone who gets up from a seat hides where they sat.
                hidden = cells[picture.flat[cells] < (1 + REACH) * room.picture.flat[cells]]
                hidden_cells = np.bincount(room.things.flat[hidden], minlength=len(thing_cells))
                touched[1:] |= hidden_cells[1:] > thing_cells[1:] / 2
                mover.large_frames += 1
                mover.free_frames += thing_cells[touched].sum() < PART * len(cells)
            mover.attended_frames += any(
                math.dist(body.centre, track.body.centre) < 2 * body.area**0.5 for body in large
            )
            if mover.has_changed(cells, ~room.is_familiar(picture, cells), picture, around):
                mover.touches += (touched & is_body_sized & (0.015 * thing_cells < len(cells)))[
                    room.things
                ]
        return sightings

    def _claimed_things(self, movers: Iterable[_Mover]) -> np.ndarray:
        """Return the cells (rows, columns) of the things on which a limb keeps moving."""
        things = self._room.things
        claimed = np.zeros(things.shape, bool)
        for mover in movers:
            if not self._knows_empty_room:
                claimed |= mover.claims()

        cells = np.bincount(things.ravel())
        is_claimed = np.bincount(things[claimed], minlength=len(cells)) > cells / 2
        is_claimed[0] = False
        return with_parts(is_claimed, things, self._room.picture, self.layout)[things]

    def _people_in(
        self, picture: np.ndarray, movers: dict[_Mover, np.ndarray], staying: np.ndarray
    ) -> list[Body]:
        """Return the people in a frame, given its `movers` and the cells of those `staying`."""
        in_front, _ = self._room.moved(picture)
        staying = staying & (picture > (1 - 2 * MOVED) * self._room.picture)
        seeds, known = staying & ~in_front, np.zeros_like(staying)
        for mover, cells in movers.items():
            if mover.is_alive or self._knows_empty_room:
                seeds.flat[cells] = True
                known.flat[cells] = 4 * mover.large_frames > mover.frames

        # What may be room or limb is nobody by itself, but belongs to whomever it hangs on.
        bodies = self._bodies_around(seeds, in_front | staying | self._room.doubtful, picture)
        people = [body for body in bodies if self._is_large(body) or known[body.cells].any()]
        return [without_scraps(body, picture) for body in people]

    def _bodies_around(
        self, seeds: np.ndarray, mask: np.ndarray, picture: np.ndarray
    ) -> list[Body]:
        """Return the bodies of the surfaces within a `mask` that hold some `seeds`."""
        surfaces = surfaces_in(picture, mask, JUMP)
        cells = np.bincount(surfaces.ravel())
        is_seeded = np.bincount(surfaces[seeds], minlength=len(cells)) > np.maximum(0.05 * cells, 1)
        return bodies_of(surfaces * is_seeded[surfaces], picture, self.layout)

    def _is_large(self, body: Body) -> bool:
        """Return whether a body is large enough for a person, or for a hand before the camera."""
        if body.apparent_area < MIN_APPARENT_AREA:
            return False
        return body.area * self._room.metres**2 > MIN_AREA or body.apparent_area > NEAR_AREA


@jit
def _contacts(cells: np.ndarray, picture: np.ndarray, things: np.ndarray, count: int) -> np.ndarray:
    """Return how much each of so many numbered `things` (count,) borders on some `cells` (n,)."""
    (rows, columns), contacts = picture.shape, np.zeros(count, np.int64)
    for cell in cells:
        row, column = divmod(cell, columns)
        for r in range(max(row - 2, 0), min(row + 3, rows)):
            for c in range(max(column - 2, 0), min(column + 3, columns)):
                if abs(picture[r, c] - picture[row, column]) < MOVED * picture[row, column]:
                    contacts[things[r, c]] += 1
    contacts[0] = 0
    return contacts
