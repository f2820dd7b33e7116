"""Remove what a whole set of descriptors shares, which is its light and weather (Schubert et al., 2020).

Only the mean is removed. Dividing by each value's deviation as well amplifies noise.
"""

import numpy as np

from oilbird.geometry import Array
from oilbird.places.vectors import spread, unit

PRIOR_FRAMES = 10  # the weight of the database's mean in a mean of queries, so that a few can be used too
MEMORY_FRAMES, SAMPLE = 300, 5000


class RunningMean:
    """The mean of the frames so far, which follows a change of condition and is not drawn to a stop."""

    def __init__(self, prior: Array) -> None:
        self._mean, self._weight, self._previous = prior, float(PRIOR_FRAMES), prior
        self._variety = max(1 - float(prior @ prior), 1e-6)

    def standardize(self, descriptor: Array) -> Array:
        centred = descriptor - self._mean
        novelty = min(float(np.sum((descriptor - self._previous) ** 2)) / self._variety, 1) * descriptor.any()
        self._weight = min(self._weight + novelty, MEMORY_FRAMES)
        self._mean, self._previous = self._mean + centred * (novelty / self._weight), descriptor.copy()
        return unit(centred)


def means(descriptors: Array, conditions: Array, prior: Array | None = None) -> Array:
    """(conditions, width): the mean of each condition's descriptors, once they have length 1."""
    rows = (np.flatnonzero(conditions == condition) for condition in range(conditions.max() + 1))
    samples = (unit(descriptors[chosen[spread(len(chosen), SAMPLE)]]) for chosen in rows)
    weight, prior_sum = (0, 0) if prior is None else (PRIOR_FRAMES, PRIOR_FRAMES * prior)
    return np.array([(sample.sum(axis=0) + prior_sum) / (len(sample) + weight) for sample in samples])
