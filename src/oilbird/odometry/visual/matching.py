"""Match descriptors of any kind. No threshold is set per feature: each comes from the descriptors at hand."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from oilbird.geometry import Array
from oilbird.places.vectors import unit

RATIO = 0.93
CHANCE = 0.01  # the share of unrelated pairs that would pass


def as_vectors(descriptors: Array) -> Array:
    """Unit vectors. For packed bits, the dot product falls in step with the Hamming distance."""
    if descriptors.dtype == np.uint8:
        return (np.unpackbits(descriptors, axis=1) - np.float32(0.5)) / np.float32(
            2 * descriptors.shape[1]
        ) ** 0.5
    return unit(descriptors.astype(np.float32))


def match(a: Array, b: Array) -> tuple[Array, Array]:
    """Rows of two sets of vectors that are each other's nearest, with no close second."""
    if min(len(a), len(b)) < 2:
        return np.empty(0, int), np.empty(0, int)
    similarity, rows = a @ b.T, np.arange(len(a))
    nearest = similarity.argmax(axis=1)
    best = similarity[rows, nearest]
    mutual = best >= similarity.max(axis=0)[nearest]
    similarity[rows, nearest] = -1
    kept = mutual & (1 - best < RATIO**2 * (1 - similarity.max(axis=1)))
    return _one_each(rows[kept], nearest[kept], best[kept])


def match_near(a: Array, b: Array, at_a: Array, at_b: Array, radius: float) -> tuple[Array, Array]:
    """Rows that lie within a radius of each other and are more alike than chance."""
    if min(len(a), len(b)) < 2:
        return np.empty(0, int), np.empty(0, int)
    pairs = KDTree(at_a).sparse_distance_matrix(KDTree(at_b), radius, output_type="ndarray")
    similarity = np.vecdot(a[pairs["i"]], b[pairs["j"]])
    few_a, few_b = slice(None, None, len(a) // 64 + 1), slice(None, None, len(b) // 64 + 1)
    unrelated = (a[few_a] @ b[few_b].T)[cdist(at_a[few_a], at_b[few_b]) > radius]
    kept = similarity > (np.quantile(unrelated, 1 - CHANCE) if len(unrelated) else 1)
    return _one_each(pairs["i"][kept], pairs["j"][kept], similarity[kept])


def _one_each(rows: Array, columns: Array, similarity: Array) -> tuple[Array, Array]:
    order = np.argsort(-similarity, kind="stable")
    for side in (rows, columns):
        order = order[np.sort(np.unique(side[order], return_index=True)[1])]
    return rows[order], columns[order]
