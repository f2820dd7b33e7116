"""Errors of the motion between two poses, which need no alignment."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array

SEGMENT_LENGTHS_M = range(100, 900, 100)
_SEGMENT_STRIDE = 10  # KITTI starts a segment at every tenth pose


@dataclass(frozen=True)
class Drift:
    """The mean error over the segments of one length."""

    length_m: int
    segments: int
    percent: float
    deg_per_100m: float


def motion(poses: Array, first: Array, last: Array) -> Array:
    return np.linalg.inv(poses[first]) @ poses[last]


def motion_errors(a: Array, b: Array, planar: bool) -> tuple[Array, Array]:
    """Metres and degrees of `inv(a) @ b`.

    The angle comes from the trace, and the inverse is a full one, as in KITTI's tools: on rounded
    matrices, published figures depend on both.
    """
    error = np.linalg.inv(a) @ b
    if planar:
        return _in_plane(error)
    cosine = (np.trace(error[:, :3, :3], axis1=1, axis2=2) - 1) / 2
    return np.linalg.norm(error[:, :3, 3], axis=1), np.degrees(np.arccos(cosine.clip(-1, 1)))


def drift_by_length(estimate: Array, reference: Array, planar: bool) -> tuple[Drift, ...]:
    """KITTI's drift, for each of its lengths that fits into the reference."""
    driven = np.r_[0, np.linalg.norm(np.diff(reference[:, :3, 3], axis=0), axis=1).cumsum()]
    starts = np.arange(0, len(driven), _SEGMENT_STRIDE)
    drifts = []
    for length in SEGMENT_LENGTHS_M:
        first = starts[driven[starts] + length < driven[-1]]
        if not len(first):
            break
        last = np.searchsorted(driven, driven[first] + length, side="right")
        estimated, true = motion(estimate, first, last), motion(reference, first, last)
        # Each benchmark's own order, so that its figures are reproduced.
        errors = motion_errors(true, estimated, True) if planar else motion_errors(estimated, true, False)
        metres, degrees = (100 * float(values.mean()) / length for values in errors)
        drifts.append(Drift(length, len(first), metres, degrees))
    return tuple(drifts)


def _in_plane(error: Array) -> tuple[Array, Array]:
    """The Boreas benchmark's projection: drop z, roll and pitch from the logarithm of the error."""
    from scipy.spatial.transform import Rotation

    turn, shift = Rotation.from_matrix(error[:, :3, :3]).as_rotvec(), error[:, :3, 3]
    angle = np.linalg.norm(turn, axis=1, keepdims=True).clip(1e-4)
    once = np.cross(turn, shift)
    twist = shift - once / 2 + (1 - angle / 2 / np.tan(angle / 2)) / angle**2 * np.cross(turn, once)
    yaw = abs(turn[:, 2])
    return np.linalg.norm(twist[:, :2], axis=1) * np.sinc(yaw / (2 * np.pi)), np.degrees(yaw)
