"""The baseline: SeqSLAM (Milford and Wyeth, 2012), looking only backwards in time."""

from collections import deque

import numpy as np

from oilbird.geometry import Array

LENGTH, NEIGHBOURS = 10, 21
SPEEDS = np.arange(0.7, 1.45, 0.1)


class SeqSlam:
    def __init__(self) -> None:
        self._rows: deque[Array] = deque(maxlen=LENGTH)

    def add(self, similarities: Array) -> Array:
        """For each database frame, the mean local contrast along the best straight line that ends there."""
        from scipy.ndimage import uniform_filter1d

        centred = similarities - uniform_filter1d(similarities, NEIGHBOURS)
        self._rows.appendleft(centred / np.sqrt(abs(uniform_filter1d(centred**2, NEIGHBOURS)) + 1e-12))
        sums = np.zeros((len(SPEEDS), len(similarities)), np.float32)
        for total, speed in zip(sums, SPEEDS, strict=True):
            for age, row in enumerate(self._rows):
                reached = total[round(age * speed) :][: len(row)]
                reached += row[: len(reached)]
        return sums.max(axis=0) / LENGTH
