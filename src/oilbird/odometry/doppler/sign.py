"""Whether a radar's Doppler has the stated sign: a point's range must change as its Doppler says."""

import numpy as np

from oilbird.odometry.doppler.tracker import Scan

APART_S, STALE_S = 0.2, 1.0
MOST_POINTS = 100
SURE_SIGMAS = 5.0


class SignCheck:
    def __init__(self, range_sigma_m: float) -> None:
        self.sign: float | None = None
        self._tolerance_m = range_sigma_m
        self._earlier: Scan | None = None
        self._votes = np.zeros(2)

    def add(self, scan: Scan) -> None:
        earlier = self._earlier
        if earlier and scan.time_s - earlier.time_s < APART_S:
            return
        self._earlier = scan
        if earlier is None or (dt := scan.time_s - earlier.time_s) > STALE_S:
            return
        (a, doppler_a), (b, doppler_b) = (
            (each.points[rows], each.doppler[rows])
            for each in (earlier, scan)
            for rows in [np.flatnonzero(np.abs(each.doppler) * dt > 1.5 * self._tolerance_m)[:MOST_POINTS]]
        )
        range_a, range_b = np.linalg.norm(a, axis=1)[:, None], np.linalg.norm(b, axis=1)
        alike = a @ b.T > np.cos(0.25) * range_a * range_b
        alike &= np.abs(doppler_a[:, None] - doppler_b) < 0.2 + 0.05 * np.abs(doppler_b)
        expected = (doppler_a[:, None] + doppler_b) * dt / 2
        for k, sign in enumerate((1, -1)):
            self._votes[k] += (
                (alike & (np.abs(range_b - range_a - sign * expected) < self._tolerance_m)).any(axis=1).sum()
            )
        lead = self._votes[0] - self._votes[1]
        if abs(lead) > max(SURE_SIGMAS * np.sqrt(self._votes.sum()), 0.1 * self._votes.sum()):
            self.sign = float(np.sign(lead))
