"""Describe a place by the Fourier magnitudes of its bird's-eye picture.

The magnitudes ignore a shift, and turn with the picture. Resampled by angle, a turn becomes a shift in
its own right, which a second transform removes and a correlation measures.
"""

from functools import cache

import cv2
import numpy as np

from oilbird.geometry import Array
from oilbird.protocols import Submap

SIZE, CELL_M = 160, 1.25
RINGS, ANGLES = 32, 90  # the angles cover half a turn, as the magnitudes repeat after that
KEY_HARMONICS = 6


def picture(points: Array, weights: Array) -> Array:
    """(SIZE, SIZE), x along the first axis, with only the detail: broad brightness says little."""
    cells = np.floor(points[:, :2] / CELL_M + SIZE / 2).astype(np.int64)
    inside = (cells >= 0).all(axis=1) & (cells < SIZE).all(axis=1)
    mass = np.bincount(cells[inside] @ [SIZE, 1], weights[inside], SIZE * SIZE).reshape(SIZE, SIZE)
    image = np.sqrt(mass, dtype=np.float32)
    return (cv2.GaussianBlur(image, (3, 3), 0.6) - cv2.GaussianBlur(image, (0, 0), 3.0)) * _window()


def polar_spectrum(image: Array) -> Array:
    """(RINGS, ANGLES), each ring relative to its mean."""
    spectrum = cv2.dft(image, flags=cv2.DFT_COMPLEX_OUTPUT)
    magnitudes = cv2.magnitude(spectrum[..., 0], spectrum[..., 1])
    fine = cv2.remap(magnitudes, *_polar_grid(), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    rings = np.sqrt(fine).reshape(RINGS, 2, ANGLES).mean(axis=1)
    return rings / (rings.mean(axis=1, keepdims=True) + 1e-9) - 1


def likely_headings(source: Array, target: Array, most: int) -> Array:
    """The turns that best carry one polar spectrum onto the other, each known up to half a turn."""
    scores = np.fft.irfft((np.fft.rfft(target) * np.fft.rfft(source).conj()).sum(axis=0), ANGLES)
    before, after = np.roll(scores, 1), np.roll(scores, -1)
    peaks = np.flatnonzero((scores > before) & (scores >= after) & (scores > 0.6 * scores.max()))
    peaks = peaks[np.argsort(-scores[peaks])[:most]]
    fractions = 0.5 * (before - after)[peaks] / (before - 2 * scores + after)[peaks]
    return (peaks + fractions) * np.pi / ANGLES


class SpectrumDescriber:
    name = "spectrum-1"

    def describe(self, submap: Submap) -> Array:
        rings = polar_spectrum(picture(submap.points, submap.weights))
        harmonics = np.fft.rfft(rings)[:, 1 : 1 + KEY_HARMONICS]
        # A turn changes a harmonic's phase alike in every ring, so phases relative to their sum survive it.
        harmonics *= np.exp(-1j * np.angle(harmonics.sum(axis=0)))
        key = np.stack([harmonics.real - 0.8 * harmonics.real.mean(axis=0), harmonics.imag]).ravel()
        return (key / (np.linalg.norm(key) + 1e-9)).astype(np.float32)


@cache
def _window() -> Array:
    """Round, so that the picture's edge has no direction of its own."""
    radii = np.hypot(*(np.indices((SIZE, SIZE)) - (SIZE - 1) / 2)) / (SIZE / 2)
    return np.clip((1 - radii) * 4, 0, 1).astype(np.float32)


@cache
def _polar_grid() -> tuple[Array, Array]:
    radii, angles = np.linspace(4, SIZE * 0.42, 2 * RINGS)[:, None], np.arange(ANGLES) * np.pi / ANGLES
    return (radii * np.sin(angles)).astype(np.float32), (radii * np.cos(angles)).astype(np.float32)
