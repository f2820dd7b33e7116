"""What a vehicle does not do: slide sideways on its wheels, or turn while it stands."""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import kernel
from oilbird.odometry.doppler.state import AXLE, CRAB, GYRO_BIAS, RATE, SLIP, SQUAT, VELOCITY, observe

SLIDE_DENSITY = 0.015  # m/√s
PROOF_M, MOST_SLIDE = 5.0, 0.08  # wheels are believed while the sideways share over this way stays lower
CRAB_PRIOR_M = 20.0
TURNING_RAD_S = 0.015  # over the gyro's bias; a radar at the centre of a turn sees no Doppler either
AT_REST_DENSITY = 5e-4  # rad/√s


class Wheels:
    def __init__(self, known: bool | None, spatial: bool) -> None:
        self._known, self._spatial = known, spatial
        self._slide = 2 * MOST_SLIDE
        self._rolled_m, self.crab_rad = CRAB_PRIOR_M, 0.0
        """The mean angle from the body's x axis to the way that it rolls."""

    def roll(self, state: tuple[Array, Array, Array], speed: float, dt: float) -> None:
        if self._known is False:
            return
        believed = self._known or self._slide < MOST_SLIDE
        sliding = _roll(*state, SLIDE_DENSITY**2 / dt, self._spatial, believed)
        metres = speed * dt
        self._slide += min(metres / PROOF_M, 1.0) * (sliding / max(speed, 0.5) - self._slide)
        if believed:
            self._rolled_m += metres
            self.crab_rad += metres / self._rolled_m * (state[0].item(CRAB) - self.crab_rad)


@kernel
def _roll(
    values: Array,
    rotations: Array,
    covariance: Array,
    variance: float,
    spatial: bool,
    enforce: bool,
) -> float:
    """Returns the sideways or upward speed that no axle would explain."""
    speed, yaw_rate = values[VELOCITY], values[RATE + 2]
    arm = values[AXLE] - values[SLIP] * speed**2
    sliding = values[VELOCITY + 1] - arm * yaw_rate
    unexplained = max(
        abs(sliding) - 2 * abs(yaw_rate) * np.sqrt(covariance[AXLE, AXLE]), abs(values[VELOCITY + 2])
    )
    if enforce:
        row = np.zeros(len(values))
        row[VELOCITY], row[VELOCITY + 1], row[RATE + 2] = -values[CRAB], 1.0, -arm
        row[AXLE], row[SLIP], row[CRAB] = -yaw_rate, speed**2 * yaw_rate, -speed
        observe(values, rotations, covariance, row, values[CRAB] * speed - sliding, variance)
    if enforce and spatial:
        row = np.zeros(len(values))
        row[VELOCITY], row[VELOCITY + 2], row[RATE + 1], row[SQUAT] = (
            -values[SQUAT],
            1.0,
            values[AXLE],
            -speed,
        )
        rising = values[VELOCITY + 2] + values[AXLE] * values[RATE + 1] - values[SQUAT] * speed
        observe(values, rotations, covariance, row, -rising, 4 * variance)  # springs give more than tyres
    return unexplained


@kernel
def stand_still(values: Array, rotations: Array, covariance: Array, samples: Array, dt: float) -> bool:
    """At rest a gyro reads its bias, and without one the rate is zero. Returns False if the body turns."""
    means, first = np.zeros(3), GYRO_BIAS if len(samples) else RATE
    for k in range(3):
        for i in range(len(samples)):
            means[k] += samples[i, 1 + k] / len(samples)
        spread = 0.0
        for i in range(len(samples)):
            spread += (samples[i, 1 + k] - means[k]) ** 2 / len(samples)
        variance = covariance[first + k, first + k]
        if (
            variance
            and max(abs(means[k] - values[first + k]) - 2 * np.sqrt(variance), 2 * np.sqrt(spread))
            > TURNING_RAD_S
        ):
            return False
    for k in range(3):
        row = np.zeros(len(values))
        row[first + k] = 1.0
        observe(values, rotations, covariance, row, means[k] - values[first + k], AT_REST_DENSITY**2 / dt)
    return True
