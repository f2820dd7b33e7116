"""Laying one set of positions on another, and the shapes that limit how."""

import numpy as np

from oilbird.geometry import Array

_STILL_M = 1e-6


def align(estimate: Array, reference: Array, scale: float = 1.0) -> Array:
    """The rigid 4 x 4 transform that best lays `scale * estimate` on `reference`, both (N, 2) or (N, 3)."""
    axes = estimate.shape[1]
    rotation = _best_rotation(_centred(estimate), _centred(reference))
    transform = np.eye(4)
    transform[:axes, :axes] = rotation
    transform[:axes, 3] = reference.mean(axis=0) - scale * rotation @ estimate.mean(axis=0)
    return transform


def fit_scale(estimate: Array, reference: Array) -> float | None:
    """The factor on the estimate that fits best (Umeyama); None if either stands still."""
    if is_still(estimate) or is_still(reference):
        return None
    source, target = _centred(estimate), _centred(reference)
    return float(np.vdot(source @ _best_rotation(source, target).T, target) / np.vdot(source, source))


def is_still(positions: Array) -> bool:
    return bool(np.ptp(positions, axis=0).max() < _STILL_M)


def is_straight(positions: Array) -> bool:
    spread = np.linalg.svd(_centred(positions), compute_uv=False)
    return bool(spread[1] < 1e-3 * spread[0])


def is_flat(poses: Array) -> bool:
    """At one height and never tilted, as the output of a planar estimator is."""
    return is_still(poses[:, 2:3, 3]) and bool(abs(poses[:, 2, :2]).max() < 1e-6)


def is_level(poses: Array) -> bool:
    """Upright on ground that may have hills, in a world whose z is up. A camera's world is not."""
    extent = np.ptp(poses[:, :3, 3], axis=0)
    return bool(extent[2] <= 0.25 * extent[:2].max() + _STILL_M and np.median(poses[:, 2, 2]) > 0.9)


def _centred(positions: Array) -> Array:
    return positions - positions.mean(axis=0)


def _best_rotation(source: Array, target: Array) -> Array:
    left, _, right = np.linalg.svd(target.T @ source)
    if np.linalg.det(left @ right) < 0:  # a mirror image must not pass for a good fit
        left[:, -1] *= -1
    return left @ right
