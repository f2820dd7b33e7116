"""Put the similarities of any descriptor on one scale, with no ground truth."""

from typing import NamedTuple

import numpy as np

from oilbird.geometry import Array


class Tail(NamedTuple):
    """Nearly all of a database is somewhere else, so a query's similarities show what chance can do.

    Their upper tail is taken to be exponential.
    """

    start: float
    scale: float
    share: float
    """Of the similarities that are above `start`."""

    @classmethod
    def fit(cls, similarities: Array) -> "Tail":
        count = len(similarities)
        near = max(count // 50, min(10, count // 8), 1)  # room for the frames of the true place
        ranks = [max(count - 1 - 5 * near, 0), max(count - 1 - near, 0)]
        low, high = np.partition(similarities, ranks)[ranks].tolist()
        return cls(high, (high - low) / np.log(5) if high > low else np.inf, near / count)

    def surprise(self, similarities: Array) -> Array:
        """Minus the logarithm of the chance that another place is as similar."""
        return np.maximum((similarities - self.start) / float(self.scale) - float(np.log(self.share)), 0)
