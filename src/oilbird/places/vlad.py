"""VLAD: any number of local features to one vector (Jégou et al., 2010; Arandjelović and Zisserman, 2013)."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array
from oilbird.places.vectors import unit

SAMPLE, ROUNDS = 12_000, 10


@dataclass(frozen=True, eq=False)
class Vocabulary:
    words: Array
    """(words, width) float32."""

    @classmethod
    def learn(cls, features: Array, words: int = 32, seed: int = 0) -> "Vocabulary":
        """k-means on (N, width) features."""
        sample = features[np.random.default_rng(seed).permutation(len(features))[:SAMPLE]].astype(np.float32)
        vocabulary = cls(sample[:words].copy())
        for _ in range(ROUNDS):
            residuals, counts = vocabulary._residuals(sample)
            vocabulary = cls(vocabulary.words + residuals / np.maximum(counts, 1))
        return vocabulary

    def describe(self, features: Array) -> Array:
        """A vector of length 1, in which each word has an equal say."""
        return unit(unit(self._residuals(np.asarray(features, np.float32))[0]).ravel())

    def _residuals(self, features: Array) -> tuple[Array, Array]:
        nearest = (features @ self.words.T - 0.5 * np.vecdot(self.words, self.words)).argmax(axis=1)
        members = (nearest == np.arange(len(self.words))[:, None]).astype(np.float32)
        counts = members.sum(axis=1, keepdims=True)
        return members @ features - counts * self.words, counts
