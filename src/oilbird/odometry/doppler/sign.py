"""Whether each radar's Doppler has the stated sign.

A point's range must change as its Doppler says. That is faint for a radar that looks sideways, but once one
radar is sure, the others need only agree with it on the way that the body moves.
"""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler import velocity
from oilbird.odometry.doppler.model import SensorClass, class_of, radar_model
from oilbird.odometry.doppler.tracker import Scan
from oilbird.sensors import PointRadar

STALE_S = 1.0
MOST_POINTS = 40  # the strongest, as those are the likeliest to be seen again
SURE_SIGMAS, LIKELY_SIGMAS = 5.0, 3.0
LEAST_MPS, SURE_AGREEMENTS = 2.0, 8


class SignTrial:
    def __init__(self, radars: list[PointRadar]) -> None:
        self.signs = [1.0] * len(radars)
        self.open = {k: _RangeVotes(class_of(radar)) for k, radar in enumerate(radars)}
        self._radars, self._agreements = radars, [0] * len(radars)
        self._known_at_s, self._known_velocity = -np.inf, np.zeros(3)

    def add(self, scan: Scan) -> None:
        k = scan.radar
        if k not in self.open:
            self._known_at_s, self._known_velocity = scan.time_s, self.signs[k] * self._velocity(scan)
            return
        self.open[k].add(scan)
        if scan.time_s - self._known_at_s < STALE_S / 4:
            own, known = self._velocity(scan), self._known_velocity
            if (speed := np.linalg.norm(known)) > LEAST_MPS * class_of(*self._radars).scale:
                self._agreements[k] += int(np.linalg.norm(own - known) < speed / 3)
                self._agreements[k] -= int(np.linalg.norm(own + known) < speed / 3)
        by_others = np.sign(self._agreements[k]) * (abs(self._agreements[k]) >= SURE_AGREEMENTS)
        if sign := self.open[k].verdict(SURE_SIGMAS) or by_others:
            self.signs[k] = float(sign)
            del self.open[k]

    def close(self) -> None:
        for k, votes in self.open.items():
            self.signs[k] = votes.verdict(LIKELY_SIGMAS) or 1.0
        self.open.clear()

    def _velocity(self, scan: Scan) -> Array:
        radar = self._radars[scan.radar]
        rays = velocity.as_rays(
            scan.points, scan.doppler, radar.T_body_sensor[:3, :3].astype(float, order="C")
        )
        return np.array(velocity.consensus(rays, radar_model(radar, np.zeros(3), False))[0])


class _RangeVotes:
    def __init__(self, usual: SensorClass) -> None:
        self._tolerance_m, self._tolerance_rad = usual.range_m, 3 * np.radians(usual.azimuth_deg)
        self._earlier: Scan | None = None
        self._votes = np.zeros(2)

    def add(self, scan: Scan) -> None:
        earlier = self._earlier or scan
        dt = scan.time_s - earlier.time_s
        if earlier is not scan and dt < STALE_S / 2 and self._telling(scan, dt).sum() <= len(scan.points) / 2:
            return
        self._earlier = scan
        if not 0 < dt < STALE_S:
            return
        (a, doppler_a), (b, doppler_b) = self._strongest(earlier, dt), self._strongest(scan, dt)
        range_a, range_b = np.linalg.norm(a, axis=1)[:, None], np.linalg.norm(b, axis=1)
        turn = np.minimum(self._tolerance_rad + dt * (0.1 + np.abs(doppler_b) / (range_b + 1e-9)), 1.0)
        alike = a @ b.T > np.cos(turn) * range_a * range_b
        alike &= np.abs(doppler_a[:, None] - doppler_b) < 0.2 + 0.05 * np.abs(doppler_b)
        expected = (doppler_a[:, None] + doppler_b) * dt / 2
        forward, backward = (
            (alike & (np.abs(range_b - range_a - change) < self._tolerance_m)).any(axis=1)
            for change in (expected, -expected)
        )
        self._votes += (forward & ~backward).sum(), (backward & ~forward).sum()

    def verdict(self, sigmas: float) -> float:
        """The sign, or 0 while in doubt."""
        lead = self._votes[0] - self._votes[1]
        return float(np.sign(lead) * (abs(lead) > sigmas * np.sqrt(self._votes.sum())))

    def _telling(self, scan: Scan, dt: float) -> Array:
        return np.abs(scan.doppler) * dt > 2 * self._tolerance_m

    def _strongest(self, scan: Scan, dt: float) -> tuple[Array, Array]:
        rows = np.flatnonzero(self._telling(scan, dt))
        rows = rows[np.argsort(-scan.strengths[rows], kind="stable")[:MOST_POINTS]]
        return scan.points[rows], scan.doppler[rows]
