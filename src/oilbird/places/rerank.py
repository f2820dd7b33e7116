"""Compare two grids of local features by their mutual matches and the geometry of those."""

import numpy as np

from oilbird.geometry import Array
from oilbird.places.vectors import unit

# In picture heights. A step sideways moves near things far along their row, and a turn moves all alike.
# Only a step forward, to another place, spreads them up and down.
SCATTER = np.array([0.05, 0.6], np.float32)
ROUNDS = 4


def agreement(query: Array, candidate: Array) -> float:
    """From 0 to 1: the share of features that choose each other and move together, by their similarity."""
    similarities = _distinctive(query) @ _distinctive(candidate).T
    chosen = similarities.argmax(axis=1)
    strengths = similarities[np.arange(len(chosen)), chosen]
    mutual = np.flatnonzero((strengths >= similarities.max(axis=0)[chosen]) & (strengths > 0))
    moves = (_positions(candidate, chosen[mutual]) - _positions(query, mutual)) / SCATTER
    weights = strengths = strengths[mutual]
    for _ in range(ROUNDS):
        scatter = moves - weights @ moves / (weights.sum() + 1e-9)
        weights = strengths * np.exp(-0.5 * np.vecdot(scatter, scatter))
    return float(weights.sum() / len(chosen))


def _distinctive(grid: Array) -> Array:
    """What all of a picture's features share is the light and the weather."""
    features = grid.reshape(-1, grid.shape[-1]).astype(np.float32)
    return unit(features - features.mean(axis=0))


def _positions(grid: Array, numbers: Array) -> Array:
    return np.column_stack(np.divmod(numbers, grid.shape[1])) / len(grid)
