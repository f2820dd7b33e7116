"""Planar dead reckoning whose heading a gyro corrects, live and with hindsight."""

from collections.abc import Callable

import numpy as np

from oilbird.geometry import Array, se2
from oilbird.odometry import gyro
from oilbird.sensors import Imu, ImuSample

CHECK_EVERY = 32  # scans
MAX_SLEW_RAD = 5e-4  # per scan, so that the correction never makes the live pose jump


class AidedHeading:
    def __init__(self, imu: Imu, headings: Callable[[int, int], gyro.Headings]) -> None:
        """`headings(first, stop)` gives the front end's own view of those scans."""
        self._imu, self._headings = imu, headings
        self._log = gyro.GyroLog()
        self._filter: gyro.HeadingFilter | None = None
        self._filtered = 0
        self._error = self._error_at_lock = 0.0

    def add(self, sample: ImuSample, time_s: float) -> None:
        rate = float(self._imu.T_body_sensor[2, :3] @ sample.angular_velocity)
        if abs(rate) < np.inf:
            self._log.add(time_s, rate)

    def live_error(self, scans: int) -> float:
        """The front end's heading error now. Call it once a scan. A turn must prove the gyro first."""
        self._log.settle()
        if scans and scans % CHECK_EVERY == 0:
            self._check(max(scans - gyro.BLOCK_SCANS, 0), scans)
        if self._filter and self._filtered < scans:
            waiting = self._headings(self._filtered, scans)
            covered = int(np.searchsorted(waiting.times_s, self._log.end_s - self._filter.lag_s))
            # A gyro that has fallen silent must not leave a growing backlog.
            if ready := max(covered, len(waiting.times_s) - CHECK_EVERY):
                self._filter.run(gyro.Headings(*(column[:ready] for column in waiting)))
                self._filtered += ready
            wanted = self._error_at_lock + self._filter.state[gyro.FRONT_ERROR] - self._error
            self._error += min(max(wanted, -MAX_SLEW_RAD), MAX_SLEW_RAD)
        return self._error

    def corrected(self, poses: Array) -> tuple[Array, gyro.GyroReport]:
        """The whole drive's planar poses, with hindsight."""
        self._log.settle(0.0)
        errors, report = gyro.heading_errors(self._headings(0, len(poses)), self._log, self._imu)
        moves = se2.rotate(-(errors[1:] + errors[:-1]) / 2, np.diff(poses, axis=0))
        positions = np.cumsum(np.vstack([poses[0, :2], moves]), axis=0)
        return np.column_stack([positions, poses[:, 2] - errors]), report

    def _check(self, first: int, stop: int) -> None:
        lags_s = np.array([self._filter.lag_s]) if self._filter else None
        verdict, lag_s = gyro.compare(self._headings(first, stop), self._log, lags_s)
        if verdict is gyro.Verdict.DISAGREES:
            self._filter = None
        elif lag_s is not None and not self._filter:
            self._filter = gyro.HeadingFilter(self._imu, self._log, lag_s)
            self._filtered, self._error_at_lock = first, self._error
