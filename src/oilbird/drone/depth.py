"""Finding a drone in a depth image, with a matched filter whose size follows the distance."""

from collections.abc import Sequence

import cv2
import numpy as np

from oilbird.geometry import Array

_BAND_RATIO = 1.12
_LEAST_RESPONSE = 0.15
_FEWEST_PIXELS = 6


class DepthDetector:
    """Images are metres along the optical axis, with 0 for no return.

    `samples` are spread over the recording: what most of them show is the background.
    """

    def __init__(self, fx_fy_cx_cy: Sequence[float], span_m: float, samples: Sequence[Array]) -> None:
        self._focal, self._centre = np.array(fx_fy_cx_cy[:2]), np.array(fx_fy_cx_cy[2:])
        self._span_m = span_m
        stack = np.stack(samples)
        background = np.sort(np.where(stack > 0, stack, np.inf), axis=0)[len(stack) // 2]
        self._nearer_than = 0.95 * background - 0.03

    def locate(self, depth: Array) -> Array | None:
        """The drone's centre, with x forward, y left and z up; None unless all of it is in view."""
        is_new = (depth > self._span_m) & (depth < self._nearer_than)
        bands, counts = np.unique(np.rint(np.log(depth[is_new]) / np.log(_BAND_RATIO)), return_counts=True)
        best, found = _LEAST_RESPONSE, None
        for distance in _BAND_RATIO ** bands[counts >= _FEWEST_PIXELS / 2].astype(float):
            mask = is_new & (abs(depth - distance) < self._span_m + distance * (_BAND_RATIO - 1) / 2)
            half = np.ceil(self._focal * self._span_m / distance * [0.5, 0.25]).astype(int)
            # A hat with a negative brim: a blob of the drone's size, with nothing else at its depth around.
            crown, whole = (
                cv2.boxFilter(mask.view(np.uint8), cv2.CV_32F, tuple(2 * size + 1), normalize=False)
                for size in (half, 2 * half + 1)
            )
            _, peak, _, pixel = cv2.minMaxLoc(2 * crown - whole)
            if (response := peak / np.prod(2 * half + 1)) > best:
                best, found = response, (mask, np.array(pixel), 2 * half)
        return self._centre_of(depth, *found) if found else None

    def _centre_of(self, depth: Array, mask: Array, pixel: Array, reach: Array) -> Array | None:
        (left, top), (right, bottom) = np.maximum(pixel - reach, 0), pixel + reach + 1
        pixels = np.argwhere(mask[top:bottom, left:right])[:, ::-1] + [left, top]
        if len(pixels) < _FEWEST_PIXELS or not pixels.all() or (pixels + 1 == depth.shape[::-1]).any():
            return None
        # The camera sees the near side, about a quarter of the span before the centre.
        forward = np.median(depth[pixels[:, 1], pixels[:, 0]]) + self._span_m / 4
        return forward * np.array([1, *(self._centre - pixels.mean(axis=0)) / self._focal])
