"""Planar poses as arrays of (x, y, heading). Every function broadcasts over leading axes.

Headings are not wrapped, so that they can be interpolated and differenced along a drive.
"""

import numpy as np

from oilbird.geometry.trajectory import Array


def wrap(angle: Array | float) -> Array:
    return (np.asarray(angle) + np.pi) % (2 * np.pi) - np.pi


def rotate(angle: Array | float, points: Array) -> Array:
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = points[..., 0], points[..., 1]
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def transform(pose: Array, points: Array) -> Array:
    return rotate(pose[..., 2], points) + pose[..., :2]


def compose(a: Array, b: Array) -> Array:
    return np.concatenate([transform(a, b), a[..., 2:] + b[..., 2:]], axis=-1)


def between(a: Array, b: Array) -> Array:
    """The pose of b in the frame of a."""
    step = b - a
    return np.concatenate([rotate(-a[..., 2], step), step[..., 2:]], axis=-1)


def inverse(pose: Array) -> Array:
    return between(pose, np.zeros(3))


def as_matrix(pose: Array) -> Array:
    matrix = np.zeros((*pose.shape[:-1], 4, 4))
    matrix[..., 0, 0] = matrix[..., 1, 1] = np.cos(pose[..., 2])
    matrix[..., 1, 0] = np.sin(pose[..., 2])
    matrix[..., 0, 1] = -matrix[..., 1, 0]
    matrix[..., :2, 3] = pose[..., :2]
    matrix[..., 2, 2] = matrix[..., 3, 3] = 1.0
    return matrix


def from_matrix(matrix: Array) -> Array:
    heading = np.arctan2(matrix[..., 1, 0], matrix[..., 0, 0])
    return np.stack([matrix[..., 0, 3], matrix[..., 1, 3], heading], axis=-1)


AXES = np.array([0, 1, 5])
"""Where x, y and heading sit among x, y, z, roll, pitch and yaw."""


def spatial_covariance(planar: Array) -> Array:
    covariance = np.zeros((6, 6))
    covariance[np.ix_(AXES, AXES)] = planar
    return covariance
