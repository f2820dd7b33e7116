"""The measurement model: where each return lies, given the motion during its sweep."""

from typing import NamedTuple

import numpy as np
from numba import njit

from oilbird.geometry import Array
from oilbird.odometry.spinning.extraction import Returns

ENCODER = slice(2, 6)
"""A calibration is the Doppler constant, the range offset, and four weights of the encoder's error."""


class Placed(NamedTuple):
    points: Array
    """(N, 2) in the map."""
    jacobian: Array
    """(N, 2, 9) with respect to the state."""


def place(returns: Returns, state: Array, calibration: Array) -> Placed:
    return Placed(*_place(*returns[:4], state, calibration))


@njit(cache=True, nogil=True, fastmath=True)
def _place(
    ranges: Array, azimuths: Array, times: Array, signs: Array, state: Array, calibration: Array
) -> tuple[Array, Array]:
    points, jacobian = np.empty((len(ranges), 2)), np.zeros((len(ranges), 2, 9))
    x, y, heading, vx, vy, turn_rate, ax, ay, turn_acceleration = state
    beta, offset, cos1, sin1, cos2, sin2 = calibration
    cos, sin = np.cos(heading), np.sin(heading)
    for i in range(len(ranges)):
        t, half_t2 = times[i], times[i] ** 2 / 2
        bx, by = np.cos(azimuths[i]), np.sin(azimuths[i])  # the beam, in the sensor's frame
        encoder_error = cos1 * bx + sin1 * by + cos2 * (bx * bx - by * by) + sin2 * 2 * bx * by
        bearing = heading + turn_rate * t + turn_acceleration * half_t2 + azimuths[i] + encoder_error
        ux, uy = np.cos(bearing), np.sin(bearing)  # the beam, in the map

        shift = signs[i] * beta
        r = ranges[i] + offset + shift * ((vx + ax * t) * bx + (vy + ay * t) * by)
        forward = vx * t + (ax - turn_rate * vy) * half_t2
        left = vy * t + (ay + turn_rate * vx) * half_t2
        dx, dy = cos * forward - sin * left + r * ux, sin * forward + cos * left + r * uy
        points[i, 0], points[i, 1] = x + dx, y + dy

        for axis, (along, across, u, swing, lever) in enumerate(
            ((cos, -sin, ux, -r * uy, -dy), (sin, cos, uy, r * ux, dx))
        ):
            jacobian[i, axis, axis] = 1.0
            jacobian[i, axis, 2] = lever
            jacobian[i, axis, 3] = along * t + across * turn_rate * half_t2 + shift * bx * u
            jacobian[i, axis, 4] = across * t - along * turn_rate * half_t2 + shift * by * u
            jacobian[i, axis, 5] = swing * t + (across * vx - along * vy) * half_t2
            jacobian[i, axis, 6] = along * half_t2 + shift * t * bx * u
            jacobian[i, axis, 7] = across * half_t2 + shift * t * by * u
            jacobian[i, axis, 8] = swing * half_t2
    return points, jacobian
