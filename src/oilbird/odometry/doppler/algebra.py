"""Small matrix operations for the kernels, written as loops because those compile quickly."""

import numpy as np
from numba import njit

from oilbird.geometry import Array

# No fastmath: where kernels call kernels, it rounds differently in a first and in a cached run.
kernel = njit(cache=True, nogil=True, error_model="numpy")
Triple = tuple[float, float, float]


@kernel
def triple(values: Array, first: int) -> Triple:
    return values[first], values[first + 1], values[first + 2]


@kernel
def store(values: Array, first: int, a: Triple) -> None:
    values[first], values[first + 1], values[first + 2] = a


@kernel
def dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def scaled(a: Triple, factor: float) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def plus(a: Triple, b: Triple, factor: float) -> Triple:
    """a + factor * b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel
def turned(R: Array, a: Triple) -> Triple:
    return (
        R[0, 0] * a[0] + R[0, 1] * a[1] + R[0, 2] * a[2],
        R[1, 0] * a[0] + R[1, 1] * a[1] + R[1, 2] * a[2],
        R[2, 0] * a[0] + R[2, 1] * a[1] + R[2, 2] * a[2],
    )


@kernel
def turned_back(R: Array, a: Triple) -> Triple:
    return (
        R[0, 0] * a[0] + R[1, 0] * a[1] + R[2, 0] * a[2],
        R[0, 1] * a[0] + R[1, 1] * a[1] + R[2, 1] * a[2],
        R[0, 2] * a[0] + R[1, 2] * a[1] + R[2, 2] * a[2],
    )


@kernel
def add_skew(matrix: Array, row: int, column: int, a: Triple) -> None:
    """Add the cross-product matrix of `a` to a 3 x 3 block."""
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        matrix[row + k, column + j] += a[i]
        matrix[row + j, column + k] -= a[i]


@kernel
def identity(size: int) -> Array:
    matrix = np.zeros((size, size))
    for i in range(size):
        matrix[i, i] = 1.0
    return matrix


@kernel
def rotation(vector: Triple) -> Array:
    angle = np.sqrt(dot(vector, vector)) + 1e-30
    axis, R = scaled(vector, 1 / angle), np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            R[i, j] = (1 - np.cos(angle)) * axis[i] * axis[j] + np.cos(angle) * (i == j)
    add_skew(R, 0, 0, scaled(axis, np.sin(angle)))
    return R


@kernel
def turn(R: Array, step: Array) -> None:
    """R becomes R @ step."""
    for i in range(3):
        R[i, 0], R[i, 1], R[i, 2] = turned_back(step, (R[i, 0], R[i, 1], R[i, 2]))


@kernel
def solve(matrix: Array, right: Array) -> None:
    """Gauss-Jordan elimination with pivoting. `right` becomes the solution, and `matrix` is spent."""
    size = len(matrix)
    for k in range(size):
        pivot = k
        for i in range(k, size):
            if abs(matrix[i, k]) > abs(matrix[pivot, k]):
                pivot = i
        scale = 1 / matrix[pivot, k]
        for block in (right, matrix):
            for j in range(block.shape[1]):
                block[pivot, j], block[k, j] = block[k, j], block[pivot, j] * scale
        for i in range(size):
            factor = matrix[i, k]
            if i != k and factor:
                for j in range(right.shape[1]):
                    right[i, j] -= factor * right[k, j]
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]


@kernel
def soften(system: Array, variances: Array) -> None:
    """Add an error that all of a scan's points share to its normal equations, `[information | gradient]`."""
    matrix = identity(len(system))
    for i in range(len(system)):
        for j in range(len(system)):
            matrix[i, j] += system[i, j] * variances[j]
    solve(matrix, system)
