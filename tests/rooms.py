"""Rooms as a depth camera sees them, in metres, ray traced without any of the project's code.

A room's x is to the right, its y is down and its z is ahead. Its floor is y = 0.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation


def turn(axes, degrees):
    return Rotation.from_euler(axes, degrees, degrees=True).as_matrix()


def plane(axis, at):
    def hit(eye, rays):
        distance = (at - eye[axis]) / rays[..., axis]
        return np.where(distance > 0, distance, np.inf)

    return hit


def box(centre, size):
    def hit(eye, rays):
        a, b = ((np.add(centre, np.multiply(size, side)) - eye) / rays for side in (-0.5, 0.5))
        near, far = np.minimum(a, b).max(-1), np.maximum(a, b).min(-1)
        return np.where((near > 0) & (near < far), near, np.inf)

    return hit


def ellipsoid(centre, radii):
    def hit(eye, rays):
        start, way = (eye - centre) / radii, rays / radii
        a, b = np.einsum("...i,...i", way, way), way @ start
        distance = (-b - np.sqrt(b * b - a * (start @ start - 1))) / a
        return np.where(distance > 0, distance, np.inf)

    return hit


def placed(parts, at, rotation):
    """One thing of many `parts`, turned and then moved."""

    def hit(eye, rays):
        own = (eye - at) @ rotation, rays @ rotation
        return np.min([part(*own) for part in parts], 0)

    return hit


def limb(start, end, radius):
    way = np.subtract(end, start)
    rotation = Rotation.align_vectors([way], [[0, 0, 1]])[0].as_matrix()
    shape = ellipsoid(np.zeros(3), (radius, radius, 0.68 * np.linalg.norm(way)))
    return placed([shape], np.add(start, end) / 2, rotation)


def legs(width, height, depth):
    corners = [(x * width / 2, -height / 2, z * depth / 2) for x in (-1, 1) for z in (-1, 1)]
    return [box(corner, (0.05, height, 0.05)) for corner in corners]


FURNITURE = {
    "cabinet": [box((0, -0.55, 0), (0.7, 1.1, 0.45))],
    "wardrobe": [box((0, -1.05, 0), (1.3, 2.1, 0.6))],
    "table": [box((0, -0.73, 0), (1.2, 0.05, 0.7)), *legs(1.1, 0.7, 0.6)],
    "chair": [
        box((0, -0.44, 0), (0.45, 0.05, 0.45)),
        box((0, -0.7, 0.22), (0.45, 0.45, 0.04)),
        *legs(0.4, 0.42, 0.4),
    ],
    "sofa": [
        box((0, -0.21, 0), (1.6, 0.42, 0.8)),
        box((0, -0.45, 0.35), (1.6, 0.9, 0.2)),
        *(box((x, -0.31, 0), (0.2, 0.62, 0.85)) for x in (-0.85, 0.85)),
    ],
    "shelves": [
        *(box((0, -y, 0), (0.9, 0.03, 0.3)) for y in (0.1, 0.5, 0.9, 1.3, 1.7)),
        *(box((x, -0.85, 0), (0.03, 1.7, 0.3)) for x in (-0.45, 0.45)),
    ],
    "ball": [ellipsoid(np.array([0, -0.3, 0]), (0.3, 0.3, 0.3))],
    "pillar": [ellipsoid(np.zeros(3), (0.17, 30, 0.17))],
    "lamp": [box((0, -0.7, 0), (0.03, 1.4, 0.03)), ellipsoid(np.array([0, -1.5, 0]), [0.17] * 3)],
}


def furniture(name, x, z, yaw=0):
    return placed(FURNITURE[name], (x, 0, z), turn("y", yaw))


def person(x=0.0, z=2.8, arm=10, pose="standing", yaw=0):
    """Someone 1.75 m tall, who faces the camera and has raised an arm by `arm` degrees."""
    drop = 0.38 * (pose == "sitting")
    bend = 0.45 * (pose == "bending")
    hip, neck = np.array([0, drop - 0.92, 0]), np.array([0, drop + bend - 1.47, -1.2 * bend])
    parts = [
        placed([limb(hip, neck, 0.125)], (side, 0, 0), np.eye(3)) for side in (-0.06, 0, 0.06)
    ] + [ellipsoid(neck + 0.33 * (neck - hip), (0.085, 0.115, 0.1))]
    for side, angle in ((-1, np.radians(10)), (1, np.radians(arm))):
        shoulder = neck + np.array([0.18 * side, 0.07, 0])
        way = np.array([side * np.sin(angle), np.cos(angle), -0.1])
        knee = np.array([0.11 * side, -0.5, -1.1 * drop])
        ankle = knee + np.array([0.01 * side, 0.42, 0])
        parts += [
            limb(shoulder, shoulder + 0.3 * way, 0.055),
            limb(shoulder + 0.3 * way, shoulder + 0.6 * way, 0.042),
            limb(hip + np.array([0.09 * side, 0, 0]), knee, 0.085),
            limb(knee, ankle, 0.06),
            ellipsoid(ankle + np.array([0, 0.04, -0.06]), (0.05, 0.04, 0.12)),
        ]
    if pose == "lying":
        return placed(parts, (x - 0.85, -0.12, z), turn("xy", (-90, 90 + yaw)))
    return placed(parts, (x, 0, z), turn("y", yaw))


def hand(x=0.0, y=-1.1, z=0.6):
    fingers = [limb((0.02 * i, -0.04, 0), (0.035 * i, -0.11, -0.01), 0.01) for i in range(-2, 3)]
    return placed([ellipsoid(np.zeros(3), (0.05, 0.06, 0.018)), *fingers], (x, y, z), np.eye(3))


@dataclass
class Room:
    """The camera is `height` above the origin. At 3 m, its `noise` is so many metres.

    A `stereo` camera's noise comes in blotches, its walls are warped and its depth has steps. The
    other faults are those of real cameras too: no depth beyond its `reach`, a `shadow` without
    depth beside each outline, so many pixels wide, and `flicker`, the share of the floor that is
    lost in blotches which come and go. At their rims, such a floor mirrors what is behind it.
    """

    things: list = field(default_factory=list)
    back: float = 4.2
    left: float = -2.2
    right: float = 2.4
    height: float = 1.1
    pitch: float = 0
    roll: float = 0
    yaw: float = 0
    noise: float = 0.01
    holes: float = 0.01
    flying: float = 0.3
    width: int = 320
    stereo: bool = False
    reach: float = 8
    shadow: int = 0
    flicker: float = 0

    def trace(self, things):
        """The exact depth (rows, columns) of `things`, and inf where there is none."""
        v, u = np.indices((self.width * 3 // 4, self.width)) + 1e-6
        rays = np.stack([u - self.width / 2, v - len(v) / 2, 0 * u + 0.875 * self.width], -1)
        rays = rays / rays[..., 2:] @ turn("zxy", (self.roll, -self.pitch, self.yaw)).T
        with np.errstate(invalid="ignore", divide="ignore"):
            hits = [thing(np.array([0, -self.height, 0]), rays) for thing in things]
        return np.min([np.full(u.shape, np.inf), *hits], 0)

    def empty(self):
        sides = (1, 0), (1, -2.7), (2, self.back), (0, self.left), (0, self.right)
        return self.trace([*(plane(*side) for side in sides), *self.things])

    def film(self, figures, seed=0):
        """For each exact map of people: the measured depth in millimetres, and where they are."""
        rng, empty = np.random.default_rng(seed), self.empty()
        is_floor = empty == self.trace([plane(1, 0)])
        for figure in figures:
            depth = np.minimum(figure, empty)
            lost = np.roll(depth, -self.shadow, 1) < 0.85 * depth
            if self.flicker:
                blotches = gaussian_filter(rng.normal(size=depth.shape), self.width / 80)
                low, rim = np.quantile(blotches, (self.flicker, self.flicker + 0.1))
                lost |= is_floor & (empty < figure) & (blotches < low)
                depth = depth * np.where(is_floor & (empty < figure) & (blotches < rim), 1.2, 1)
            beside = np.roll(depth, 1, 1)
            flies = (abs(beside - depth) > 0.2) & (rng.random(depth.shape) < self.flying)
            depth = depth + flies * rng.random(depth.shape) * (beside - depth)
            noise = rng.normal(size=depth.shape)
            if self.stereo:
                warp = np.cos(np.linspace(0, 6, self.width))
                noise = 3 * gaussian_filter(noise, self.width / 250) + warp
            depth += self.noise * (depth / 3) ** 2 * noise
            depth = 350 / np.round(350 / depth) if self.stereo else depth
            specks = rng.random(depth.shape) < self.holes / 20
            depth[specks] = rng.uniform(0.5, 6, specks.sum())
            depth[(rng.random(depth.shape) < self.holes) | (depth > self.reach) | lost] = 0
            yield (1000 * depth).round().astype("u2"), (figure < empty) & (depth > 0) & ~flies


def random_room(seed, pieces=3):
    """Furniture stands to the sides of someone at (0, 2.8), or behind them."""
    rng = np.random.default_rng(seed)
    back, height = rng.uniform(3.3, 5.5), rng.uniform(0.8, 2)
    places = [(-1.4, 2.9), (1.4, 3), (rng.uniform(-1, 1), max(back - 0.4, 3.7))]
    return Room(
        [furniture(rng.choice([*FURNITURE]), *at, rng.uniform(-40, 40)) for at in places[:pieces]],
        back=back,
        left=rng.uniform(-3, -1.6),
        right=rng.uniform(1.6, 3),
        height=height,
        pitch=np.degrees(np.arctan2(height - 0.9, 2.8)) + rng.uniform(-3, 3),
        roll=rng.uniform(-8, 8),
        yaw=rng.uniform(-10, 10),
        noise=rng.uniform(0.002, 0.018),
        holes=rng.uniform(0, 0.05),
        stereo=seed >= 1000,
    )


def cloud_of(depth):
    """The points (n, 3) of a depth map, row by row and in its unit."""
    v, u = np.nonzero((depth > 0) & (depth < np.inf))
    rays = np.stack([u - depth.shape[1] / 2, v - len(depth) / 2], 1) / (0.875 * depth.shape[1])
    return (np.c_[rays, np.ones(len(u))] * depth[v, u, None]).astype("f4")
