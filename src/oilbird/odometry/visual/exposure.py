"""Make a frame ready to track, however it was exposed."""

from typing import NamedTuple

import cv2
import numpy as np

from oilbird.geometry import Array

MID_GREY, ADAPTATION = 0.42, 0.1
EXPONENTS = np.geomspace(1 / 6, 6, 49)
LEVELS = np.arange(256) / 255
CURVES = LEVELS ** EXPONENTS[:, None]
SMOOTHING_PX, MOST_SMOOTHING_PX, USUAL_NOISE = 1.0, 2.0, 5.5


class Picture(NamedTuple):
    grey: Array
    """uint8, with an ordinary tone curve, for features."""
    even: Array
    """uint8, with even brightness and contrast, for optical flow."""
    smooth: Array
    """float32, for patches."""
    doubt: float
    """How many times worse than usual a position in it is."""


class Exposure:
    """Follows the power law that brings the mean brightness to mid-grey, and smooths away noise."""

    def __init__(self) -> None:
        self._log_exponent: float | None = None
        self._noise = 0.0
        self._equaliser = cv2.createCLAHE(3.0, (8, 6))

    def __call__(self, pixels: Array) -> Picture:
        shares = np.bincount(pixels[::4, ::4].ravel(), minlength=256) / pixels[::4, ::4].size
        wanted = float(np.interp(-MID_GREY, -CURVES @ shares, np.log(EXPONENTS)))
        # Slowly, so that patches keep their look, unless the exposure has jumped.
        last = wanted if self._log_exponent is None else self._log_exponent
        self._log_exponent = last + (wanted - last) * (ADAPTATION if abs(wanted - last) < 0.3 else 1)
        curve = 255 * LEVELS ** np.exp(self._log_exponent)
        grey = cv2.LUT(pixels, curve.round().astype(np.uint8))
        self._noise += (_noise(grey) - self._noise) * (ADAPTATION if self._noise else 1)
        sigma = min(SMOOTHING_PX * max(self._noise / USUAL_NOISE, 1), MOST_SMOOTHING_PX)
        size = (2 * round(2.5 * sigma) + 1,) * 2
        smooth = cv2.GaussianBlur(cv2.LUT(pixels, curve.astype(np.float32)), size, sigma)
        grey = cv2.convertScaleAbs(smooth) if sigma > SMOOTHING_PX else grey
        return Picture(grey, self._equaliser.apply(grey), smooth, (sigma / SMOOTHING_PX) ** 1.5)


def _noise(grey: Array) -> float:
    """Its standard deviation, from the finest diagonal detail (Donoho and Johnstone, 1994)."""
    a, b, c, d = (grey[y : y - 2 : 6, x : x - 2 : 6].astype(np.int16) for y in (0, 1) for x in (0, 1))
    return float(np.median(np.abs(a - b - c + d))) / 2 / 0.6745
