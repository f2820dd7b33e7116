"""Carry the state forward in time, by the IMU where there is one and at constant velocity where not."""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import (
    Triple,
    add_skew,
    dot,
    identity,
    kernel,
    plus,
    rotation,
    scaled,
    store,
    triple,
    turn,
    turned,
    turned_back,
)
from oilbird.odometry.doppler.model import GRAVITY
from oilbird.odometry.doppler.state import (
    CRAB,
    FIRST_MOUNT,
    FORCE_BIAS,
    GYRO_BIAS,
    MAP,
    ODOM,
    RATE,
    SQUAT,
    VELOCITY,
)

SILENT_S = 0.25  # an IMU sample speaks for no longer than this
HINDSIGHT_S = 2.0
COURSE_WALK = 3e-4  # rad/√m; camber, wind and load change the way that a body rolls
GYRO_SCALE_ERROR = 0.002  # √s; its scale and its axes err in proportion to the rate


@kernel
def propagate(
    values: Array,
    rotations: Array,
    covariance: Array,
    motions: Array,
    samples: Array,
    start: float,
    end: float,
) -> Triple:
    """Returns the mean rate of change of the velocity.

    `samples` has rows of time, angular velocity and specific force, in the body's axes.
    """
    motion, now, velocity = motions[0], start, triple(values, VELOCITY)
    reading = np.zeros(8)
    for i in range(len(samples) + 1):
        until = min(samples[i, 0], end) if i < len(samples) else end
        if until <= now:
            continue
        speaks = False
        if len(samples):
            before, after = samples[max(i - 1, 0)], samples[min(i, len(samples) - 1)]
            speaks = max(until - before[0], after[0] - now) < SILENT_S
            _read_imu(reading, before, after, (now + until) / 2)
        _step(values, rotations, covariance, motions, speaks, reading, until - now)
        now = until
    _forget(rotations[0], covariance, min((end - start) / HINDSIGHT_S, 1.0), motion.use_force)
    return scaled(plus(triple(values, VELOCITY), velocity, -1.0), 1 / (end - start))


