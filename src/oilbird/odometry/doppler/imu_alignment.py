"""How an IMU is turned against the body, judged by odometry that did not use it.

Two things tie them together. The gyro must turn as the radar does. And over a few seconds, the radar's
velocity, carried into a fixed frame by the gyro, must change as the accelerometer says, but for gravity.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import identity, kernel, plus, rotation, scaled, triple, turn

TURN_S, LEAST_TURN_RAD = 0.5, 0.02
WINDOW_S, LEAST_CHANGE_MPS = 3.0, 0.1
SURE_RAD, SAME_RAD = np.radians(4), np.radians(12)
TURN_AXIS_RAD = 0.01


class Outcome(Enum):
    CONFIRMED = auto()
    FOUND = auto()
    INCONSISTENT = auto()
    REFUTED = auto()
    """The stated mount is wrong, and no other is known yet."""


class Verdict(NamedTuple):
    outcome: Outcome
    R_body_imu: Array | None = None
    position: Array | None = None


class Motion(NamedTuple):
    """The body by radar alone, at about ten instants a second."""

    times_s: Array
    attitudes: Array
    velocities: Array


def judge_gyro(motion: Motion, samples: Array, stated: Array | None) -> Verdict | None:
    """Only the axis of turning is sought. None while the turns are too few to tell."""
    edges = np.unique(
        np.searchsorted(motion.times_s, np.arange(motion.times_s[0], motion.times_s[-1], TURN_S))
    )
    if len(edges) < 2:
        return None
    attitudes = Rotation.from_matrix(motion.attitudes[edges])
    yaws = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec()[:, 2]
    angles = cumulative_trapezoid(samples[:, 1:4], samples[:, 0], axis=0, initial=0)
    turns = np.diff([np.interp(motion.times_s[edges], samples[:, 0], axis) for axis in angles.T]).T
    telling = (np.abs(yaws) > LEAST_TURN_RAD) & (np.diff(motion.times_s[edges]) < 1.5 * TURN_S)
    yaws, turns = yaws[telling], turns[telling]

    def agreement(axis: Array) -> float:
        return float(np.mean(np.abs(turns @ axis - yaws) < 0.3 * np.abs(yaws) + 0.005))

    if len(yaws) >= 4 and stated is not None and agreement(stated[2]) >= 0.6:
        return Verdict(Outcome.CONFIRMED, stated)
    if len(yaws) < 6:
        return None
    axis = yaws @ turns / (np.linalg.norm(yaws @ turns) + 1e-12)
    if agreement(axis) >= 0.6:
        return Verdict(Outcome.FOUND, upright(axis))
    return Verdict(Outcome.INCONSISTENT) if len(yaws) >= 12 and agreement(axis) <= 0.2 else None


def upright(up: Array) -> Array:
    """The smallest rotation that takes `up` to z."""
    return Rotation.align_vectors([0, 0, 1], up)[0].as_matrix()


def judge_imu(motion: Motion, samples: Array, stated: Array | None, up: Array | None) -> Verdict | None:
    """`up` is the body's z axis in the IMU's frame, if turns have shown it. None while in doubt."""
    windows = _velocity_equations(motion, samples)
    if len(windows) < 2:
        return None
    equations, ends = np.vstack(windows), np.cumsum([len(window) for window in windows])
    by_rotation, by_position, changes = equations[:, :9], equations[:, 9:12], equations[:, 12]

    def misfit(unknowns: Array) -> Array:
        R_imu_body = Rotation.from_rotvec(unknowns[:3]).as_matrix()
        tilt = np.zeros(3) if up is None else (R_imu_body[:, 2] - up) * LEAST_CHANGE_MPS / TURN_AXIS_RAD
        return np.concatenate(
            [
                by_rotation @ R_imu_body.ravel() + by_position @ unknowns[3:] - changes,
                tilt,
                0.05 * unknowns[3:],
            ]
        )

    starts = (np.append(vector, np.zeros(3)) for vector in Rotation.create_group("I").as_rotvec())
    fit = least_squares(
        misfit,
        min(starts, key=lambda start: np.abs(misfit(start)).sum()),
        loss="soft_l1",
        f_scale=0.1,
        max_nfev=20,
    )
    found = Rotation.from_rotvec(fit.x[:3]).inv()
    lefts, signals = (
        np.array([np.abs(part).mean() for part in np.split(values, ends)[:-1]])
        for values in (fit.fun, changes)
    )
    left = lefts.mean()
    if left > 0.5 * signals.mean():
        # In a window or two, the radar may just have followed a vehicle.
        widespread = len(windows) >= 6 and np.mean(lefts > 0.5 * signals) >= 1 / 3
        failed = widespread and left > max(0.7 * signals.mean(), LEAST_CHANGE_MPS)
        return Verdict(Outcome.INCONSISTENT) if failed else None
    # Neighbouring residuals are far from independent, hence the factor.
    doubt = (
        3
        * left
        * np.sqrt(np.linalg.eigvalsh(np.linalg.inv(fit.jac.T @ fit.jac + 1e-9 * np.eye(6))[:3, :3])[-1])
    )
    if (
        stated is not None
        and doubt < SAME_RAD / 2
        and (found * Rotation.from_matrix(stated).inv()).magnitude() < SAME_RAD
    ):
        return Verdict(Outcome.CONFIRMED, stated)
    return Verdict(Outcome.FOUND, found.as_matrix(), found.apply(fit.x[3:])) if doubt < SURE_RAD else None


def _velocity_equations(motion: Motion, samples: Array) -> list[Array]:
    """For each lively window, rows that are linear in `R_imu_body` and in the IMU's position in its axes."""
    attitudes = _integrate(samples)
    gained = cumulative_trapezoid(
        np.einsum("nij,nj->ni", attitudes, samples[:, 4:]), samples[:, 0], axis=0, initial=0
    )
    rows = np.searchsorted(samples[:, 0], motion.times_s).clip(max=len(samples) - 1)
    by_rotation = np.einsum("nij,nk->nijk", attitudes[rows], motion.velocities).reshape(-1, 3, 9)
    by_position = attitudes[rows] @ np.cross(np.eye(3), samples[rows, None, 1:4])
    terms = np.concatenate([by_rotation, by_position, gained[rows, :, None]], axis=2).reshape(len(rows), -1)
    window_of, equations = (motion.times_s - motion.times_s[0]) // WINDOW_S, []
    for window in np.unique(window_of):
        inside = window_of == window
        if inside.sum() >= 10:
            # The first velocity and gravity make a straight line in time, which is taken out.
            line = np.linalg.qr(np.vander(samples[rows[inside], 0] - samples[rows[inside][0], 0], 2))[0]
            detrended = (terms[inside] - line @ (line.T @ terms[inside])).reshape(-1, 13)
            if np.sqrt(3 * np.mean(detrended[:, 12] ** 2)) > LEAST_CHANGE_MPS:
                equations.append(detrended)
    return equations


@kernel
def _integrate(samples: Array) -> Array:
    attitudes, R = np.zeros((len(samples), 3, 3)), identity(3)
    for n in range(len(samples)):
        before = samples[max(n - 1, 0)]
        turn(
            R,
            rotation(
                scaled(plus(triple(before, 1), triple(samples[n], 1), 1.0), (samples[n, 0] - before[0]) / 2)
            ),
        )
        for i in range(3):
            for j in range(3):
                attitudes[n, i, j] = R[i, j]
    return attitudes
