"""What every stage does to descriptors."""

import numpy as np

from oilbird.geometry import Array


def unit(vectors: Array) -> Array:
    """float32 and of length 1 along the last axis. Zero stays zero."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-20)[..., None]


def spread(count: int, most: int) -> Array:
    """At most `most` of the numbers below `count`, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def largest(values: Array, most: int) -> Array:
    """Where the largest values are, best first."""
    best = np.argpartition(values, -most)[-most:] if len(values) > most else np.arange(len(values))
    return best[np.argsort(-values[best], kind="stable")]
