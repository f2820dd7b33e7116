"""An endless town: a crooked grid of four-lane streets, with one block to a tile."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array, se2
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.randomness import stream
from oilbird.simulate.raster import Raster
from oilbird.simulate.scenery import OVERHANG_M, TILE_M, tiles_within

# Distances from the middle of a street.
LANES_M = {"inner": 1.7, "outer": 5.0}
_PARKING_M = 7.7
_KERB_M = 8.9
_FRONTAGE_M = 11.0

_JUNCTION_M = 16.0  # nothing stands this close to a street's end
_FIRST_TUNNEL_BLOCK = 2

# The chances that a plot holds a building, trees or nothing: downtown, in a suburb, in a park.
_DISTRICTS = ((0.85, 0.05, 0.1), (0.5, 0.3, 0.2), (0.08, 0.57, 0.35))

Corner = tuple[float, float]


@dataclass(frozen=True)
class Town:
    """The street along the x axis is straight. The same settings give the same town on every drive."""

    seed: int = 0
    identical_blocks: bool = False
    tunnel_m: float = 0.0
    """A featureless tunnel over the straight street, from x = 240 m, rounded up to whole blocks."""

    def __post_init__(self) -> None:
        if not 0 <= self.tunnel_m < np.inf:
            raise InputError(f"a tunnel cannot be {self.tunnel_m} m long; give 0 or more")

    def junction(self, column: int, row: int) -> Array:
        shift = stream("junction", self.seed, column, row).uniform(-OVERHANG_M, OVERHANG_M, 2)
        if self.identical_blocks or row == 0:
            shift[:] = 0
        return TILE_M * np.array([column, row]) + shift

    def structure(self, column: int, row: int) -> Array:
        """The scatterers of a block that are there on every drive."""
        return self._block(column, row)[0]

    def parked_cars(self, column: int, row: int, seed: int) -> Array:
        rng = self._stream("parking", column, row, seed)
        cars = [shapes.NOTHING]
        for street, length in self._streets(column, row):
            bays = np.arange(_JUNCTION_M + 4, length - _JUNCTION_M - 4, 6.0)
            for bay in bays[rng.random(len(bays)) < rng.uniform(0, 0.6)]:
                pose = rng.normal([bay, _PARKING_M, 0], [0.3, 0.1, 0.02])
                cars.append(shapes.placed(shapes.car(rng), se2.compose(street, pose)))
        return np.vstack(cars)

    def outlines(self, lower: Corner, upper: Corner) -> list[Array]:
        """The (4, 2) counter-clockwise corners of each building with a corner inside the rectangle."""
        tiles = tiles_within(np.array(lower), np.array(upper))
        outlines = (outline for tile in tiles for outline in self._block(*tile)[1])
        return [each for each in outlines if ((each >= lower) & (each <= upper)).all(axis=1).any()]

    def occupancy(self, lower: Corner, upper: Corner, metres_per_pixel: float = 0.25) -> Raster:
        """What stands in the way of a ray inside the rectangle, without any vehicle."""
        columns, rows = np.ceil(np.subtract(upper, lower) / metres_per_pixel).astype(int)
        occupied = np.zeros((rows, columns), bool)
        for tile in tiles_within(np.array(lower), np.array(upper)):
            structure = self.structure(*tile)
            standing = structure[structure[:, shapes.LOSS] > 0, shapes.X : shapes.Y + 1]
            pixels = np.floor((standing - lower) / metres_per_pixel).astype(int)
            right, up = pixels[((pixels >= 0) & (pixels < (columns, rows))).all(axis=1)].T
            occupied[rows - 1 - up, right] = True
        return Raster(occupied, metres_per_pixel, (*lower, 0.0))

    def _stream(self, purpose: str, column: int, row: int, *keys: int) -> np.random.Generator:
        block = (0, 0) if self.identical_blocks else (column, row)
        return stream(purpose, self.seed, *block, *keys)

    def _is_tunnel(self, column: int) -> bool:
        return 0 <= column - _FIRST_TUNNEL_BLOCK < ceil(self.tunnel_m / TILE_M)

    def _streets(self, column: int, row: int) -> list[tuple[Array, float]]:
        """The frame and length of each street around a block, which lies towards the frame's +y."""
        if self._is_tunnel(column):
            return []
        corners = np.array([self.junction(column + i, row + j) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))])
        sides = np.roll(corners, -1, axis=0) - corners
        return [
            (np.array([*corner, np.arctan2(side[1], side[0])]), float(np.hypot(*side)))
            for corner, side in zip(corners, sides, strict=True)
        ]

    def _block(self, column: int, row: int) -> tuple[Array, list[Array]]:
        rng = self._stream("block", column, row)
        if self._is_tunnel(column):
            walls = [_along(0, TILE_M, side, shapes.LINING, rng) for side in (-_PARKING_M, _PARKING_M)]
            lining = shapes.placed(np.vstack(walls), np.array([column * TILE_M, 0, 0]))
            return lining if row == 0 else shapes.NOTHING, []

        streets = self._streets(column, row)
        district = _DISTRICTS[rng.choice(len(_DISTRICTS), p=(0.35, 0.45, 0.2))]
        parts = []
        buildings: list[Array] = []
        for street, length in streets:
            local = [_roadside(length, rng)]
            for start, end in _plots(length, rng):
                use = rng.choice(("building", "trees", "nothing"), p=district)
                if use == "trees":
                    local += _trees(start, end, rng)
                elif use == "building":
                    outline = se2.transform(street, _footprint(start, end, rng))
                    if _has_room(outline, streets, buildings):
                        buildings.append(outline)
                        parts.append(_building(outline, rng))
                if rng.random() < 0.3:
                    local.append(_along(start, end, _FRONTAGE_M - 0.5, shapes.FENCE, rng))
            parts.append(shapes.placed(np.vstack(local), street))
        return np.vstack(parts), buildings


