"""What every fit of points to a field shares: the solver's step, and the test of its result."""

from typing import NamedTuple

import numpy as np
from numba import njit

from oilbird.geometry import Array
from oilbird.odometry.planar.field import Field, Samples

INDEPENDENCE = 0.15  # neighbouring returns share their errors, so each counts for less than one
OVER_RELAXATION = 1.4  # clipped curvatures overstate the true one, and plain steps would fall short
MAX_ITERATIONS = 6
TYPICAL_RANGE_M = 30.0
PROBE_M = 1.25


class Sharpness(NamedTuple):
    """By how many standard errors the score falls when the points are pushed aside."""

    along: float
    """In the direction that the fit holds least well."""
    across: float
    weak_direction: Array
    overlap: float
    """The share of the points that lie on the map, beyond those that still do when pushed along."""

    @property
    def least(self) -> float:
        return min(self.along, self.across)


def sharpness(points: Array, weights: Array, samples: Samples, field: Field) -> Sharpness:
    """Probe the score itself: speckle along a bare wall gives curvature, but no lasting fall."""
    flattest = np.linalg.eigh(samples.curvatures.sum(axis=0))[1][:, 0]
    angles = np.arctan2(flattest[1], flattest[0]) + np.arange(4) * np.pi / 2
    here = field.occupancy(points)
    pushes = PROBE_M * np.column_stack([np.cos(angles), np.sin(angles)])
    losses = weights * (here - np.array([field.occupancy(points + push) for push in pushes]))
    falls = losses.sum(axis=1)
    errors = falls / np.sqrt((losses**2).sum(axis=1) + 1e-9)
    return Sharpness(errors[::2].min(), errors[1::2].min(), flattest, falls.min() / (weights.sum() + 1e-9))


def gauss_newton_step(
    information: Array, gradient: Array, prior_information: Array, from_prior: Array
) -> Array:
    pull = gradient - prior_information @ from_prior
    return np.linalg.solve(information / OVER_RELAXATION + prior_information, pull)


def has_converged(step: Array, field: Field) -> bool:
    return bool(np.hypot(step[0], step[1]) + TYPICAL_RANGE_M * abs(step[2]) < 0.1 * field.cell_m**2)


@njit(cache=True, nogil=True, fastmath=True)
def normal_equations(jacobian: Array, gradients: Array, curvatures: Array) -> tuple[Array, Array]:
    size = jacobian.shape[2]
    information, gradient = np.zeros((size, size)), np.zeros(size)
    for i in range(len(jacobian)):
        for a in range(size):
            x, y = jacobian[i, 0, a], jacobian[i, 1, a]
            gradient[a] += gradients[i, 0] * x + gradients[i, 1] * y
            wx = curvatures[i, 0, 0] * x + curvatures[i, 0, 1] * y
            wy = curvatures[i, 1, 0] * x + curvatures[i, 1, 1] * y
            for b in range(a + 1):
                information[a, b] += wx * jacobian[i, 0, b] + wy * jacobian[i, 1, b]
    for a in range(size):
        for b in range(a):
            information[b, a] = information[a, b]
    return information, gradient
