"""Gaussian-process regression of one quantity, with a squared-exponential kernel."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from oilbird.geometry import Array

_SIGNAL_TO_NOISE = np.append(0, np.geomspace(1e-2, 1e7, 46))[:, None]
_EVIDENCE_MARGIN = 3.0  # nats by which a signal must beat mere noise


@dataclass(frozen=True, eq=False)
class Process:
    inputs: Array
    lengths: Array
    """The kernel's length along each input."""
    weights: Array
    mean: float
    noise: float
    """Standard deviation."""

    @classmethod
    def fit(cls, inputs: Array, targets: Array, shortest: Array) -> "Process":
        """Lengths (multiples of `shortest`), signal and noise by marginal likelihood."""
        mean, best, fitted = float(targets.mean()), np.inf, []
        for lengths in 2.0 ** np.arange(7)[:, None] * shortest:
            values, vectors = np.linalg.eigh(_kernel(inputs / lengths, inputs / lengths))
            projected = (targets - mean) @ vectors
            spread = 1 + _SIGNAL_TO_NOISE * np.maximum(values, 0)
            variance = (projected**2 / spread).mean(axis=1) + 1e-30
            cost = (len(targets) * np.log(variance) + np.log(spread).sum(axis=1)) / 2
            cost[0] -= _EVIDENCE_MARGIN
            if cost[k := cost.argmin()] < best:
                best, weights = cost[k], vectors @ (_SIGNAL_TO_NOISE[k] * projected / spread[k])
                fitted = [cls(inputs, lengths, weights, mean, float(np.sqrt(variance[k])))]
        return fitted[0]

    def predict(self, inputs: Array) -> Array:
        return self.mean + _kernel(inputs / self.lengths, self.inputs / self.lengths) @ self.weights


def _kernel(a: Array, b: Array) -> Array:
    return np.exp(-cdist(a, b, "sqeuclidean") / 2)
