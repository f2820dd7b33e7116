"""One scan's Doppler and map residuals, solved together as an iterated Kalman update."""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import (
    Triple,
    add_skew,
    cross,
    identity,
    kernel,
    plus,
    scaled,
    solve,
    triple,
    turned,
)
from oilbird.odometry.doppler.local_map import map_system
from oilbird.odometry.doppler.state import FIRST_MOUNT, LAG, MAP, MOUNTS, RATE, VELOCITY, correct
from oilbird.odometry.doppler.velocity import as_rays, consensus, doppler_system, standing

MOST_ITERATIONS = 5
WIDEST_GATE_MPS = 1.0  # or a long blind spell would let a vehicle in
CLEAN_SHARE = 0.8  # with less of the gate's points at its very centre, it may hold two motions
LEAST_VOTERS = 10
SETTLED_SIGMAS, REMATCH_SIGMAS = 0.3, 0.7  # of one detection


@kernel
def radar_velocity(values: Array, radars: Array) -> Triple:
    return plus(triple(values, VELOCITY), cross(triple(values, RATE), triple(radars[0].position, 0)), 1.0)


@kernel
def sensitivity(values: Array, radars: Array, radar: int, acceleration: Triple) -> Array:
    """(9, state): how the radar's velocity, its place in the map and its attitude there follow the state."""
    J, mount = np.zeros((9, len(values))), MOUNTS + 3 * radar
    back = scaled(triple(radars[0].position, 0), -1.0)
    for i in range(3):
        J[i, VELOCITY + i] = J[3 + i, MAP + i] = J[6 + i, MAP + 3 + i] = J[6 + i, mount + i] = 1.0
        J[i, LAG] = acceleration[i]
    add_skew(J, 0, RATE, back)
    add_skew(J, 0, mount, radar_velocity(values, radars))
    add_skew(J, 3, MAP + 3, back)
    return J


@kernel
def _spread(J: Array, covariance: Array) -> tuple[Array, Array]:
    """J P and J P Jᵀ, for a sparse J."""
    JP, JPJ = np.zeros(J.shape), np.zeros((len(J), len(J)))
    for i in range(len(J)):
        for k in range(J.shape[1]):
            if J[i, k]:
                for j in range(J.shape[1]):
                    JP[i, j] += J[i, k] * covariance[k, j]
        for j in range(len(J)):
            for k in range(J.shape[1]):
                JPJ[i, j] += JP[i, k] * J[j, k]
    return JP, JPJ


@kernel
def _shrunk(covariance: Array, factor: float) -> Array:
    smaller = np.zeros((3, 3))
    for i in range(3):
        for j in range(3):
            smaller[i, j] = factor * covariance[i, j]
    return smaller


@kernel
def _enter(equations: Array, system: Array, moved: Array, last: bool) -> None:
    """Put one kind of residual first or last on the diagonal."""
    first = (len(equations) - len(system)) * last
    for i in range(len(system)):
        equations[first + i, -1] = system[i, -1]
        for j in range(len(system)):
            equations[first + i, first + j] = system[i, j]
            equations[first + i, -1] += system[i, j] * moved[first + j]


@kernel
def gate(
    values: Array,
    rotations: Array,
    covariance: Array,
    radars: Array,
    radar: int,
    points: Array,
    doppler: Array,
) -> tuple[Array, int]:
    """Which detections fit the predicted velocity, and how many."""
    _, doubt = _spread(sensitivity(values, radars, radar, (0.0, 0.0, 0.0)), covariance)
    rays = as_rays(points, doppler, rotations[FIRST_MOUNT + radar])
    widest = max(doubt[0, 0], doubt[1, 1], doubt[2, 2], WIDEST_GATE_MPS**2)
    return standing(rays, radars, radar_velocity(values, radars), _shrunk(doubt, WIDEST_GATE_MPS**2 / widest))


@kernel
def _narrow(rays: Array, fits: Array, radars: Array, predicted: Triple) -> tuple[Array, bool]:
    """The gated detections that share one velocity, and whether that took a vote.

    A wide gate lets slow movers in, and a fit that started from them all would settle between them and the
    world.
    """
    gated, certain = np.flatnonzero(fits), np.zeros((3, 3))
    if len(gated) < LEAST_VOTERS or standing(rays, radars, predicted, certain)[1] >= CLEAN_SHARE * len(gated):
        return fits, False
    return standing(rays, radars, consensus(rays[gated], radars)[0], certain)[0], True


@kernel
def update(
    values: Array,
    rotations: Array,
    covariance: Array,
    landmarks: Array,
    cells: Array,
    grid: Array,
    radars: Array,
    radar: int,
    points: Array,
    doppler: Array,
    fits: Array,
    weights: Array,
    acceleration: Triple,
) -> tuple[Array, int, float]:
    """Returns which detections stand still, how many, and about how many met the map."""
    size, model = len(values), radars[0]
    J = sensitivity(values, radars, radar, acceleration)
    JP, JPJ = _spread(J, covariance)
    total, moved, doubt = np.zeros(size), np.zeros(9), JPJ  # the correction so far, and J times it
    equations = np.zeros((9, 10))  # information H, then gradient g plus H times `moved` where it was taken
    matched, lag, pose_step, voted = 0.0, values[LAG], REMATCH_SIGMAS, False
    for iteration in range(MOST_ITERATIONS):
        rays = as_rays(points, doppler, rotations[FIRST_MOUNT + radar])
        velocity = plus(radar_velocity(values, radars), acceleration, values[LAG] - lag)
        if iteration:
            doubt = _shrunk(doubt, 0.0 if voted else 0.15)
            fits, _ = standing(rays, radars, velocity, doubt)
        else:
            fits, voted = _narrow(rays, fits, radars, velocity)
        _enter(equations, doppler_system(rays, fits, radars, velocity, doubt), moved, False)
        if pose_step >= REMATCH_SIGMAS:
            origin = plus(triple(values, MAP), turned(rotations[1], triple(model.position, 0)), 1.0)
            system, matched = map_system(
                landmarks, cells, grid, rays, fits, weights, radars, rotations[1], origin
            )
            _enter(equations, system, moved, True)

        # The whole correction is P Jᵀ (I + H J P Jᵀ)⁻¹ times the last column.
        right, matrix = equations.copy(), identity(9)
        for i in range(9):
            for j in range(9):
                for k in range(9):
                    matrix[i, k] += equations[i, j] * JPJ[j, k]
        solve(matrix, right)
        change = np.zeros(size)
        for j in range(size):
            for i in range(9):
                change[j] += JP[i, j] * right[i, 9]
            change[j], total[j] = change[j] - total[j], change[j]
        correct(values, rotations, change)

        largest, pose_step = 0.0, 0.0
        for i in range(9):
            step = 0.0
            for j in range(size):
                step += J[i, j] * change[j]
            moved[i] += step
            sigmas = abs(step) / (model.doppler, model.range, model.azimuth)[i // 3]
            largest, pose_step = max(largest, sigmas), max(pose_step, sigmas * (i >= 3))
        if largest < SETTLED_SIGMAS:
            break

    gained = np.zeros((9, size))
    for i in range(9):
        for k in range(9):
            for j in range(size):
                gained[i, j] += (right[i, k] + right[k, i]) / 2 * JP[k, j]
    for k in range(9):
        for i in range(size):
            for j in range(size):
                covariance[i, j] -= JP[k, i] * gained[k, j]
    velocity = plus(radar_velocity(values, radars), acceleration, values[LAG] - lag)
    fits, count = standing(rays, radars, velocity, np.zeros((3, 3)))
    return fits, count, matched
