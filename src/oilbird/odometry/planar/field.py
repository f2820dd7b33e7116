"""A grid of return density. A point's score is the logarithm of the density under it.

Looking up a point costs the same however many scans were drawn, and the logarithm is its own robust
loss: a point that meets nothing adds nothing.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from oilbird.geometry import Array

SIGMA_CELLS = 0.8
BEARING_SIGMA = 0.003  # radians; spreads far returns across their beam
KERNEL_SIGMAS = 2.8  # where the triweight kernel, a compact stand-in for a Gaussian, ends


class Samples(NamedTuple):
    """Per point, already weighted."""

    scores: Array
    gradients: Array
    """(N, 2)."""
    curvatures: Array
    """(N, 2, 2): the negative Hessian, made positive semi-definite."""


class Field:
    def __init__(self, cell_m: float, half_width_m: float, centre: Array, floor: float) -> None:
        size = 2 * int(half_width_m / cell_m)
        self.cell_m = cell_m
        self.density = np.zeros((size, size), np.float32)
        self.origin = centre - size * cell_m / 2
        self.floor = floor
        """The density below which a place counts as empty."""

    def draw(self, points: Array, weights: Array, viewpoint: Array) -> None:
        _draw(self.density, self._cells(points), weights, self._cells(viewpoint))

    def sample(self, points: Array, weights: Array) -> Samples:
        return Samples(*_sample(self.density, self.floor, self.cell_m, self._cells(points), weights))

    def occupancy(self, points: Array) -> Array:
        """From 0 where the map is empty to 1 where it is dense, in the nearest cell."""
        return _occupancy(self.density, self.floor, self._cells(points))

    def recentre(self, centre: Array, fade: float) -> None:
        """Scroll by whole cells, so that nothing is ever resampled."""
        size = len(self.density)
        shift = np.round(self._cells(centre) - size / 2).astype(int)
        source = tuple(slice(min(max(s, 0), size), max(size + min(s, 0), 0)) for s in shift)
        target = tuple(slice(min(max(-s, 0), size), max(size - max(s, 0), 0)) for s in shift)
        scrolled = np.zeros_like(self.density)
        np.multiply(self.density[source], np.float32(fade), out=scrolled[target])
        self.density, self.origin = scrolled, self.origin + shift * self.cell_m

    def _cells(self, points: Array) -> Array:
        return (points - self.origin) / self.cell_m


@njit(cache=True, nogil=True, fastmath=True)
def _draw(density: Array, cells: Array, weights: Array, viewpoint: Array) -> None:
    for i in range(len(cells)):
        x, y = cells[i, 0], cells[i, 1]
        distance = np.sqrt((x - viewpoint[0]) ** 2 + (y - viewpoint[1]) ** 2)
        ux, uy = ((x - viewpoint[0]) / distance, (y - viewpoint[1]) / distance) if distance else (1.0, 0.0)
        along = KERNEL_SIGMAS * SIGMA_CELLS
        across = KERNEL_SIGMAS * np.sqrt(SIGMA_CELLS**2 + (BEARING_SIGMA * distance) ** 2)
        reach_x = np.sqrt((along * ux) ** 2 + (across * uy) ** 2)
        reach_y = np.sqrt((along * uy) ** 2 + (across * ux) ** 2)
        if min(x - reach_x, y - reach_y) < 0 or max(x + reach_x, y + reach_y) >= len(density):
            continue
        height = weights[i] * along / across
        for u in range(int(x - reach_x) + 1, int(x + reach_x) + 1):
            for v in range(int(y - reach_y) + 1, int(y + reach_y) + 1):
                a, b = ((u - x) * ux + (v - y) * uy) / along, ((v - y) * ux - (u - x) * uy) / across
                density[u, v] += height * max(1 - a * a - b * b, 0.0) ** 3


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _spline(t: float) -> tuple[tuple[float, ...], ...]:
    """The four cubic B-spline weights, with their first and second derivatives."""
    s = 1 - t
    return (
        (s * s * s / 6, (t / 2 - 1) * t * t + 2 / 3, (s / 2 - 1) * s * s + 2 / 3, t * t * t / 6),
        (-s * s / 2, (1.5 * t - 2) * t, (2 - 1.5 * s) * s, t * t / 2),
        (s, 3 * t - 2, 3 * s - 2, t),
    )


@njit(cache=True, nogil=True, fastmath=True)
def _sample(
    density: Array, floor: float, cell_m: float, cells: Array, weights: Array
) -> tuple[Array, Array, Array]:
    count = len(cells)
    scores, gradients, curvatures = np.zeros(count), np.zeros((count, 2)), np.zeros((count, 2, 2))
    for i in range(count):
        x, y = cells[i, 0], cells[i, 1]
        if min(x, y) < 1 or max(x, y) >= len(density) - 2:
            continue
        u, v = int(x), int(y)
        (wx, dx, ddx), (wy, dy, ddy) = _spline(x - u), _spline(y - v)
        f = fx = fy = fxx = fxy = fyy = 0.0
        for p in range(4):
            row = slope = bend = 0.0
            for q in range(4):
                value = density[np.uint64(u - 1 + p), np.uint64(v - 1 + q)]
                row, slope, bend = row + value * wy[q], slope + value * dy[q], bend + value * ddy[q]
            f, fx, fy = f + wx[p] * row, fx + dx[p] * row, fy + wx[p] * slope
            fxx, fxy, fyy = fxx + ddx[p] * row, fxy + dx[p] * slope, fyy + wx[p] * bend

        scale = 1 / ((f + floor) * cell_m)
        gx, gy = fx * scale, fy * scale
        scale /= cell_m
        hxx, hxy, hyy = gx * gx - fxx * scale, gx * gy - fxy * scale, gy * gy - fyy * scale
        centre, radius = (hxx + hyy) / 2, np.sqrt((hxx - hyy) ** 2 / 4 + hxy * hxy) + 1e-12
        larger, smaller = max(centre + radius, 0.0), max(centre - radius, 0.0)
        spread, level = weights[i] * (larger - smaller) / (2 * radius), weights[i] * (larger + smaller) / 2

        scores[i] = weights[i] * np.log(1 + f / floor)
        gradients[i, 0], gradients[i, 1] = weights[i] * gx, weights[i] * gy
        curvatures[i, 0, 0] = (hxx - centre) * spread + level
        curvatures[i, 1, 1] = (hyy - centre) * spread + level
        curvatures[i, 0, 1] = curvatures[i, 1, 0] = hxy * spread
    return scores, gradients, curvatures


@njit(cache=True, nogil=True, fastmath=True)
def _occupancy(density: Array, floor: float, cells: Array) -> Array:
    occupancy = np.zeros(len(cells))
    for i in range(len(cells)):
        x, y = cells[i, 0] + 0.5, cells[i, 1] + 0.5
        if min(x, y) >= 0 and max(x, y) < len(density):
            value = density[int(x), int(y)]
            occupancy[i] = value / (value + floor)
    return occupancy
