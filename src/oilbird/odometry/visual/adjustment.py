"""Bundle adjustment, and the pose of one frame among fixed landmarks.

A landmark is seven numbers: an anchor, a unit direction from it and an inverse distance, which may be zero.
A pose is `T_world_camera`, and steps in its own frame: translation, then rotation. Errors are in standard
deviations and pass through a Cauchy loss.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.transform import Rotation

from oilbird.geometry import Array
from oilbird.odometry.visual.lens import corrected, correction_slopes

ANCHOR, DIRECTION, NEARNESS = slice(0, 3), slice(3, 6), 6
ROBUST_SIGMAS, BEHIND_SIGMAS = 1.5, 1e3
SETTLED = 5e-4  # the share of the cost that a step must save


class Observations(NamedTuple):
    """Sorted by landmark."""

    landmarks: Array
    cameras: Array
    sights: Array


def rays(landmarks: Array, pose: Array) -> Array:
    """Each landmark in the frame of one camera, or of its own, times its inverse distance."""
    in_world = landmarks[:, DIRECTION] + landmarks[:, 6:] * (landmarks[:, ANCHOR] - pose[..., :3, 3])
    return np.einsum("...i,...ij->...j", in_world, pose[..., :3, :3])


class Adjusted(NamedTuple):
    poses: Array
    landmarks: Array
    spreads: Array
    """The standard deviation of each inverse distance."""
    errors: Array
    """The size of each observation's error."""
    lens_change: Array
    lens_information: Array
    """What the observations alone say about the lens."""


def adjust(
    poses: Array,
    free: int,
    landmarks: Array,
    seen: Observations,
    spread: float,
    rounds: int,
    lens_prior: Array | None = None,
) -> Adjusted:
    """Move the landmarks and the first `free` poses, by Levenberg-Marquardt on the Schur complement.

    `spread` is the standard deviation of an inverse distance that no view determines. Given the information
    matrix of the lens's correction, that moves too.
    """
    (which, cameras, sights), size = seen, 6 * free
    prior = np.empty((0, 0)) if lens_prior is None else lens_prior
    slopes = np.empty((len(sights), 2, 0))
    if len(prior):
        slopes = correction_slopes(sights, rays(landmarks[which], poses[cameras]))
    change, errors, damping = np.zeros(len(prior)), _errors(poses, landmarks, *seen), 1e-7
    for _ in range(rounds):
        system = _reduce(poses, free, landmarks, which, cameras, sights, slopes, spread, damping)
        hessian, gradient, inverses, pulls, couplings, lens_couplings = system
        hessian[np.diag_indices(size)] += damping * hessian.diagonal()[:size] + 1e-6
        hessian[size:, size:] += prior
        gradient[size:] += prior @ change
        root = cho_factor(hessian, lower=True, check_finite=False)
        steps, lens_step = np.split(-cho_solve(root, gradient, check_finite=False), [size])
        steps, pulls = steps.reshape(-1, 6), pulls + lens_couplings @ lens_step

        new_poses = np.concatenate([moved(poses[:free], steps), poses[free:]])
        new_landmarks = _follow(landmarks, which, cameras, steps, inverses, pulls, couplings)
        new_sights, new_change = (
            corrected(sights, lens_step, slopes) if len(prior) else sights,
            change + lens_step,
        )
        new_errors = _errors(new_poses, new_landmarks, which, cameras, new_sights)
        gain = 1 - (cost(new_errors) + new_change @ prior @ new_change) / (
            cost(errors) + change @ prior @ change
        )
        if gain > 0:
            poses, landmarks, sights, change, errors = (
                new_poses,
                new_landmarks,
                new_sights,
                new_change,
                new_errors,
            )
        if abs(gain) < SETTLED:
            break
        damping = max(damping / 10, 1e-9) if gain > 0 else max(damping * 30, 1e-4)
    lens_root = np.tril(root[0][size:, size:])
    return Adjusted(
        poses, landmarks, np.sqrt(inverses[:, 2, 2]), errors, change, lens_root @ lens_root.T - prior
    )


def locate(
    pose: Array, landmarks: Array, spreads: Array, sights: Array, widths: tuple[float, ...]
) -> tuple[Array, Array, Array]:
    """The pose, its covariance and the size of each error, after one step with each width of the loss.

    A landmark whose inverse distance has a large spread only says on which epipolar line it lies.
    """
    for width in widths:
        hessian, gradient, errors = _pose_system(pose, landmarks, spreads, sights, width)
        covariance = np.linalg.inv(hessian + 1e-2 * np.eye(6))
        pose = moved(pose[None], -(covariance @ gradient)[None])[0]
    return pose, covariance, errors


def cost(errors: Array) -> float:
    return ROBUST_SIGMAS**2 * float(np.log1p((errors / ROBUST_SIGMAS) ** 2).sum()) + 1e-12


