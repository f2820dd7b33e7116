"""The map that travels with the vehicle: a sharp field to measure by and a blurred one to find the way."""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.planar.field import Field
from oilbird.odometry.spinning.settings import SpinningSettings

COARSE_CELL_M, BROAD_CELL_M = 1.0, 3.0
SCROLL_EVERY_M = 12.0
# As shares of a full-weight return that every scan saw.
FINE_FLOOR, COARSE_FLOOR, BROAD_FLOOR = 0.05, 0.15, 1.0
MAX_SHARE_M = 3.0


class LocalMap:
    def __init__(self, settings: SpinningSettings, centre: Array) -> None:
        half_width = settings.max_range_m + SCROLL_EVERY_M
        self.fine = Field(settings.cell_m, half_width, centre, FINE_FLOOR)
        self.coarse = Field(COARSE_CELL_M, half_width, centre, COARSE_FLOOR)
        self.broad = Field(BROAD_CELL_M, half_width, centre, BROAD_FLOOR)
        """Only how well each area was seen, which must not attract a scan."""
        self._memory_m, self._centre = settings.memory_m, centre
        self._gain = 1.0  # new scans are drawn ever louder, which fades the old ones at no cost
        self._mass = 0.0

    def add(self, points: Array, weights: Array, viewpoint: Array, travelled_m: float) -> None:
        """Draw a scan in proportion to the distance that it stands for, so that speed does not matter."""
        if np.abs(viewpoint - self._centre).max() > SCROLL_EVERY_M or self._gain > 2:
            for field in (self.fine, self.coarse, self.broad):
                field.recentre(viewpoint, 1 / self._gain)
            self._centre, self._mass, self._gain = viewpoint, self._mass / self._gain, 1.0
        self._gain *= np.exp(min(travelled_m / self._memory_m, 5.0))
        share = self._gain * min(travelled_m, MAX_SHARE_M)
        self._mass += share
        for field, floor in ((self.fine, FINE_FLOOR), (self.coarse, COARSE_FLOOR), (self.broad, BROAD_FLOOR)):
            field.draw(points, weights * share, viewpoint)
            field.floor = floor * self._mass
