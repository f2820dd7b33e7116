"""Make a frame ready to track, however it was exposed."""

from typing import NamedTuple

import cv2
import numpy as np

from oilbird.geometry import Array

MID_GREY, ADAPTATION = 0.42, 0.1
EXPONENTS = np.geomspace(1 / 6, 6, 49)
LEVELS = np.arange(256) / 255
CURVES = LEVELS ** EXPONENTS[:, None]
SMOOTHING_PX = 0.7


class Picture(NamedTuple):
    grey: Array
    """uint8, with an ordinary tone curve, for features."""
    even: Array
    """uint8, with even brightness and contrast, for optical flow."""
    smooth: Array
    """float32, for patches."""


class Exposure:
    """Follows the power law that brings the mean brightness to mid-grey."""

    def __init__(self) -> None:
        self._log_exponent: float | None = None
        self._equaliser = cv2.createCLAHE(3.0, (8, 6))

    def __call__(self, pixels: Array) -> Picture:
        shares = np.bincount(pixels[::4, ::4].ravel(), minlength=256) / pixels[::4, ::4].size
        wanted = float(np.interp(-MID_GREY, -CURVES @ shares, np.log(EXPONENTS)))
        # Slowly, so that patches keep their look, unless the exposure has jumped.
        last = wanted if self._log_exponent is None else self._log_exponent
        self._log_exponent = last + (wanted - last) * (ADAPTATION if abs(wanted - last) < 0.3 else 1)
        curve = 255 * LEVELS ** np.exp(self._log_exponent)
        grey = cv2.LUT(pixels, curve.round().astype(np.uint8))
        smooth = cv2.GaussianBlur(cv2.LUT(pixels, curve.astype(np.float32)), (5, 5), SMOOTHING_PX)
        return Picture(grey, self._equaliser.apply(grey), smooth)
