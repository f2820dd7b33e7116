"""Follow a point by aligning the patch in which it was first seen, so that its track does not drift.

A warp is 2 x 3: it takes (x, y, 1), counted from the middle of the patch, to a pixel. The alignment is
inverse compositional (Baker and Matthews, 2004), and ignores brightness and contrast.
"""

import numpy as np
from numba import njit

from oilbird.geometry import Array

RADIUS = 6
SIDE = 2 * RADIUS + 3  # with a rim for the gradient
AREA = (2 * RADIUS + 1) ** 2
STIFFNESS = 0.02  # holds the shape that the patch does not determine, as at a clean corner
ROUNDS, SETTLED_PX = 10, 0.02
FLOOR_PX, NOISE_GAIN = 0.25, 4.0  # neighbouring pixels do not err independently
# The helpers are inlined, as separate copies of reordered sums differ between a first and a cached run.
REORDER = {"reassoc", "contract", "nsz", "arcp"}


def upright(pixels: Array) -> Array:
    return np.concatenate([np.broadcast_to(np.eye(2), (len(pixels), 2, 2)), pixels[:, :, None]], axis=2)


@njit(inline="always")
def _sample(image: Array, warp: Array, radius: int, values: Array) -> bool:
    """False if the patch leaves the image."""
    for axis in range(2):
        reach = radius * (abs(warp[axis, 0]) + abs(warp[axis, 1]))
        if not reach <= warp[axis, 2] < image.shape[1 - axis] - 1.001 - reach:
            return False
    k = 0
    for y in range(-radius, radius + 1):
        for x in range(-radius, radius + 1):
            u, v = warp[0, 0] * x + warp[0, 1] * y + warp[0, 2], warp[1, 0] * x + warp[1, 1] * y + warp[1, 2]
            column, row, one = np.uint32(u), np.uint32(v), np.uint32(1)
            above = image[row, column] + (u - column) * (image[row, column + one] - image[row, column])
            below = image[row + one, column]
            below += (u - column) * (image[row + one, column + one] - below)
            values[k] = above + (v - row) * (below - above)
            k += 1
    return True


@njit(cache=True, nogil=True, fastmath=REORDER)
def cut(image: Array, warps: Array) -> Array:
    """(N, SIDE²) patches of a float32 image. One that leaves the image is blank."""
    patches = np.zeros((len(warps), SIDE * SIDE), np.float32)
    for n in range(len(warps)):
        _sample(image, warps[n], RADIUS + 1, patches[n])
    return patches


@njit(inline="always")
def _dot(a: Array, b: Array) -> np.float32:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@njit(inline="always")
def _centre(values: Array) -> float:
    """Subtract the mean, and give the length of what remains."""
    total = np.float32(0)
    for k in range(AREA):
        total += values[k]
    for k in range(AREA):
        values[k] -= total / np.float32(AREA)
    return np.sqrt(_dot(values, values)) + 1e-3


@njit(inline="always")
def _linearise(patch: Array, template: Array, slopes: Array, inverse: Array) -> None:
    """The patch at length 1, its change with each entry of the warp, and the inverse of their Hessian."""
    k = 0
    for y in range(-RADIUS, RADIUS + 1):
        for x in range(-RADIUS, RADIUS + 1):
            at = (y + RADIUS + 1) * SIDE + x + RADIUS + 1
            gx, gy = (patch[at + 1] - patch[at - 1]) / 2, (patch[at + SIDE] - patch[at - SIDE]) / 2
            template[k], slopes[0, k], slopes[1, k], slopes[2, k] = patch[at], gx * x, gx * y, gx
            slopes[3, k], slopes[4, k], slopes[5, k] = gy * x, gy * y, gy
            k += 1
    gain = np.float32(1 / _centre(template))
    for k in range(AREA):
        template[k] *= gain
    for i in range(6):
        _centre(slopes[i])
        along = np.float32(_dot(slopes[i], template))
        for k in range(AREA):
            slopes[i, k] = (slopes[i, k] - along * template[k]) * gain
        for j in range(i + 1):
            inverse[i, j] = inverse[j, i] = _dot(slopes[i], slopes[j])
    stiffness = STIFFNESS * RADIUS**2 * (inverse[2, 2] + inverse[5, 5]) / 6
    for i in range(6):
        inverse[i, i] += 1e-6 + stiffness * (i % 3 != 2)
    for i in range(6):  # Gauss-Jordan elimination, in place
        pivot, inverse[i, i] = 1 / inverse[i, i], 1.0
        for k in range(6):
            inverse[i, k] *= pivot
        for j in range(6):
            if j != i:
                factor, inverse[j, i] = inverse[j, i], 0.0
                for k in range(6):
                    inverse[j, k] -= factor * inverse[i, k]


@njit(cache=True, nogil=True, fastmath=REORDER)
def align(image: Array, patches: Array, warps: Array) -> tuple[Array, Array]:
    """Refine the warps in place. Gives each correlation, and the position's covariance in the patch."""
    correlations, covariances = np.zeros(len(warps)), np.zeros((len(warps), 2, 2))
    template, seen = np.empty(AREA, np.float32), np.empty(AREA, np.float32)
    slopes, inverse, step = np.empty((6, AREA), np.float32), np.empty((6, 6)), np.empty(6)
    for n in range(len(warps)):
        warp = warps[n]
        _linearise(patches[n], template, slopes, inverse)
        for _ in range(ROUNDS):
            if not _sample(image, warp, RADIUS, seen):
                correlations[n] = 0.0
                break
            length = _centre(seen)
            correlations[n] = _dot(seen, template) / length
            step[:] = 0.0
            for j in range(6):
                pull = _dot(slopes[j], seen) / length
                for i in range(6):
                    step[i] += inverse[i, j] * pull
            for axis in range(2):
                a, b = warp[axis, 0], warp[axis, 1]
                for i in range(3):
                    warp[axis, i] -= a * step[i] + b * step[3 + i]
            if abs(step[2]) + abs(step[5]) < SETTLED_PX:
                break
        variance = NOISE_GAIN * 2 * max(1 - correlations[n], 0.0) / AREA
        for i in range(2):
            for j in range(2):
                covariances[n, i, j] = variance * inverse[3 * i + 2, 3 * j + 2] + FLOOR_PX**2 * (i == j)
    return correlations, covariances


def whitening(warps: Array, covariances: Array) -> Array:
    """(N, 2, 2) matrices that turn an error in pixels into standard deviations."""
    (a, b), (_, c) = (warps[:, :, :2] @ covariances @ warps[:, :, :2].mT).transpose(1, 2, 0)
    rest = np.sqrt(c - b * b / a)
    return np.array([[a**-0.5, 0 * a], [-b / a / rest, 1 / rest]]).transpose(2, 0, 1)
