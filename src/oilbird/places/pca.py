"""Shorten descriptors to their principal components."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array
from oilbird.places.vectors import spread

SAMPLE, SPARE, ROUNDS = 4000, 10, 3


@dataclass(frozen=True, eq=False)
class Pca:
    axes: Array
    """(width, components), orthonormal, the strongest first."""

    @classmethod
    def fit(cls, descriptors: Array, components: int) -> "Pca":
        """By subspace iteration, as a full decomposition of long descriptors takes minutes."""
        sample = descriptors[spread(len(descriptors), SAMPLE)]
        sample = sample - sample.mean(axis=0)
        basis = np.random.default_rng(0).standard_normal((len(sample), components + SPARE), np.float32)
        for _ in range(ROUNDS):
            basis = np.linalg.qr(sample @ (sample.T @ basis)).Q
        return cls(np.linalg.svd(sample.T @ basis, full_matrices=False).U[:, :components])

    def project(self, centred: Array) -> Array:
        return centred @ self.axes
