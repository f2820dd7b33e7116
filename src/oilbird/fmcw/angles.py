"""Angular spectra of any planar array, and the directions of their peaks."""

from typing import Literal

import numpy as np
from numba import njit

from oilbird.errors import InputError
from oilbird.geometry import Array

AngleMethod = Literal["fft", "capon", "music"]

_LOADING = 1e-3  # of the largest eigenvalue; it keeps Capon stable with few snapshots
_SECOND_SOURCE = 0.1  # weaker eigenvalues may be no more than the antennas' own errors
_MOST_SOURCES = 2
_BATCH = 2**22  # products of a cell, a direction and a channel that are held at once


def unit_vectors(azimuth: Array, elevation: Array) -> Array:
    level = np.cos(elevation)
    parts = np.broadcast_arrays(level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation))
    return np.stack(parts, axis=-1)


def steering(positions: Array, left_up: Array) -> Array:
    """(..., channels), the echo from directions with these y and z parts. Nearer antennas lag in phase."""
    return np.exp(-1j * np.pi * left_up @ positions.T).astype(np.complex64)


def spectrum(snapshots: Array, echoes: Array, method: AngleMethod) -> tuple[Array, Array]:
    """(..., directions) from (..., snapshots, channels) and `steering`; and how many sources each holds."""
    covariance = snapshots.swapaxes(-1, -2).astype(complex) @ snapshots.conj()
    values, vectors = np.linalg.eigh(covariance)
    relative = np.maximum(values, 0) / (values[..., -1:] + 1e-300)
    channels = values.shape[-1]
    sources = np.clip((relative > _SECOND_SOURCE).sum(axis=-1), 1, max(min(_MOST_SOURCES, channels - 1), 1))
    if method == "fft":
        weights = relative
    elif method == "capon":
        weights = 1 / (relative + _LOADING)
    else:
        weights = np.arange(channels) < channels - sources[..., None]
    basis = (vectors * np.sqrt(weights, dtype=float)[..., None, :]).conj().astype(np.complex64)
    parts = (echoes @ basis).view(np.float32)
    form = np.einsum("...k,...k->...", parts, parts)
    return form if method == "fft" else 1 / (form + 1e-6), sources


class AngleGrid:
    """Azimuths by elevations, for maps. An axis that the array cannot measure has only 0."""

    def __init__(self, positions: Array, step_deg: float = 2.0, limit_deg: float = 70.0) -> None:
        angles = np.radians(np.arange(-limit_deg, limit_deg + step_deg / 2, step_deg))
        self.azimuths, self.elevations = (
            angles if span else np.zeros(1) for span in np.ptp(positions, axis=0)
        )
        directions = unit_vectors(self.azimuths[:, None], self.elevations)
        self._echoes = steering(positions, directions.reshape(-1, 3)[:, 1:])

    def profiles(self, snapshots: Array, method: AngleMethod) -> tuple[Array, Array]:
        """The joint spectrum's maxima over elevation and over azimuth. Its peak is 1."""
        joint = spectrum(snapshots, self._echoes, method)[0].reshape(len(self.azimuths), -1)
        joint /= joint.max() + 1e-30
        return joint.max(axis=1), joint.max(axis=0)


