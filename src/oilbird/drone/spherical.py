"""Range, azimuth (left) and elevation (up), along the last axis."""

import numpy as np

from oilbird.fmcw.angles import unit_vectors
from oilbird.geometry import Array


def to_spherical(points: Array) -> Array:
    x, y, z = points.T
    level = np.hypot(x, y)
    return np.array([np.hypot(level, z), np.arctan2(y, x), np.arctan2(z, level)]).T


def to_points(spherical: Array) -> Array:
    return spherical[..., :1] * unit_vectors(spherical[..., 1], spherical[..., 2])


def covariances(spherical: Array, sigmas: Array) -> Array:
    """(N, 3, 3) of the points, from independent errors in their (N, 3) coordinates."""
    distance, azimuth, elevation = spherical.T
    axes = [
        unit_vectors(azimuth, elevation),
        unit_vectors(azimuth + np.pi / 2, 0 * elevation) * (distance * np.cos(elevation))[:, None],
        unit_vectors(azimuth, elevation + np.pi / 2) * distance[:, None],
    ]
    scaled = np.stack(axes, axis=-1) * sigmas[..., None, :]
    return scaled @ scaled.swapaxes(1, 2)
