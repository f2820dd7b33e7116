"""What the filter's state says about the body and about a scan."""

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler.algebra import (
    cross,
    dot,
    identity,
    kernel,
    plus,
    store,
    triple,
    turned,
)
from oilbird.odometry.doppler.local_map import STRENGTH, WEIGHT
from oilbird.odometry.doppler.state import MAP, ODOM, RATE, VELOCITY

RANGE_BINS, RANGE_BIN_M = 1024, 0.2


@kernel
def in_map(
    values: Array,
    R_map_body: Array,
    mount: Array,
    radars: Array,
    points: Array,
    strengths: Array,
    weights: Array,
) -> Array:
    """Rows of x, y, z, weight and strength, for the detections that have a weight."""
    placed, count, radar = np.empty((len(points), 5)), 0, radars[0]
    for i in range(len(points)):
        point = triple(points[i], 0)
        if weights[i] and dot(point, point) >= radar.min_range**2:
            in_body = plus(triple(radar.position, 0), turned(mount, point), 1.0)
            store(placed[count], 0, plus(triple(values, MAP), turned(R_map_body, in_body), 1.0))
            placed[count, WEIGHT], placed[count, STRENGTH] = weights[i], strengths[i]
            count += 1
    return placed[:count]


@kernel
def depth(points: Array, chosen: Array) -> float:
    """The span of range that holds the middle 70 % of the chosen points."""
    counts, total = np.zeros(RANGE_BINS), 0
    for i in range(len(points)):
        if chosen[i]:
            distance = np.sqrt(dot(triple(points[i], 0), triple(points[i], 0)))
            counts[min(int(distance / RANGE_BIN_M), RANGE_BINS - 1)] += 1
            total += 1
    nearer, span = 0.0, 0.0
    for count in counts:
        nearer += count
        span += RANGE_BIN_M * (0.15 * total <= nearer < 0.85 * total)
    return span


@kernel
def body_motion(
    values: Array, rotations: Array, covariance: Array, origin: Array, R: Array, dt: float
) -> tuple[Array, Array, Array]:
    """The body's pose and velocity, and the covariance of its last step. `R` is `R_body_filter`."""
    pose, twist, step = identity(4), np.zeros(6), np.zeros((6, 6))
    arm, rate = triple(origin, 0), triple(values, RATE)
    position = plus(triple(values, ODOM), turned(rotations[0], arm), -1.0)
    store(twist, 0, turned(R, plus(triple(values, VELOCITY), cross(rate, arm), -1.0)))
    store(twist, 3, turned(R, rate))
    for i in range(3):
        store(pose[i], 0, turned(R, triple(rotations[0, i], 0)))
        pose[i, 3] = position[i]
    for i in range(6):
        for j in range(6):
            step[i, j] = covariance[VELOCITY + i, VELOCITY + j] * dt**2
    return pose, twist, step