def _along(
    start: float, end: float, side: float, material: shapes.Material, rng: np.random.Generator
) -> Array:
    return shapes.wall(np.array([start, side]), np.array([end, side]), material, rng)


def _roadside(length: float, rng: np.random.Generator) -> Array:
    """The kerb, lamp posts and signs, and rough ground behind them."""
    first, last = _JUNCTION_M, length - _JUNCTION_M
    poles = rng.uniform((first, _KERB_M + 0.3), (last, _KERB_M + 1.2), (round(length / 28), 2))
    ground = rng.uniform((first, _KERB_M), (last, 35), (round(2 * length), 2))
    kerb = _along(first, last, _KERB_M, shapes.KERB, rng)
    return np.vstack(
        [kerb, shapes.patches(poles, shapes.POLE, rng), shapes.patches(ground, shapes.GROUND, rng)]
    )


def _plots(length: float, rng: np.random.Generator) -> Iterator[tuple[float, float]]:
    start = _JUNCTION_M
    while (room := length - _JUNCTION_M - start) > 8:
        width = min(rng.uniform(9, 30), room)
        yield start, start + width
        start += width + rng.uniform(0.5, 5)


def _trees(start: float, end: float, rng: np.random.Generator) -> list[Array]:
    centres = rng.uniform((start, _FRONTAGE_M + 2), (end, 32), (round((end - start) / 4), 2))
    return [shapes.tree(centre, rng.uniform(1, 3.5), rng) for centre in centres]


def _footprint(start: float, end: float, rng: np.random.Generator) -> Array:
    depth = rng.uniform(8, 18)
    pose = np.array(
        [(start + end) / 2, _FRONTAGE_M + 1 + rng.exponential(3) + depth / 2, rng.normal(0, 0.04)]
    )
    return se2.transform(pose, shapes.rectangle(end - start, depth))


def _has_room(outline: Array, streets: list[tuple[Array, float]], buildings: list[Array]) -> bool:
    if any(se2.transform(se2.inverse(street), outline)[:, 1].min() < _FRONTAGE_M for street, _ in streets):
        return False
    # OpenCV works in single precision, which needs a nearby origin.
    own, *others = ((each - outline[0]).astype(np.float32) for each in (outline, *buildings))
    return not any(cv2.intersectConvexConvex(own, other)[0] > 0 for other in others)


def _building(outline: Array, rng: np.random.Generator) -> Array:
    """Walls with the relief of window frames, sills and pipes."""
    rows = shapes.solid(outline, shapes.MASONRY, rng)
    normals = rows[:, shapes.NORMAL_X : shapes.NORMAL_Y + 1]
    rows[:, shapes.X : shapes.Y + 1] += normals * rng.normal(0, 0.08, (len(rows), 1))
    rows[:, shapes.STRENGTH] *= 10 ** rng.normal(0, 0.4)
    return rows
