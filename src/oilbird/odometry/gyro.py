"""Steady a front end's heading with a gyro.

The two are compared only after the front end has done its work. That keeps its heading independent, so
it can expose a gyro that is wrong, and it lets the gyro's clock be seconds off in either direction.
"""

from array import array
from bisect import bisect_left
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from oilbird.geometry import Array
from oilbird.sensors import Imu

REORDER_S = 0.1
MAX_CLOCK_OFFSET_S = 4.0
DROPOUT_ACCELERATION = 0.3  # rad/s² of turning that a gap in the samples may hide
COMPARE_OVER = 4  # scans
TURNING_RAD = 0.015  # the spread of turns, over those scans, that puts a gyro to the test
STRAIGHT_MISFIT_RAD = 0.004
MAX_BIAS = 0.1
BLOCK_SCANS = 400

# The filter's state. Errors are what must be taken from each heading to make it true.
FRONT_ERROR, FRONT_DRIFT, GYRO_ERROR, BIAS, SCALE, LAG = range(6)
INITIAL_SIGMAS = np.array([1e-6, 1e-5, 10.0, 1e-2, 5e-3, 0.05])
FRONT_WALK = 1.5e-4  # rad/√m
FRONT_DRIFT_WALK = 2e-7  # rad/m/√m
LAG_WALK = 1e-3  # s/√s
COMPARISON_SIGMA = 1.5e-3


class Headings(NamedTuple):
    """The front end's view, one entry per scan."""

    times_s: Array
    headings: Array
    distances_m: Array
    """Since the scan before."""
    variances: Array
    """What each scan that was not fully tracked added to the heading's variance; zero for the others."""


class Verdict(StrEnum):
    USED = "used"
    DISAGREES = "left out: it disagrees with the radar"
    UNTESTED = "left out: the drive could not test it"


@dataclass(frozen=True)
class GyroReport:
    verdict: Verdict
    clock_offset_s: float | None = None
    """Add this to the radar's clock to get the gyro's. None where the drive never turned."""
    bias_rad_s: float | None = None
    scale_error: float | None = None


class GyroLog:
    """The integral of a gyro's rate, and the variance that dropouts add to it."""

    def __init__(self) -> None:
        self._pending: list[tuple[float, float]] = []
        self._times, self._rates, self._angles, self._doubts = (array("d") for _ in range(4))

    def add(self, time_s: float, rate: float) -> None:
        self._pending.append((time_s, rate))

    @property
    def end_s(self) -> float:
        return self._times[-1] if self._times else -np.inf

    def settle(self, hold_back_s: float = REORDER_S) -> None:
        """Integrate the samples that no straggler can precede any more."""
        pending = sorted(self._pending)
        ready = bisect_left(pending, (pending[-1][0] - hold_back_s, np.inf)) if pending else 0
        self._pending = pending[ready:]
        for time_s, rate in pending[:ready]:
            if time_s > self.end_s:
                dt = time_s - self.end_s if self._times else 0.0
                self._angles.append(self._angles[-1] + dt * (rate + self._rates[-1]) / 2 if dt else 0.0)
                usual_s = (time_s - self._times[0]) / len(self._times) if dt else 0.0
                hidden = DROPOUT_ACCELERATION * dt * dt / 4 if dt > min(1.6 * usual_s, 0.3) else 0.0
                self._doubts.append(self._doubts[-1] + min(hidden, 10.0) ** 2 if dt else 0.0)
                self._times.append(time_s)
                self._rates.append(rate)

    def at(self, times_s: Array) -> tuple[Array, Array, Array]:
        """Angle, rate and accumulated doubt. All are NaN outside the log."""
        if not self._times:
            return (np.full(times_s.shape, np.nan),) * 3
        angles, rates, doubts = (
            np.interp(times_s, np.frombuffer(self._times), np.frombuffer(column), np.nan, np.nan)
            for column in (self._angles, self._rates, self._doubts)
        )
        return angles, rates, doubts


class Agreement(NamedTuple):
    verdict: Verdict
    lag_s: float | None = None


def compare(front: Headings, log: GyroLog, lags_s: Array | None = None) -> Agreement:
    """Find the clock offset at which the two turn alike, if there is one."""
    if lags_s is None:
        lags_s = np.linspace(-MAX_CLOCK_OFFSET_S, MAX_CLOCK_OFFSET_S, 161)

    def change(values: Array) -> Array:
        return values[..., COMPARE_OVER:] - values[..., :-COMPARE_OVER]

    turns, seconds = change(front.headings), change(front.times_s)
    angles, _, doubts = log.at(front.times_s + lags_s[:, None])
    usable = (change(doubts) < 2e-5) & (change(np.cumsum(front.variances)) == 0)
    counts = usable.sum(axis=1)
    candidates = np.flatnonzero(counts >= max(0.7 * counts.max(), 4))
    if not len(candidates):
        return Agreement(Verdict.UNTESTED)
    misfits = np.where(usable, change(angles) - turns, np.nan)[candidates]
    spreads = np.nanstd(misfits, axis=1)
    best, lag_s = spreads.argmin(), float(lags_s[candidates[spreads.argmin()]])
    turning = turns[usable[candidates[best]]].std()
    if abs(np.nanmean(misfits[best] / seconds)) > MAX_BIAS:
        return Agreement(Verdict.DISAGREES)
    if turning >= TURNING_RAD:
        if spreads[best] < 0.2 * turning + STRAIGHT_MISFIT_RAD / 2:
            return Agreement(Verdict.USED, lag_s)
        clear = spreads[best] > 0.35 * turning + STRAIGHT_MISFIT_RAD
        return Agreement(Verdict.DISAGREES if clear else Verdict.UNTESTED)
    in_step = spreads[np.abs(lags_s[candidates]).argmin()] < STRAIGHT_MISFIT_RAD
    return Agreement(Verdict.USED if in_step else Verdict.UNTESTED)


