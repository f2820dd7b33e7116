"""Grouping points into objects."""

import numpy as np
from numba import njit

from oilbird.geometry import Array
from oilbird.sensors import PointScan

_METRES_PER_VELOCITY_S = 0.5  # so that people who pass each other stay apart


def cluster(scan: PointScan, radius_m: float = 0.5, min_points: int = 3) -> Array:
    """DBSCAN on position and Doppler: a label from 0 for each point, or -1 for one that is in no group."""
    features = np.column_stack([scan.points, scan.doppler * _METRES_PER_VELOCITY_S]).astype(float)
    order = np.argsort(features[:, 0])
    labels = np.empty(len(order), np.int64)
    labels[order] = _dbscan(features[order], float(radius_m), min_points)
    return labels


@njit(cache=True, nogil=True)
def _dbscan(points: Array, radius: float, min_points: int) -> Array:
    count = len(points)
    labels, queue, near = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    labels[:] = -1
    label = 0
    for seed in range(count):
        if labels[seed] >= 0 or _neighbours(points, seed, radius, near) < min_points:
            continue
        labels[seed], queue[0], waiting = label, seed, 1
        while waiting:
            waiting -= 1
            found = _neighbours(points, queue[waiting], radius, near)
            for other in near[: found if found >= min_points else 0]:
                if labels[other] < 0:
                    labels[other], queue[waiting] = label, other
                    waiting += 1
        label += 1
    return labels


@njit(cache=True, nogil=True)
def _neighbours(points: Array, centre: int, radius: float, near: Array) -> int:
    """Fills `near`, and returns how many. The points are sorted by their first coordinate."""
    other, found = centre, 0
    while other and points[centre, 0] - points[other - 1, 0] <= radius:
        other -= 1
    while other < len(points) and points[other, 0] - points[centre, 0] <= radius:
        square = 0.0
        for axis in range(points.shape[1]):
            square += (points[other, axis] - points[centre, axis]) ** 2
        if square <= radius**2:
            near[found] = other
            found += 1
        other += 1
    return found