def moved(poses: Array, steps: Array) -> Array:
    changes = np.tile(np.eye(4), (len(steps), 1, 1))
    changes[:, :3, :3], changes[:, :3, 3] = Rotation.from_rotvec(steps[:, 3:]).as_matrix(), steps[:, :3]
    return poses @ changes


@njit(cache=True, nogil=True, inline="always")
def _tangents(landmark: Array) -> tuple[float, float, float, float, float, float]:
    """Two unit vectors across the direction (Duff et al., 2017)."""
    x, y, z = landmark[3], landmark[4], landmark[5]
    sign = 1.0 if z >= 0 else -1.0
    a = -1 / (sign + z)
    return 1 + sign * x * x * a, sign * x * y * a, -sign * x, x * y * a, sign + y * y * a, -y


@njit(cache=True, nogil=True)
def _observe(pose: Array, landmark: Array, sight: Array, out: Array, slopes: bool) -> float:
    """The squared error. Each row of `out` gets slopes for the pose (6) and landmark (3), then the error."""
    near = landmark[6]
    bx, by, bz = landmark[0] - pose[0, 3], landmark[1] - pose[1, 3], landmark[2] - pose[2, 3]
    wx, wy, wz = landmark[3] + near * bx, landmark[4] + near * by, landmark[5] + near * bz
    x = pose[0, 0] * wx + pose[1, 0] * wy + pose[2, 0] * wz
    y = pose[0, 1] * wx + pose[1, 1] * wy + pose[2, 1] * wz
    z = pose[0, 2] * wx + pose[1, 2] * wy + pose[2, 2] * wz
    depth = sight[2, 0] * x + sight[2, 1] * y + sight[2, 2] * z
    if depth < 1e-3:
        out[:] = 0.0
        return BEHIND_SIGMAS**2
    gain = 1 / depth
    for k in range(2):
        out[k, 9] = error = (sight[k, 0] * x + sight[k, 1] * y + sight[k, 2] * z) * gain
        if slopes:
            a = (sight[k, 0] - error * sight[2, 0]) * gain
            b = (sight[k, 1] - error * sight[2, 1]) * gain
            c = (sight[k, 2] - error * sight[2, 2]) * gain
            out[k, 0], out[k, 1], out[k, 2] = -near * a, -near * b, -near * c
            out[k, 3], out[k, 4], out[k, 5] = b * z - c * y, c * x - a * z, a * y - b * x
            u = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c
            v = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c
            w = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c
            t = _tangents(landmark)
            out[k, 6], out[k, 7] = u * t[0] + v * t[1] + w * t[2], u * t[3] + v * t[4] + w * t[5]
            out[k, 8] = u * bx + v * by + w * bz
    return out[0, 9] ** 2 + out[1, 9] ** 2


@njit(cache=True, nogil=True)
def _errors(poses: Array, landmarks: Array, which: Array, cameras: Array, sights: Array) -> Array:
    errors, out = np.empty(len(which)), np.empty((2, 10))
    for n in range(len(which)):
        errors[n] = np.sqrt(_observe(poses[cameras[n]], landmarks[which[n]], sights[n], out, len(which) < 0))
    return errors


@njit(cache=True, nogil=True)
def _pose_system(
    pose: Array, landmarks: Array, spreads: Array, sights: Array, width: float
) -> tuple[Array, Array, Array]:
    hessian, gradient, errors, out = np.zeros((6, 6)), np.zeros(6), np.empty(len(sights)), np.empty((2, 10))
    for n in range(len(sights)):
        squared = _observe(pose, landmarks[n], sights[n], out, len(sights) > 0)
        u, v = out[0, 8] * spreads[n], out[1, 8] * spreads[n]
        slack = 1 / (1 + u * u + v * v)
        along = u * out[0, 9] + v * out[1, 9]
        squared = max(squared - slack * along**2, 0.0)
        errors[n], weight = np.sqrt(squared), 1 / (1 + squared / width**2)
        for i in range(6):
            shared = slack * (u * out[0, i] + v * out[1, i])
            a, b = weight * (out[0, i] - shared * u), weight * (out[1, i] - shared * v)
            gradient[i] += a * out[0, 9] + b * out[1, 9]
            for j in range(6):
                hessian[i, j] += a * out[0, j] + b * out[1, j]
    return hessian, gradient, errors


