"""Pedestrians and cars that cross a yard: boxes for a camera, and scatterers for a radar.

The ground is z = 0, and the sensors stand above the origin and look along x.
"""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from oilbird.geometry import Array

SCENE_S = 3.0
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_WIDEST_BEARING = np.radians(20)
_CLEARANCE_M = 3.5
_PAINTS = (170, 35, 35), (35, 60, 150), (35, 35, 40), (35, 100, 60), (90, 90, 100), (235, 235, 235)
_TROUSERS, _SKIN, _GLASS, _TYRE = (40, 45, 65), (150, 105, 80), (40, 55, 70), (25, 25, 25)
_STRIDE_M = 1.4
_PART_RCS = np.array([0.06, 0.06, 0.03, 0.03, 0.3, 0.05])  # legs, arms, trunk and head, in m²
_CAR_RCS, _CAR_SCATTERERS = 0.6, 32

Kind = Literal["pedestrian", "car"]
_SPEEDS = {"pedestrian": (0.8, 1.8), "car": (1.2, 3.0)}
_RANGES_M = {"pedestrian": (7.0, 17.0), "car": (9.5, 18.0)}


@dataclass(frozen=True, eq=False)
class RoadUser:
    """It keeps its speed and heading. Times count from the start of its scene."""

    kind: Kind
    start: Array
    heading: float
    speed: float
    scale: float
    paint: tuple[int, int, int]
    spots: Array
    """(N, 3) where a car reflects, on the sides of a unit cube."""

    def position(self, time_s: float | Array) -> Array:
        forward = np.array([np.cos(self.heading), np.sin(self.heading)])
        return self.start + np.multiply.outer(self.speed * time_s, forward)

    def boxes(self, time_s: float) -> tuple[Array, Array]:
        """(N, 8, 3) corners and (N, 3) red, green and blue, in the order in which to paint them."""
        if self.kind == "car":
            wheels = [_box(x, y, 0.3, 0.65, 0.25, 0.6) for x, y in product((-1.35, 1.35), (-0.75, 0.75))]
            parts = [_box(0, 0, 0.01, 4.1, 1.7, 0.02), *wheels, _box(0, 0, 0.6, 4.2, 1.8, 0.65)]
            parts += [_box(-0.2, 0, 1.15, 2.3, 1.6, 0.45), _box(-0.2, 0, 1.41, 2.2, 1.6, 0.07)]
            colours = [*[_TYRE] * 5, self.paint, _GLASS, self.paint]  # the first is its shadow
        else:
            swing = np.sin(2 * np.pi * self.speed * time_s / _STRIDE_M + self.heading)
            parts = [_box(0, side * 0.11, 0.44, 0.2, 0.2, 0.88, side * 0.3 * swing) for side in (-1, 1)]
            parts += [_box(0, side * 0.27, 1.15, 0.13, 0.11, 0.62, -side * 0.2 * swing) for side in (-1, 1)]
            parts += [_box(0, 0, 1.18, 0.3, 0.44, 0.64), _box(0, 0, 1.63, 0.21, 0.19, 0.25)]
            colours = [_TROUSERS, _TROUSERS, self.paint, self.paint, self.paint, _SKIN]
        return self._placed(np.array(parts), time_s), np.array(colours, float)

    def scatterers(self, time_s: float) -> tuple[Array, Array]:
        """(N, 3) positions and (N,) cross-sections. Only the sides of a car that face the radar reflect."""
        if self.kind == "pedestrian":
            return self.boxes(time_s)[0].mean(axis=1), _PART_RCS
        positions = self._placed(self.spots * [4.2, 1.8, 0.65] + [0, 0, 0.6], time_s)
        normals = np.trunc(2 * self.spots) @ self._rotation().T
        return positions, _CAR_RCS * ((normals * positions).sum(axis=1) < 0)

    def range_m(self, time_s: float) -> float:
        """Along the ground, to the nearest point of what it stands on."""
        half = self.scale * (np.array([2.05, 0.85]) if self.kind == "car" else np.array([0.15, 0.15]))
        sensor = -self.position(time_s) @ self._rotation()[:2, :2]
        return float(np.linalg.norm(sensor - sensor.clip(-half, half)))

    def _placed(self, points: Array, time_s: float) -> Array:
        return self.scale * points @ self._rotation().T + [*self.position(time_s), 0]

    def _rotation(self) -> Array:
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def scene(random: np.random.Generator) -> list[RoadUser]:
    """One scene in ten is empty. The others have a pedestrian or a car, and a third add a pedestrian."""
    if random.random() < 0.1:
        return []
    first = _road_user("car" if random.random() < 0.5 else "pedestrian", random)
    times = np.linspace(0, SCENE_S, 10)
    for _ in range(20 if random.random() < 1 / 3 else 0):
        second = _road_user("pedestrian", random)
        if np.linalg.norm(first.position(times) - second.position(times), axis=1).min() > _CLEARANCE_M:
            return [first, second]
    return [first]


def _road_user(kind: Kind, random: np.random.Generator) -> RoadUser:
    """One whose middle stays in the camera's view for the whole scene."""
    nearest, farthest = _RANGES_M[kind]
    spots = random.uniform(-0.5, 0.5, (_CAR_SCATTERERS, 3))
    each = np.arange(_CAR_SCATTERERS)
    spots[each, np.minimum(each % 3, 1)] = each % 2 - 0.5
    paint, scale = _PAINTS[random.integers(len(_PAINTS))], random.uniform(0.92, 1.08)
    while True:
        distance, bearing = random.uniform(nearest, farthest), random.uniform(-1, 1) * _WIDEST_BEARING
        start = distance * np.array([np.cos(bearing), np.sin(bearing)])
        heading, speed = random.uniform(-np.pi, np.pi), random.uniform(*_SPEEDS[kind])
        user = RoadUser(kind, start, heading, speed, scale, paint, spots)
        x, y = user.position(SCENE_S)
        if nearest <= np.hypot(x, y) <= farthest and abs(np.arctan2(y, x)) <= _WIDEST_BEARING:
            return user


def _box(x: float, y: float, z: float, length: float, width: float, height: float, swing: float = 0) -> Array:
    """`swing` moves its lower end forward."""
    corners = CORNERS * [length, width, height] + [x, y, z]
    corners[::2, 0] += swing
    return corners
