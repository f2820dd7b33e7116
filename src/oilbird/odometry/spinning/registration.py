"""Fit one sweep to a map: pose, velocity and acceleration together, as an iterated Kalman update."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.planar.field import Samples
from oilbird.odometry.planar.fitting import (
    INDEPENDENCE,
    MAX_ITERATIONS,
    gauss_newton_step,
    has_converged,
    normal_equations,
)
from oilbird.odometry.spinning.extraction import Returns
from oilbird.odometry.spinning.local_map import LocalMap
from oilbird.odometry.spinning.motion import Belief, Prediction
from oilbird.odometry.spinning.sweep import Placed, place


class Fit(NamedTuple):
    belief: Belief
    placed: Placed
    samples: Samples
    """These two are from the last iteration, one small step before `belief`."""

    @property
    def score(self) -> float:
        return float(self.samples.scores.sum())


def register(
    returns: Returns,
    local_map: LocalMap,
    calibration: Array,
    prior: Prediction,
    start: Array,
    ignored: Sequence[Array] = (),
) -> Fit:
    """`ignored` are directions of the state about which the scan is taken to say nothing."""
    prior_information = np.linalg.inv(prior.covariance)
    state = start
    for field, stride in ((local_map.coarse, 3), (local_map.fine, 1)):
        subset = returns.every(stride) if stride > 1 else returns
        weights = subset.weights * (stride * INDEPENDENCE)
        for _ in range(MAX_ITERATIONS):
            placed = place(subset, state, calibration)
            samples = field.sample(placed.points, weights)
            if field is local_map.coarse:
                samples.gradients[:] -= local_map.broad.sample(placed.points, weights).gradients
            information, gradient = normal_equations(placed.jacobian, samples.gradients, samples.curvatures)
            for direction in ignored:
                information, gradient = _marginalise(information, gradient, direction)
            step = gauss_newton_step(information, gradient, prior_information, state - prior.mean)
            state = state + step
            if has_converged(step, field):
                break
    return Fit(Belief(state, np.linalg.inv(information + prior_information)), placed, samples)


def _marginalise(information: Array, gradient: Array, direction: Array) -> tuple[Array, Array]:
    column = information @ direction
    gain = column / (direction @ column + 1e-12)
    return information - np.outer(gain, column), gradient - gain * (direction @ gradient)