class HeadingFilter:
    """A Kalman filter on the difference of the two headings, each of which drifts in its own way."""

    def __init__(self, imu: Imu, log: GyroLog, lag_s: float) -> None:
        self.state, self.covariance = np.zeros(6), np.diag(INITIAL_SIGMAS**2)
        self.lag_s, self._imu, self._log = lag_s, imu, log
        self._last: tuple[float, float, float] | None = None

    def run(self, front: Headings, trusted: Array | bool = True) -> Array:
        """Take in more scans, and return the smoothed state at each of them."""
        angles, rates, doubts = self._log.at(front.times_s + self.lag_s)
        rows = zip(*front, np.where(trusted, angles, np.nan), rates, doubts, strict=True)
        history = [self._step(*row) for row in rows]
        smoothed = [self.state]
        for before, gain, predicted in history[:0:-1]:
            smoothed.append(before + gain @ (smoothed[-1] - predicted))
        return np.array(smoothed[::-1])

    def _step(
        self,
        time: float,
        heading: float,
        metres: float,
        variance: float,
        angle: float,
        rate: float,
        doubt: float,
    ) -> tuple[Array, Array, Array]:
        dt, turned, hidden = np.subtract((time, angle, doubt), self._last or (time, angle, doubt))
        self._last = time, angle, doubt
        if np.isnan(turned):
            turned, hidden = 0.0, INITIAL_SIGMAS[GYRO_ERROR] ** 2
        transition = np.eye(6)
        transition[FRONT_ERROR, FRONT_DRIFT] = metres
        transition[GYRO_ERROR, BIAS], transition[GYRO_ERROR, SCALE] = dt, turned
        noise = np.zeros(6)
        noise[FRONT_ERROR] = FRONT_WALK**2 * metres + variance + 1e-12
        noise[FRONT_DRIFT] = FRONT_DRIFT_WALK**2 * metres
        noise[GYRO_ERROR] = self._imu.gyro_noise_density**2 * dt + hidden
        noise[BIAS], noise[LAG] = self._imu.gyro_bias_walk**2 * dt, LAG_WALK**2 * dt

        before, carried = self.state, transition @ self.covariance
        predicted, covariance = transition @ before, carried @ transition.T + np.diag(noise)
        row = np.array([1.0, 0, -1, 0, 0, rate])
        innovation = heading - angle - row @ predicted
        if innovation**2 > 25 * (row @ covariance @ row + COMPARISON_SIGMA**2):
            covariance[GYRO_ERROR, GYRO_ERROR] += innovation**2  # a glitch; a matched scan is the surer
        self.state, self.covariance = predicted, covariance
        if not np.isnan(innovation):
            column = covariance @ row
            gain = column / (row @ column + COMPARISON_SIGMA**2)
            keep = np.eye(6) - np.outer(gain, row)
            self.state = predicted + gain * innovation
            self.covariance = keep @ covariance @ keep.T + np.outer(gain, gain) * COMPARISON_SIGMA**2
        return before, np.linalg.solve(covariance, carried).T, predicted


def heading_errors(front: Headings, log: GyroLog, imu: Imu) -> tuple[Array, GyroReport]:
    """The front end's heading error at each scan of a whole drive, with hindsight."""
    verdict, lag_s = compare(front, log)
    if verdict is not Verdict.USED:
        return np.zeros(len(front.times_s)), GyroReport(verdict)
    trusted = np.ones(len(front.times_s), bool)
    for first in range(0, len(trusted), BLOCK_SCANS):  # a gyro can also fail for a while
        block = slice(first, first + BLOCK_SCANS)
        agreement = compare(Headings(*(column[block] for column in front)), log, np.array([lag_s or 0.0]))
        trusted[block] = agreement.verdict is not Verdict.DISAGREES
    states = HeadingFilter(imu, log, lag_s or 0.0).run(front, trusted)
    _, _, _, bias, scale, lag = states.mean(axis=0).tolist()
    return states[:, FRONT_ERROR], GyroReport(verdict, None if lag_s is None else lag_s + lag, bias, scale)
