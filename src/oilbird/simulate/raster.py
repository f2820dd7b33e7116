"""A world made from an occupancy raster, such as a lidar map."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from oilbird.errors import InputError
from oilbird.geometry import Array, se2
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.randomness import stream
from oilbird.simulate.route import Route
from oilbird.simulate.scenery import TILE_M

_CLEARANCE_M = 2.2  # what a map shows this close to the route is the trace of traffic
_CHANGE_PATCH_M = 8.0
_PARKING_M = 3.6
_NEIGHBOURS = 16
_PIXEL = shapes.Material(32, 7, 3)  # a map's walls are several pixels thick, and their losses add up


@dataclass(frozen=True, eq=False)
class Raster:
    occupied: Array
    """(rows, columns), non-zero where something stands. Row 0 is the top, seen from above."""
    metres_per_pixel: float
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The x and y of the lower left corner, and the heading of the bottom edge, as in ROS map_server."""

    def __post_init__(self) -> None:
        if self.occupied.ndim != 2 or not self.metres_per_pixel > 0:
            raise InputError("an occupancy raster needs a two-dimensional array and a positive pixel size")

    def points(self) -> Array:
        """(N, 2) centres of the occupied pixels, in the world."""
        rows, columns = np.nonzero(self.occupied)
        local = np.column_stack([columns + 0.5, len(self.occupied) - rows - 0.5]) * self.metres_per_pixel
        return se2.transform(np.array(self.origin), local)


class RasterWorld:
    """A raster's structure with the road cleared, and cars parked where there is room."""

    def __init__(self, raster: Raster, route: Route, changed: float, world_seed: int) -> None:
        if not 0 <= changed <= 1:
            raise InputError(f"the changed share of a raster is between 0 and 1, not {changed}")
        self._points = raster.points()
        self._tiles = np.floor(self._points / TILE_M).astype(np.int32).T.copy()
        self._pixel_m = raster.metres_per_pixel
        self._changed = changed
        self._seed = world_seed
        self._road = KDTree(route.road(np.arange(0, route.length_m + 0.5, 0.5))[:, :2])
        kerbside = route.road(np.arange(0, route.length_m, 6.0))
        self._bays = se2.compose(kerbside, np.array([0, -np.sign(route.oncoming_m) * _PARKING_M, 0]))

    def structure(self, column: int, row: int) -> Array:
        points = self._points[(self._tiles[0] == column) & (self._tiles[1] == row)]
        if not len(points):
            return shapes.NOTHING
        rng = stream("raster", self._seed, column, row)
        rows = shapes.patches(points + rng.uniform(-0.5, 0.5, points.shape) * self._pixel_m, _PIXEL, rng)
        rows[:, shapes.WIDTH] = self._pixel_m
        rows[:, shapes.NORMAL_X : shapes.NORMAL_Y + 1] = _normals(points)
        _rebuild(rows, self._changed, rng)
        return rows[_is_clear(self._road, rows[:, shapes.X : shapes.Y + 1], _CLEARANCE_M)]

    def parked_cars(self, column: int, row: int, seed: int) -> Array:
        rng = stream("parking", seed, column, row)
        bays = self._bays[(np.floor(self._bays[:, :2] / TILE_M) == (column, row)).all(axis=1)]
        bays = bays[rng.random(len(bays)) < 0.15]
        nearby = (abs(self._tiles[0] - column) <= 1) & (abs(self._tiles[1] - row) <= 1)
        bays = bays[_is_clear(KDTree(self._points[nearby]), bays[:, :2], 1.2)] if len(bays) else bays
        bays = bays[_is_clear(self._road, bays[:, :2], _PARKING_M - 0.3)]
        return np.vstack([shapes.NOTHING, *(shapes.placed(shapes.car(rng), bay) for bay in bays)])


def _is_clear(obstacles: KDTree, points: Array, clearance_m: float) -> Array:
    return np.isinf(obstacles.query(points, distance_upper_bound=clearance_m)[0])


def _normals(points: Array) -> Array:
    """Unit normals where a point's neighbours lie along a line, and zero in a thicket."""
    if len(points) < _NEIGHBOURS:
        return np.zeros_like(points)
    neighbours = (points @ [1, 1j])[KDTree(points).query(points, _NEIGHBOURS)[1]]
    squares = (neighbours - neighbours.mean(axis=1, keepdims=True)) ** 2
    # Squaring doubles each offset's angle, so the two ends of a line add up and a blob cancels.
    axis = squares.sum(axis=1)
    is_flat = abs(axis) > 0.6 * abs(squares).sum(axis=1)
    normals = 1j * np.exp(0.5j * np.angle(axis)) * is_flat
    return np.column_stack([normals.real, normals.imag])


def _rebuild(rows: Array, share: float, rng: np.random.Generator) -> None:
    """Pull down a share of the structure, patch by patch, and put it up again nearby at another angle."""
    squares, members = np.unique(np.floor(rows[:, :2] / _CHANGE_PATCH_M) @ [1, 1j], return_inverse=True)
    for square in np.flatnonzero(rng.random(len(squares)) < share):
        patch = rows[members == square]
        centre = patch[:, :2].mean(axis=0)
        patch[:, :2] -= centre
        pose = np.array([*(centre + rng.uniform(-6, 6, 2)), rng.uniform(-np.pi, np.pi)])
        rows[members == square] = shapes.placed(patch, pose)
