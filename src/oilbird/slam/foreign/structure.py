"""A map's points at an even density: which lie in a square, and how well each is seen from a place."""

import numpy as np
from numba import njit

from oilbird.formats.prior_maps.plan import SPACING_M
from oilbird.geometry import Array
from oilbird.odometry.clouds import condense

STRIP_M = 25.0
BEARINGS = 720
OPACITY = 0.5  # of one point
DEPTH_M = 0.5  # nothing is hidden by what lies less far in front of it


class Structure:
    def __init__(self, points: Array) -> None:
        points, _ = condense(points, np.ones(len(points)), SPACING_M, len(points))
        strips = np.floor(points[:, 0] / STRIP_M)
        order = np.lexsort((points[:, 1], strips))
        self.points, self._strips = points[order], strips[order]

    def within(self, centre: Array, half_width_m: float) -> Array:
        """Relative to the centre, so that large coordinates go no further."""
        first, last = np.floor((centre[0] + np.array([-half_width_m, half_width_m])) / STRIP_M)
        bounds = np.searchsorted(self._strips, np.arange(first, last + 2))
        parts = []
        for strip in np.split(self.points, bounds)[1:-1]:
            low, high = np.searchsorted(strip[:, 1], [centre[1] - half_width_m, centre[1] + half_width_m])
            parts.append(strip[low:high])
        points = np.vstack(parts) - centre
        return points[abs(points[:, 0]) < half_width_m]


def visibility(points: Array) -> Array:
    """From 0 for a point that is hidden from the origin to 1 for one in plain sight."""
    ranges = np.hypot(*points.T)
    bearings = (np.arctan2(points[:, 1], points[:, 0]) / (2 * np.pi) + 1) * BEARINGS
    order = np.argsort(ranges)
    return np.exp(-OPACITY * _obstacles(ranges, bearings, order))


@njit(cache=True, nogil=True, fastmath=True)
def _obstacles(ranges: Array, bearings: Array, nearest_first: Array) -> Array:
    """How many points stand in front of each. One that covers part of a bearing counts for that part."""
    shadow, counts, cast = np.zeros(BEARINGS), np.zeros(len(ranges)), 0
    for i in nearest_first:
        while ranges[nearest_first[cast]] < ranges[i] - DEPTH_M:
            j = nearest_first[cast]
            cast += 1
            half = SPACING_M / max(ranges[j], SPACING_M) * BEARINGS / (4 * np.pi)
            low, high = bearings[j] - half, bearings[j] + half
            for bearing in range(int(low), int(high) + 1):
                shadow[bearing % BEARINGS] += min(high, bearing + 1) - max(low, bearing)
        counts[i] = shadow[int(bearings[i]) % BEARINGS]
    return counts
