"""Shortlist descriptors by the signs of their random projections (Charikar, 2002)."""

from functools import cache

import numpy as np
from numba import njit

from oilbird.geometry import Array

WORDS = 6
BITS = 64 * WORDS
TRUSTED = 0.55  # the share of a query's projections that are far enough from zero for their sign to count


def sketch(descriptors: Array) -> Array:
    """(N, WORDS) uint64."""
    blocks = np.array_split(descriptors, len(descriptors) // 10_000 + 1)
    return np.vstack([_packed(block @ _directions(block.shape[1]) > 0) for block in blocks])


def shortlist(sketches: Array, query: Array, count: int) -> Array:
    """The rows whose signs differ least from the query's."""
    projections = query @ _directions(len(query))
    trusted = abs(projections) >= np.quantile(abs(projections), 1 - TRUSTED)
    return _nearest(sketches, _packed(projections > 0), _packed(trusted), count)


def _packed(bits: Array) -> Array:
    return np.packbits(bits, axis=-1).view(np.uint64)


@cache
def _directions(width: int) -> Array:
    """(width, BITS), as evenly spread as they can be."""
    left, _, right = np.linalg.svd(
        np.random.default_rng(0).standard_normal((width, BITS)), full_matrices=False
    )
    return (left @ right).astype(np.float32)


@njit(cache=True, nogil=True, inline="always")
def _set_bits(word: np.uint64) -> np.uint64:
    """The compiler knows this idiom, and emits one instruction for it."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@njit(cache=True, nogil=True)
def _nearest(sketches: Array, signs: Array, trusted: Array, count: int) -> Array:
    distances, tally = np.empty(len(sketches), np.uint16), np.zeros(BITS + 1, np.int64)
    for row in range(len(sketches)):
        distance = np.uint64(0)
        for word in range(WORDS):
            distance += _set_bits((sketches[row, word] ^ signs[word]) & trusted[word])
        distances[row] = distance
        tally[distance] += 1

    limit, closer = 0, 0
    while closer + tally[limit] < count:
        closer += tally[limit]
        limit += 1
    rows, found, ties = np.empty(count, np.int64), 0, count - closer
    for row in range(len(distances)):
        if distances[row] <= limit and (distances[row] < limit or ties > 0):
            ties -= distances[row] == limit
            rows[found] = row
            found += 1
    return rows
