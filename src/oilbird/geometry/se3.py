"""Poses as 4 x 4 matrices. The rotation block may carry a scale. Functions broadcast over leading axes."""

import numpy as np

from oilbird.geometry.trajectory import Array


def transform(pose: Array, points: Array) -> Array:
    return points @ pose[:3, :3].T + pose[:3, 3]


def scale(pose: Array) -> Array:
    return np.sqrt(np.vecdot(pose[..., :3, 0], pose[..., :3, 0]))


def without_scale(pose: Array) -> Array:
    rigid = pose.copy()
    rigid[..., :3, :3] /= scale(pose)[..., None, None]
    return rigid


def size(pose: Array) -> tuple[Array, Array]:
    """How far it moves the origin, and the angle by which it turns."""
    cosine = (np.trace(pose[..., :3, :3], axis1=-2, axis2=-1) / scale(pose) - 1) / 2
    return np.linalg.norm(pose[..., :3, 3], axis=-1), np.arccos(np.clip(cosine, -1, 1))


def blend(a: Array, b: Array, share_of_b: Array) -> Array:
    """Between two stacks of poses that are close to each other."""
    mixed = a + share_of_b[:, None, None] * (b - a)
    u, _, vt = np.linalg.svd(mixed[:, :3, :3])
    mixed[:, :3, :3] = u @ vt * (scale(a) ** (1 - share_of_b) * scale(b) ** share_of_b)[:, None, None]
    return mixed


def as_vector(pose: Array) -> Array:
    """One pose as translation, rotation vector and log scale."""
    from scipy.spatial.transform import Rotation

    rotation = Rotation.from_matrix(without_scale(pose)[:3, :3]).as_rotvec()
    return np.concatenate([pose[:3, 3], rotation, [np.log(scale(pose))]])


def from_vector(vector: Array) -> Array:
    """The scale may be left off."""
    from scipy.spatial.transform import Rotation

    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = (
        Rotation.from_rotvec(vector[3:6]).as_matrix() * np.exp(vector[6:].sum()),
        vector[:3],
    )
    return pose
