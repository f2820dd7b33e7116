"""The layout of the filter's state, and how a correction is applied to it.

The filter follows a frame with the body's axes, at the IMU if there is one. It keeps two poses of it: one in
the odom frame, and one in the local map. Scans measure the second. The map drifts, so the two may part, and a
gyro or gravity can then overrule the map. Errors of poses are in the moving frame.

`values` holds positions in their own frames, and leaves the slots of rotations unused. `rotations` holds
the odom attitude, the map attitude, and each radar's mount.
"""

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import kernel, plus, rotation, store, triple, turn, turned, turned_back

ODOM, MAP = 0, 6  # each a position, then an attitude
VELOCITY, RATE, GYRO_BIAS, FORCE_BIAS = 12, 15, 18, 21
LAG = 24  # seconds from a radar's stamp to the IMU's stamp for the same instant
AXLE, SLIP = 25, 26  # in a turn, the sideways speed is yaw rate times (AXLE - SLIP * speed²)
CRAB, SQUAT = 27, 28  # on a straight, the sideways and upward speeds as shares of the forward one
MOUNTS = 29  # then three angles for each radar, about the body's axes
FIRST_MOUNT = 2  # in `rotations`


@kernel
def correct(values: Array, rotations: Array, change: Array) -> None:
    for frame in range(FIRST_MOUNT):
        pose, R = 6 * frame, rotations[frame]
        store(values, pose, plus(triple(values, pose), turned(R, triple(change, pose)), 1.0))
        turn(R, rotation(triple(change, pose + 3)))
    for i in range(VELOCITY, MOUNTS):
        values[i] += change[i]
    for radar in range(len(rotations) - FIRST_MOUNT):
        R = rotations[FIRST_MOUNT + radar]
        turn(R, rotation(turned_back(R, triple(change, MOUNTS + 3 * radar))))


@kernel
def observe(
    values: Array, rotations: Array, covariance: Array, row: Array, surprise: float, variance: float
) -> None:
    """A Kalman update by one number, whose derivative by the state is `row`."""
    gain = covariance @ row
    for i in range(len(row)):
        variance += row[i] * gain[i]
    for i in range(len(row)):
        for j in range(len(row)):
            covariance[i, j] -= gain[i] * gain[j] / variance
    for i in range(len(row)):
        gain[i] *= surprise / variance
    correct(values, rotations, gain)
