"""Draw scans into the local map, and cut submaps from it."""

from collections import deque

import numpy as np

from oilbird.geometry import Array, se3
from oilbird.odometry.doppler import local_map
from oilbird.odometry.doppler.local_map import STRENGTH, WEIGHT
from oilbird.odometry.doppler.model import SensorClass
from oilbird.protocols import Submap

# Distances are at a car's scale.
SUBMAP_M = 15.0
REACH_M = 45.0  # a submap holds all that was seen over this way, as a short one shows too little
FULL_WEIGHT_M = 0.5
FIRST_SCANS, RECENT_SCANS = 10, 8  # of each radar
SUBMAP_POINTS, RECENT_POINTS = 2500, 800


class Mapper:
    def __init__(self, usual: SensorClass, radars: int) -> None:
        self.grid = local_map.empty_grid(usual.cell_m, usual.memory_m, 0.2 * usual.cell_m)
        self.submaps: deque[Submap] = deque()
        self._scale, self._odometer_m, self._cut_at_m = usual.scale, 0.0, 0.0
        self._drawn_at_m = [0.0] * radars
        self._recent: deque[Array] = deque(maxlen=RECENT_SCANS * radars)
        self.clear()

    def clear(self) -> None:
        self.grid[1].fill(0)
        self._recent.clear()
        self._first_scans_left = FIRST_SCANS * len(self._drawn_at_m)

    def travel(self, metres: float, radians: float) -> None:
        self._odometer_m += metres + 3 * self._scale * radians

    def draw(self, radar: int, placed: Array) -> None:
        """In proportion to the way travelled, so that a vehicle at rest adds nothing and cannot drift."""
        self._recent.append(placed)
        share = (self._odometer_m - self._drawn_at_m[radar]) / (FULL_WEIGHT_M * self._scale)
        if self._first_scans_left:
            self._first_scans_left, share = self._first_scans_left - 1, 1.0
        if share > 0.1:
            self._drawn_at_m[radar] = self.grid[2][local_map.ODOMETER_M] = self._odometer_m
            local_map.insert(*self.grid, placed, min(share, 1.0))

    def is_due(self, at_end: bool) -> bool:
        way_m = (self._odometer_m - self._cut_at_m) / self._scale
        return way_m >= SUBMAP_M or (at_end and (way_m > 1 or not self._cut_at_m))

    def keep(self, submap: Submap) -> None:
        self.submaps.append(submap)
        self._cut_at_m = self._odometer_m + 1e-9

    def view(self, wide: bool, scan: int, T_body_map: Array, up: Array | None) -> Submap | None:
        """The last stretch's landmarks, or else the last few scans' points. A planar rig has no `up`."""
        if not self._recent:
            return None
        if wide:
            rows = local_map.seen_since(*self.grid[:2], self._odometer_m - REACH_M * self._scale)
            rows = rows[np.argsort(-rows[:, WEIGHT], kind="stable")[:SUBMAP_POINTS]]
        else:
            rows = np.concatenate(self._recent)
            rows = rows[:: len(rows) // RECENT_POINTS + 1]
        extras = {"strength_db": rows[:, STRENGTH].astype(np.float32)}
        if up is not None:
            extras["up"] = np.broadcast_to(up.astype(np.float32), (len(rows), 3))
        points, weights = se3.transform(T_body_map, rows[:, :3]), rows[:, WEIGHT] / (rows[:, WEIGHT] + 1)
        return (
            Submap(scan, points.astype(np.float32), weights.astype(np.float32), extras) if len(rows) else None
        )
