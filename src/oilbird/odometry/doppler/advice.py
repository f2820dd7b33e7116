"""The door by which scene flow advises the filter: a weight for each point, and a prior on the turn."""

from typing import Protocol

import numpy as np

from oilbird.geometry import Array, se3
from oilbird.odometry.doppler.state import RATE, observe

AGREED_SHARE = 0.7  # of the points that the advice calls standing, which the filter's gate must pass
MATCH_SIGMAS = 6.0  # bearing errors over the root of the points; wide, as the map sees the same points


class Advice(Protocol):
    """About one scan, from it and the same radar's scan before."""

    @property
    def flow(self) -> Array:
        """(N, 3) from each point to where the same thing lay in the scan before, in that one's frame."""

    @property
    def standing(self) -> Array:
        """(N,) from 0 to 1."""

    @property
    def T_other_scan(self) -> Array: ...

    @property
    def dt_s(self) -> float:
        """Negative."""


class Adviser(Protocol):
    """Follows one radar."""

    def add(self, time_s: float, points: Array, doppler: Array, strengths: Array) -> Advice | None: ...


def agrees(advice: Advice, fits: Array) -> bool:
    """Two scans can mistake a vehicle for the world. The filter, which remembers more, has the last word."""
    return bool(advice.standing @ fits > AGREED_SHARE * max(advice.standing.sum(), fits.sum()))


def expect_turn(state: tuple[Array, Array, Array], advice: Advice, mount: Array, azimuth_rad: float) -> None:
    """Tell the filter the rate of turn about the radar's z axis, unless it knows that to be wrong."""
    values, _, covariance = state
    row = np.zeros(len(values))
    row[RATE : RATE + 3] = mount[:, 2]
    surprise = -se3.as_vector(advice.T_other_scan)[5] / advice.dt_s - row @ values
    variance = (MATCH_SIGMAS * azimuth_rad / advice.dt_s) ** 2 / advice.standing.sum()
    if surprise**2 < 9 * (variance + row @ covariance @ row):
        observe(*state, row, surprise, variance)
