"""Cut a cloud down to the band above the ground in which a level radar looks."""

import numpy as np
from scipy import ndimage

from oilbird.geometry import Array

LOWEST_M, HIGHEST_M = 1.0, 3.5
CELL_M = 1.0
WINDOW = 15  # cells; whatever is narrower than this stands on the ground
TILE = 500  # cells; memory follows the tile, however far the cloud spreads


def radar_band(points: Array) -> Array:
    """(N, 2) from (N, 3) with z up."""
    cells = np.floor(points[:, :2] / CELL_M).astype(np.int64)
    kept = np.zeros(len(points), bool)
    for strip, own_strip in _spans(cells[:, 0]):
        for tile, own_tile in _spans(cells[strip, 1]):
            members = strip[tile]
            heights = _heights(cells[members], points[members, 2])
            kept[members[own_strip[tile] & own_tile & (heights >= LOWEST_M) & (heights <= HIGHEST_M)]] = True
    return points[kept, :2]


def _spans(cells: Array) -> list[tuple[Array, Array]]:
    """For each tile along one axis, the indices in it or its margin, and which of them are in it."""
    tiles, spans = cells // TILE, []
    for tile in np.unique(tiles):
        members = np.flatnonzero((cells >= tile * TILE - WINDOW) & (cells < (tile + 1) * TILE + WINDOW))
        spans.append((members, tiles[members] == tile))
    return spans


def _heights(cells: Array, z: Array) -> Array:
    """Above an opening of the lowest points, which leaves an even slope as it is."""
    u, v = (cells - cells.min(axis=0) + WINDOW).T
    lowest = np.full((u.max() + WINDOW, v.max() + WINDOW), np.inf)
    np.minimum.at(lowest, (u, v), z)
    third_lowest = ndimage.rank_filter(lowest, 2, size=3)  # a puddle mirrors points below the ground
    lowest = np.where(np.isfinite(third_lowest), np.maximum(lowest, third_lowest), lowest)
    return z - ndimage.grey_opening(lowest, size=WINDOW)[u, v]