@njit(cache=True, nogil=True)
def _reduce(
    poses: Array,
    free: int,
    landmarks: Array,
    which: Array,
    cameras: Array,
    sights: Array,
    slopes: Array,
    spread: float,
    damping: float,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The normal equations of the poses and the lens (lower triangle), and what brings the landmarks back."""
    lens, terms = 6 * free, slopes.shape[2]
    hessian, gradient = np.zeros((lens + terms, lens + terms)), np.zeros(lens + terms)
    lens_couplings = np.zeros((len(landmarks), 3, terms))
    inverses, pulls = np.zeros((len(landmarks), 3, 3)), np.zeros((len(landmarks), 3))
    couplings, out, own = np.empty((len(which), 3, 6)), np.empty((2, 10)), np.empty((3, 3))
    stop = 0
    for m in range(len(landmarks)):
        start, own[:] = stop, 0.0
        while stop < len(which) and which[stop] == m:
            squared = _observe(poses[cameras[stop]], landmarks[m], sights[stop], out, free >= 0)
            weight, at = 1 / (1 + squared / ROBUST_SIGMAS**2), 6 * cameras[stop]
            for i in range(3):
                a, b = weight * out[0, 6 + i], weight * out[1, 6 + i]
                pulls[m, i] += a * out[0, 9] + b * out[1, 9]
                for j in range(3):
                    own[i, j] += a * out[0, 6 + j] + b * out[1, 6 + j]
                for j in range(6):
                    couplings[stop, i, j] = a * out[0, j] + b * out[1, j]
            for i in range(6 * (cameras[stop] < free)):
                a, b = weight * out[0, i], weight * out[1, i]
                gradient[at + i] += a * out[0, 9] + b * out[1, 9]
                for j in range(i + 1):
                    hessian[at + i, at + j] += a * out[0, j] + b * out[1, j]
            for i in range(terms):
                a, b = weight * slopes[stop, 0, i], weight * slopes[stop, 1, i]
                gradient[lens + i] += a * out[0, 9] + b * out[1, 9]
                for j in range(i + 1):
                    hessian[lens + i, lens + j] += a * slopes[stop, 0, j] + b * slopes[stop, 1, j]
                for j in range(6 * (cameras[stop] < free)):
                    hessian[lens + i, at + j] += a * out[0, j] + b * out[1, j]
                for j in range(3):
                    lens_couplings[m, j, i] += a * out[0, 6 + j] + b * out[1, 6 + j]
            stop += 1

        for i in range(3):
            own[i, i] += damping * own[i, i] + (1 / spread**2 if i == 2 else 1.0)
        inverse = inverses[m]
        for i in range(3):  # by cofactors
            for j in range(3):
                i1, i2, j1, j2 = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
                inverse[i, j] = own[i1, j1] * own[i2, j2] - own[i1, j2] * own[i2, j1]
        scale = 1 / (own[0, 0] * inverse[0, 0] + own[0, 1] * inverse[0, 1] + own[0, 2] * inverse[0, 2])
        for i in range(3):
            for j in range(3):
                inverse[i, j] *= scale

        pull, shared = pulls[m], lens_couplings[m]
        for n in range(start, stop):
            for i in range(6 * (cameras[n] < free)):
                (a, b, c), row = _times(couplings[n], i, inverse), np.uint32(6 * cameras[n] + i)
                gradient[row] -= a * pull[0] + b * pull[1] + c * pull[2]
                for k in range(np.uint32(start), np.uint32(stop)):
                    if cameras[k] <= cameras[n]:
                        for j in range(6):
                            hessian[row, np.uint32(6 * cameras[k] + j)] -= (
                                a * couplings[k, 0, j] + b * couplings[k, 1, j] + c * couplings[k, 2, j]
                            )
                for j in range(terms):
                    hessian[lens + j, row] -= a * shared[0, j] + b * shared[1, j] + c * shared[2, j]
        for i in range(terms):
            a, b, c = _times(shared, i, inverse)
            gradient[lens + i] -= a * pull[0] + b * pull[1] + c * pull[2]
            for j in range(i + 1):
                hessian[lens + i, lens + j] -= a * shared[0, j] + b * shared[1, j] + c * shared[2, j]
    return hessian, gradient, inverses, pulls, couplings, lens_couplings


@njit(cache=True, nogil=True)
def _times(columns: Array, column: int, matrix: Array) -> tuple[float, float, float]:
    x, y, z = columns[0, column], columns[1, column], columns[2, column]
    return (
        x * matrix[0, 0] + y * matrix[1, 0] + z * matrix[2, 0],
        x * matrix[0, 1] + y * matrix[1, 1] + z * matrix[2, 1],
        x * matrix[0, 2] + y * matrix[1, 2] + z * matrix[2, 2],
    )


@njit(cache=True, nogil=True)
def _follow(
    landmarks: Array,
    which: Array,
    cameras: Array,
    steps: Array,
    inverses: Array,
    pulls: Array,
    couplings: Array,
) -> Array:
    """The landmarks' step, given that of the poses."""
    for n in range(len(which)):
        for j in range(6 * (cameras[n] < len(steps))):
            for i in range(3):
                pulls[which[n], i] += couplings[n, i, j] * steps[cameras[n], j]
    result, step = landmarks.copy(), np.empty(3)
    for m in range(len(landmarks)):
        for i in range(3):
            step[i] = 0.0
            for j in range(3):
                step[i] -= inverses[m, i, j] * pulls[m, j]
        t, length = _tangents(landmarks[m]), np.sqrt(1 + step[0] ** 2 + step[1] ** 2)
        for i in range(3):
            result[m, 3 + i] = (landmarks[m, 3 + i] + step[0] * t[i] + step[1] * t[3 + i]) / length
        result[m, 6] += step[2]
    return result