class DirectionFinder:
    """Searches the grid of a zero-padded FFT, as a matrix product, so that antennas may lie anywhere."""

    def __init__(self, positions: Array, method: AngleMethod = "fft") -> None:
        self._method = method
        density = 4 if method == "fft" else 8
        left, up = (
            np.linspace(-1, 1, 2 * density * round(span + 1) + 1) if span else np.zeros(1)
            for span in np.ptp(positions, axis=0)
        )
        if len(left) * len(up) * len(positions) > _BATCH * 4:
            raise InputError("the antennas are too far apart to search; give positions in half wavelengths")
        self._visible = np.add.outer(left**2, up**2) <= 1
        self._steps = 2 / np.maximum(np.array(self._visible.shape) - 1, 1)
        self._corner = np.array([left[0], up[0]])
        self._echoes = steering(positions, np.stack(np.meshgrid(left, up, indexing="ij"), -1).reshape(-1, 2))
        self._mirror = _mirror_order(positions)

    def find(self, snapshots: Array) -> tuple[Array, Array]:
        """Unit vectors for (cells, snapshots, channels), and the cell of each. "fft" reads one snapshot."""
        size = max(_BATCH // self._echoes.size, 1)
        starts = range(0, max(len(snapshots), 1), size)
        directions, cells = zip(*(self._search(snapshots[k : k + size]) for k in starts), strict=True)
        return np.concatenate(directions), np.concatenate([k + c for k, c in zip(starts, cells, strict=True)])

    def _search(self, snapshots: Array) -> tuple[Array, Array]:
        if self._method == "fft":
            height = abs(snapshots[:, 0] @ self._echoes.conj().T)
            sources = np.ones(len(snapshots), np.int64)
        else:
            if self._mirror is not None:  # forward-backward averaging separates two coherent sources
                snapshots = np.concatenate([snapshots, snapshots[..., self._mirror].conj()], axis=1)
            sharp, sources = spectrum(snapshots, self._echoes, self._method)
            height = -1 / sharp  # near a peak, this is a parabola
        cells, indices = _highest_peaks(height.reshape(-1, *self._visible.shape), self._visible, sources)
        left_up = self._corner + indices * self._steps
        sideways = np.hypot(*left_up.T)[:, None]
        forward = np.sqrt(np.maximum(1 - sideways**2, 0))
        return np.hstack([forward, left_up / np.maximum(sideways, 1)]), cells


def _mirror_order(positions: Array) -> Array | None:
    """Each antenna's opposite about the centre, if all have one."""
    gaps = abs(positions[:, None] + positions - 2 * positions.mean(axis=0)).sum(axis=2)
    return gaps.argmin(axis=1) if gaps.min(axis=1).max() < 1e-6 else None


@njit(cache=True, nogil=True)
def _highest_peaks(height: Array, visible: Array, wanted: Array) -> tuple[Array, Array]:
    """Up to two local maxima of each (rows, columns) map: its number, and the fractional indices."""
    rows, columns = visible.shape
    maps, indices, count = np.empty(2 * len(height), np.int64), np.empty((2 * len(height), 2)), 0
    for k in range(len(height)):
        values, taken = height[k], (-9, -9)
        for turn in range(wanted[k]):
            best, at = -np.inf, (-1, -1)
            for i in range(rows):
                for j in range(columns):
                    is_higher = values[i, j] > best and visible[i, j] and (i, j) != taken
                    if is_higher and (turn == 0 or _is_peak(values, i, j)):
                        best, at = values[i, j], (i, j)
            if at[0] >= 0:
                i, j = taken = at
                maps[count] = k
                indices[count, 0], indices[count, 1] = _vertex(values, i, j)
                count += 1
    return maps[:count], indices[:count]


@njit(cache=True, nogil=True)
def _is_peak(values: Array, i: int, j: int) -> bool:
    for y in range(max(i - 1, 0), min(i + 2, values.shape[0])):
        for x in range(max(j - 1, 0), min(j + 2, values.shape[1])):
            if values[y, x] > values[i, j]:
                return False
    return True


@njit(cache=True, nogil=True)
def _vertex(values: Array, i: int, j: int) -> tuple[float, float]:
    """The top of the quadratic through a peak's neighbours. An L-shaped array tilts the peak's ellipse."""
    inner_i, inner_j = 0 < i < values.shape[0] - 1, 0 < j < values.shape[1] - 1
    slope_i, slope_j, bend_i, bend_j, twist = 0.0, 0.0, 1.0, 1.0, 0.0
    if inner_i:
        slope_i = (values[i + 1, j] - values[i - 1, j]) / 2
        bend_i = 2 * values[i, j] - values[i + 1, j] - values[i - 1, j]
    if inner_j:
        slope_j = (values[i, j + 1] - values[i, j - 1]) / 2
        bend_j = 2 * values[i, j] - values[i, j + 1] - values[i, j - 1]
    if inner_i and inner_j:
        twist = (
            values[i + 1, j + 1] + values[i - 1, j - 1] - values[i + 1, j - 1] - values[i - 1, j + 1]
        ) / 4
    determinant = bend_i * bend_j - twist**2
    if determinant <= 0:
        return float(i), float(j)
    down = (bend_j * slope_i + twist * slope_j) / determinant
    across = (bend_i * slope_j + twist * slope_i) / determinant
    return i + min(max(down, -1.0), 1.0), j + min(max(across, -1.0), 1.0)
