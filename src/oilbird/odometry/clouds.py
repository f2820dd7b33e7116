"""Condense many scans' points into one small cloud."""

import numpy as np

from oilbird.geometry import Array


def condense(points: Array, weights: Array, voxel_m: float, most: int) -> tuple[Array, Array]:
    """The weighted centroid and total weight of each voxel, for the `most` heaviest. Any dimension."""
    if not len(points):
        return points, weights
    voxels = np.floor(points / voxel_m).astype(np.int64).T
    voxels -= voxels.min(axis=1, keepdims=True)
    _, voxel = np.unique(np.ravel_multi_index(voxels, voxels.max(axis=1) + 1), return_inverse=True)
    totals = np.bincount(voxel, weights)
    kept = np.sort(np.argpartition(-totals, most)[:most]) if len(totals) > most else slice(None)
    sums = np.column_stack([np.bincount(voxel, weights * column)[kept] for column in points.T])
    return sums / np.maximum(totals[kept, None], 1e-12), totals[kept]
