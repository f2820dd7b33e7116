"""From pixels to directions and back.

A measured pixel becomes a *sight*: a 3 x 3 matrix S whose last row is the direction seen. For a point p in
the camera's frame and q = S p, the reprojection error is q[:2] / q[2], to first order and for any lens.
"""

import numpy as np
from numba import njit

from oilbird.geometry import Array
from oilbird.sensors import Camera

# How wrong a good calibration may be, in the order of `_bends`.
CORRECTION_SIGMAS = np.array([0.002, 0.02, 0.02, 0.002, 0.003, 0.003, 0.002, 0.002])


class Lens:
    """The stated calibration, and a small correction to it that bundle adjustment learns.

    A lens model that is a pixel or two off at the edges changes a single camera's scale in every turn.
    """

    def __init__(self, camera: Camera, shrink: float = 1.0) -> None:
        """For images that are `shrink` times smaller than the camera's."""
        k = np.pad(np.array(camera.distortion, float), (0, 8 - len(camera.distortion)))
        self._fisheye = camera.model == "fisheye"
        # Radial numerator (4), radial denominator (3), tangential (2).
        terms = [*k[:4], 0, 0, 0, 0, 0] if self._fisheye else [k[0], k[1], k[4], 0, *k[5:], k[2], k[3]]
        focal, centre = np.array([camera.fx, camera.fy]), np.array([camera.cx, camera.cy])
        self._values = np.array([*focal / shrink, *(centre + 0.5) / shrink - 0.5, *terms])
        self.pixel_rad = float(shrink / focal.mean())
        self.correction = np.zeros(len(CORRECTION_SIGMAS))
        self.information = np.diag(CORRECTION_SIGMAS**-2)

    def project(self, points: Array) -> Array:
        """(N, 2) pixels, NaN behind a pinhole."""
        directions = points / np.linalg.norm(points, axis=1, keepdims=True)
        return _project(directions - _bends(directions) @ self.correction, self._values, self._fisheye)

    def sights(self, pixels: Array) -> Array:
        """(N, 3, 3), NaN where the lens model has no inverse."""
        sights = _sights(np.ascontiguousarray(pixels, np.float64), self._values, self._fisheye)
        return corrected(sights, self.correction)

    def directions(self, pixels: Array) -> Array:
        stated = _sights(np.ascontiguousarray(pixels, np.float64), self._values, self._fisheye)[:, 2]
        directions = stated + _bends(stated) @ self.correction
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def corrected(sights: Array, change: Array, slopes: Array | None = None) -> Array:
    """The same measurements, after a change of the correction."""
    slopes = correction_slopes(sights, sights[:, 2]) if slopes is None else slopes
    result = sights.copy()
    result[:, :2] += (slopes.reshape(-1, len(change)) @ change).reshape(-1, 2, 1) * sights[:, 2:]
    return result


def correction_slopes(sights: Array, directions: Array) -> Array:
    """(N, 2, terms): how each error changes with the correction.

    Taken along the measured directions, they would favour any lens that makes the noise look smaller.
    """
    return -sights[:, :2] @ _bends(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def _bends(directions: Array) -> Array:
    """(N, 3, terms): focal length, two radial terms, aspect, principal point and two tangential terms."""
    x, y, z = directions.T
    r, bends = x * x + y * y, np.zeros((3, 8, len(x)))
    bends[0, [0, 1, 2, 3, 4, 6]] = x, x * r, x * r * r, x, z, r
    bends[1, [0, 1, 2, 3, 5, 7]] = y, y * r, y * r * r, -y, z, r
    return bends.transpose(2, 0, 1)


def sights_along(directions: Array, sigma_rad: float) -> Array:
    """Sights whose errors are angles, in units of `sigma_rad`."""
    ahead = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    across = np.cross(ahead, np.eye(3)[np.abs(ahead).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True) * sigma_rad
    return np.stack([across, np.cross(ahead, across), ahead], axis=1).astype(np.float64)


@njit(cache=True, nogil=True, error_model="numpy")
def _distort(x: float, y: float, v: Array) -> tuple[float, float]:
    r = x * x + y * y
    radial = (1 + r * (v[4] + r * (v[5] + r * (v[6] + r * v[7])))) / (1 + r * (v[8] + r * (v[9] + r * v[10])))
    return (
        v[2] + v[0] * (x * radial + 2 * v[11] * x * y + v[12] * (r + 2 * x * x)),
        v[3] + v[1] * (y * radial + 2 * v[12] * x * y + v[11] * (r + 2 * y * y)),
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _pixel(x: float, y: float, z: float, values: Array, fisheye: bool) -> tuple[float, float]:
    if fisheye:
        aside = np.hypot(x, y) + 1e-12
        gain = np.arctan2(aside, z) / aside
    else:
        gain = 1 / z if z > 0 else np.nan
    return _distort(x * gain, y * gain, values)


@njit(cache=True, nogil=True, error_model="numpy")
def _project(points: Array, values: Array, fisheye: bool) -> Array:
    pixels = np.empty((len(points), 2))
    for n in range(len(points)):
        pixels[n, 0], pixels[n, 1] = _pixel(points[n, 0], points[n, 1], points[n, 2], values, fisheye)
    return pixels


@njit(cache=True, nogil=True, error_model="numpy")
def _sights(pixels: Array, values: Array, fisheye: bool) -> Array:
    sights, h = np.empty((len(pixels), 3, 3)), 1e-7
    for n in range(len(pixels)):
        x, y, found = (pixels[n, 0] - values[2]) / values[0], (pixels[n, 1] - values[3]) / values[1], False
        for _ in range(20):  # Newton's method
            u, v = _distort(x, y, values)
            du, dv = pixels[n, 0] - u, pixels[n, 1] - v
            found = abs(du) + abs(dv) < 1e-6
            if found:
                break
            ux, vx = _distort(x + h, y, values)
            uy, vy = _distort(x, y + h, values)
            step = h / ((ux - u) * (vy - v) - (uy - u) * (vx - v))
            x, y = x + step * ((vy - v) * du - (uy - u) * dv), y + step * ((ux - u) * dv - (vx - v) * du)
        aside = np.hypot(x, y) + 1e-12 if found else np.nan
        angle = aside if fisheye else np.arctan(aside)
        x, y, z = x * np.sin(angle) / aside, y * np.sin(angle) / aside, np.cos(angle)
        u, v = _pixel(x, y, z, values, fisheye)
        for axis in range(3):
            du, dv = _pixel(x + h * (axis == 0), y + h * (axis == 1), z + h * (axis == 2), values, fisheye)
            sights[n, 0, axis], sights[n, 1, axis] = (du - u) / h, (dv - v) / h
        sights[n, 2, 0], sights[n, 2, 1], sights[n, 2, 2] = x, y, z
    return sights