@kernel
def _read_imu(reading: Array, before: Array, after: Array, time: float) -> None:
    """The rate and the force at a time, then the squared noise density of each that vibration adds."""
    gap = after[0] - before[0]
    share = (time - before[0]) / gap if gap > 0 else 0.0
    reading[6] = reading[7] = 0.0
    for k in range(6):
        change = after[1 + k] - before[1 + k]
        reading[k] = before[1 + k] + share * change
        reading[6 + k // 3] += change**2 / 6 * gap


def coast_in_map(values: Array, rotations: Array, dt: float) -> None:
    """Move only the pose in the map, at the present velocity: back to a late scan's time, and forth again."""
    half = rotation(tuple(values[RATE : RATE + 3] * dt / 2))
    values[MAP : MAP + 3] += rotations[1] @ half @ values[VELOCITY : VELOCITY + 3] * dt
    rotations[1] = rotations[1] @ half @ half


@kernel
def _step(
    values: Array,
    rotations: Array,
    covariance: Array,
    motions: Array,
    measured: bool,
    reading: Array,
    dt: float,
) -> None:
    motion, size = motions[0], len(values)
    inertial, rate, force = measured and motion.use_force, triple(reading, 0), triple(reading, 3)
    gyro_variance = max(motion.gyro**2, reading[6]) + GYRO_SCALE_ERROR**2 * dot(rate, rate)
    force_variance = motion.force**2 + reading[7]
    for k in range(3):
        if measured and motion.axes[3 + k]:  # the rate's error is now the gyro's
            values[RATE + k] = rate[k] - values[GYRO_BIAS + k]
            for j in range(size):
                covariance[RATE + k, j] = covariance[j, RATE + k] = -covariance[GYRO_BIAS + k, j]
            covariance[RATE + k, RATE + k] = covariance[GYRO_BIAS + k, GYRO_BIAS + k]
            covariance[RATE + k, RATE + k] += gyro_variance / max(dt, 1e-3)
    _wander(covariance, motions, measured, force_variance, dt / 2)

    velocity = triple(values, VELOCITY)
    half, step = rotation(scaled(triple(values, RATE), dt / 2)), rotation(scaled(triple(values, RATE), dt))
    move, F = scaled(turned(half, velocity), dt), identity(size)
    if inertial:
        gravity = turned_back(rotations[0], (0.0, 0.0, -GRAVITY))
        acceleration = plus(turned(half, plus(force, triple(values, FORCE_BIAS), -1.0)), gravity, 1.0)
        move = scaled(plus(velocity, acceleration, dt / 2), dt)
        store(values, VELOCITY, turned_back(step, plus(velocity, acceleration, dt)))
        for i in range(3):
            F[VELOCITY + i, FORCE_BIAS + i] = -dt
            for j in range(3):
                F[VELOCITY + i, VELOCITY + j] = step[j, i]
        add_skew(F, VELOCITY, ODOM + 3, scaled(gravity, dt))
        add_skew(F, VELOCITY, RATE, scaled(velocity, dt))
    for frame in range(FIRST_MOUNT):
        pose = 6 * frame
        store(values, pose, plus(triple(values, pose), turned(rotations[frame], move), 1.0))
        turn(rotations[frame], step)
        for i in range(3):
            F[pose + i, VELOCITY + i] = F[pose + 3 + i, RATE + i] = dt
            for j in range(3):
                F[pose + i, pose + j] = F[pose + 3 + i, pose + 3 + j] = step[j, i]
        add_skew(F, pose, pose + 3, scaled(move, -1.0))
        add_skew(F, pose, RATE, scaled(move, -dt / 2))
    _transform(covariance, F)

    _wander(covariance, motions, measured, force_variance, dt / 2)
    metres = np.sqrt(dot(move, move))
    for k in range(6):
        covariance[MAP + k, MAP + k] += motion.drift[k] ** 2 * metres
    for k in (CRAB, SQUAT):
        covariance[k, k] += COURSE_WALK**2 * metres


@kernel
def _wander(covariance: Array, motions: Array, measured: bool, force_variance: float, dt: float) -> None:
    motion = motions[0]
    inertial = measured and motion.use_force
    for k in range(3):
        covariance[VELOCITY + k, VELOCITY + k] += (force_variance if inertial else motion.free[k] ** 2) * dt
        covariance[FORCE_BIAS + k, FORCE_BIAS + k] += motion.force_walk**2 * dt
        covariance[GYRO_BIAS + k, GYRO_BIAS + k] += motion.gyro_walk**2 * dt * motion.axes[3 + k]
        if not measured:
            covariance[RATE + k, RATE + k] += motion.free[3 + k] ** 2 * dt


@kernel
def _forget(attitude: Array, covariance: Array, share: float, keep_tilt: bool) -> None:
    """Tie the odom frame to the map by a share, so that news of the distant past moves no pose."""
    F = identity(len(covariance))
    for i in range(3):
        F[ODOM + i, ODOM + i], F[ODOM + i, MAP + i] = 1 - share, share
        for j in range(3):
            tied = share * (attitude[2, i] * attitude[2, j] if keep_tilt else 1.0 * (i == j))
            F[ODOM + 3 + i, ODOM + 3 + j] -= tied
            F[ODOM + 3 + i, MAP + 3 + j] = tied
    _transform(covariance, F)


@kernel
def _transform(covariance: Array, F: Array) -> None:
    """P becomes F P Fᵀ, for a sparse F that differs from the identity only above the rate."""
    size = len(F)
    rows = np.zeros((RATE, size))
    for i in range(RATE):
        for k in range(size):
            if F[i, k]:
                for j in range(size):
                    rows[i, j] += F[i, k] * covariance[k, j]
    for i in range(RATE):
        for j in range(RATE, size):
            covariance[i, j] = covariance[j, i] = rows[i, j]
        for j in range(i + 1):
            total = 0.0
            for k in range(size):
                total += rows[i, k] * F[j, k]
            covariance[i, j] = covariance[j, i] = total
