"""The motion model: acceleration that fades, driven by white jerk.

A state is nine numbers at the middle of a sweep: the pose (x, y, heading) in the map, then its velocity
and its acceleration in the sensor's frame.
"""

from typing import NamedTuple

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.spinning.settings import SpinningSettings

POSE, VELOCITY = slice(0, 3), slice(3, 6)  # then the acceleration
ACCELERATION_FADES_S = 0.7


class Belief(NamedTuple):
    mean: Array
    covariance: Array


class Prediction(NamedTuple):
    mean: Array
    covariance: Array
    jacobian: Array
    """With respect to the state that it was made from."""


def predict(belief: Belief, turns: int, period_s: float, settings: SpinningSettings) -> Prediction:
    mean, covariance = belief
    jacobian = np.eye(9)
    for _ in range(turns):
        mean, step = advance(mean, period_s)
        covariance = step @ covariance @ step.T + _noise(mean[2], period_s, settings)
        jacobian = step @ jacobian
    return Prediction(mean, covariance, jacobian)


def advance(state: Array, dt: float) -> tuple[Array, Array]:
    """The state `dt` later, and its Jacobian."""
    fade = np.exp(-abs(dt) / ACCELERATION_FADES_S)
    jacobian = _each_axis(np.array([[1, dt, dt * dt / 2], [0, 1, dt], [0, 0, fade]]))
    jacobian[:3, 3:] = _rotation(state[2] + state[5] * dt / 2) @ jacobian[:3, 3:]
    later = jacobian @ state
    swing = np.array([state[1] - later[1], later[0] - state[0]])
    jacobian[:2, 2], jacobian[:2, 5] = swing, swing * dt / 2
    return later, jacobian


def smooth(earlier: Belief, prediction: Prediction, later: Belief) -> tuple[Array, Array]:
    """One Rauch-Tung-Striebel step. Returns the earlier state, given what the later one turned out to be,
    and the covariance of the change of pose between the two, in the sensor's frame."""
    gain = np.linalg.solve(prediction.covariance, prediction.jacobian @ earlier.covariance).T
    state = earlier.mean + gain @ (later.mean - prediction.mean)
    unexplained = earlier.covariance - gain @ prediction.covariance @ gain.T
    change = (np.eye(9) - gain)[POSE]
    covariance = change @ later.covariance @ change.T + unexplained[POSE, POSE]
    rotation = _rotation(later.mean[2])
    return state, rotation.T @ covariance @ rotation


def anchored(belief: Belief) -> Belief:
    """The same belief about motion, from a position that is exact because the map is drawn from it."""
    covariance = belief.covariance.copy()
    covariance[:2], covariance[:, :2] = 0, 0
    covariance[:2, :2] = 1e-3 * np.eye(2)
    return Belief(belief.mean, covariance)


def given_pose(prediction: Prediction, pose: Array) -> Array:
    """The likeliest state that has this pose."""
    mean, covariance, _ = prediction
    return mean + covariance[:, POSE] @ np.linalg.solve(covariance[POSE, POSE], pose - mean[POSE])


def directions_along(direction: Array, heading: float) -> list[Array]:
    """Unit changes of position, of velocity and of acceleration along one direction of the map."""
    in_map = np.append(direction, 0)
    in_sensor = in_map @ _rotation(heading)
    return [
        np.kron(order, axis) for order, axis in zip(np.eye(3), (in_map, in_sensor, in_sensor), strict=True)
    ]


def surprise(prediction: Prediction, pose: Array) -> float:
    """Twice the negative log-likelihood of a pose under the prediction."""
    error, covariance = pose - prediction.mean[POSE], prediction.covariance[POSE, POSE]
    return float(error @ np.linalg.solve(covariance, error) + np.linalg.slogdet(covariance)[1])


def _noise(heading: float, dt: float, settings: SpinningSettings) -> Array:
    integrals = np.array(
        [[dt**5 / 20, dt**4 / 8, dt**3 / 6], [dt**4 / 8, dt**3 / 3, dt**2 / 2], [dt**3 / 6, dt**2 / 2, dt]]
    )
    jerk = np.diag([settings.linear_jerk, settings.linear_jerk, settings.angular_jerk] * 3)
    jerk[POSE, POSE] = _rotation(heading) @ jerk[POSE, POSE]
    return jerk @ _each_axis(integrals) @ jerk.T


def _each_axis(matrix: Array) -> Array:
    return (matrix[:, None, :, None] * np.eye(3)[None, :, None, :]).reshape(9, 9)


def _rotation(heading: float) -> Array:
    cos, sin = np.cos(heading), np.sin(heading)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
