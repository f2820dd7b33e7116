"""Every pose in an area at once: correlate coarse pictures, tile by tile and heading by heading."""

import cv2
import numpy as np

from oilbird.geometry import Array, se2
from oilbird.slam.foreign.structure import Structure

CELL_M = 1.5
SIZE, MARGIN = 256, 40  # cells; a view reaches as far as the margin, so nothing wraps round
TILE_M = (SIZE - 2 * MARGIN) * CELL_M
HEADINGS = 144
PEAK_CELLS = 5
EVEN_RANGE_M = 20.0  # beams spread out, so a far return stands for more wall than a near one


def tile_centres(points: Array) -> Array:
    """Of the fewest tiles of one grid that hold all the points, with the spare room shared evenly."""
    lower, span = points.min(axis=0), np.ptp(points, axis=0)
    corner = lower + span / 2 - (span // TILE_M + 1) * TILE_M / 2
    tiles = np.unique(np.floor((points - corner) / TILE_M) @ [1, 1j])
    return corner + (np.column_stack([tiles.real, tiles.imag]) + 0.5) * TILE_M


def likely_poses(
    points: Array, weights: Array, structure: Structure, centres: Array, circle: Array, most: int
) -> Array:
    """At most (most, 3), best first, in the tiles at `centres` and in the circle of x, y and radius."""
    ranges = np.hypot(*points.T)
    close = ranges < (MARGIN - 1) * CELL_M
    points, weights = points[close], (weights * ranges / EVEN_RANGE_M)[close]
    headings = np.arange(HEADINGS) * 2 * np.pi / HEADINGS
    views = [cv2.dft(_picture(se2.rotate(heading, points), weights, 1.0)) for heading in headings]
    offsets = (np.indices((SIZE - 2 * MARGIN,) * 2).transpose(1, 2, 0) + MARGIN - SIZE // 2) * CELL_M
    peaks = [np.empty((0, 4))]
    for centre in centres:
        best, turns = _best_turns(structure.within(centre, SIZE * CELL_M / 2), views)
        allowed = np.linalg.norm(centre + offsets - circle[:2], axis=2) <= circle[2]
        u, v = np.nonzero(allowed & (best == cv2.dilate(best, np.ones((PEAK_CELLS, PEAK_CELLS)))))
        highest = np.argsort(-best[u, v])[:most]
        u, v = u[highest], v[highest]
        peaks.append(np.column_stack([centre + offsets[u, v], headings[turns[u, v]], best[u, v]]))
    rows = np.vstack(peaks)
    return rows[np.argsort(-rows[:, 3])[:most], :3]


def _best_turns(points: Array, views: list[Array]) -> tuple[Array, Array]:
    """For each cell of a tile, the highest score and the view that has it."""
    picture = _picture(points, np.ones(len(points)), 3.0)
    detail = picture - cv2.GaussianBlur(picture, (0, 0), 2.0)  # or the densest part would always win
    # The roll undoes the shift that a view has from being drawn in the middle of its picture.
    tile = cv2.dft(np.roll(detail, (SIZE // 2, SIZE // 2), (0, 1)))
    best = np.full((SIZE - 2 * MARGIN,) * 2, -np.inf, np.float32)
    turns = np.zeros(best.shape, np.int16)
    for turn, view in enumerate(views):
        scores = cv2.idft(cv2.mulSpectrums(tile, view, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
        scores = scores[MARGIN:-MARGIN, MARGIN:-MARGIN]
        turns[scores > best] = turn
        np.maximum(best, scores, out=best)
    return best, turns


def _picture(points: Array, weights: Array, full: float) -> Array:
    """A cell saturates at a weight of about `full`, so that a thicket counts no more than a wall."""
    u, v = (np.round(points / CELL_M).astype(int) + SIZE // 2).T % SIZE
    mass = np.bincount(u * SIZE + v, weights, SIZE * SIZE).reshape(SIZE, SIZE).astype(np.float32)
    return mass / (mass + np.float32(full))
