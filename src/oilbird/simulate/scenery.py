"""The standing world around a moving sensor, made tile by tile so that memory stays bounded."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np

from oilbird.geometry import Array
from oilbird.simulate.scatterers import X, Y

TILE_M = 120.0
OVERHANG_M = 20.0
"""How far a tile's content may reach beyond its square."""
_REFRESH_M = 12.0

TileMaker = Callable[[int, int], Array]


def tiles_within(lower: Array, upper: Array) -> list[tuple[int, int]]:
    """The tiles that may have content between two corners."""
    first = np.floor((lower - OVERHANG_M) / TILE_M).astype(int)
    last = np.floor((upper + OVERHANG_M) / TILE_M).astype(int)
    return list(product(range(first[0], last[0] + 1), range(first[1], last[1] + 1)))


class Scenery:
    def __init__(self, make_tile: TileMaker, reach_m: float) -> None:
        self._tile = lru_cache(maxsize=64)(make_tile)
        self._radius_m = reach_m + _REFRESH_M
        self._centre = np.full(2, np.inf)

    def around(self, position: Array) -> Array:
        """Every scatterer within reach of `position`, and some beyond."""
        if np.linalg.norm(position - self._centre) > _REFRESH_M:
            self._centre = position
            tiles = tiles_within(position - self._radius_m, position + self._radius_m)
            self._nearby = np.vstack([self._cropped(self._tile(*tile)) for tile in tiles])
        return self._nearby

    def _cropped(self, rows: Array) -> Array:
        squared = (rows[:, X] - self._centre[0]) ** 2 + (rows[:, Y] - self._centre[1]) ** 2
        return rows.compress(squared < self._radius_m**2, axis=0)
