"""Try every pose in a window, for when no prediction is good enough to start from."""

import cv2
import numpy as np
from numba import njit

from oilbird.geometry import Array, se2
from oilbird.odometry.planar.field import Field

TURN_STEP = 0.025  # radians; one coarse cell at 40 m
SEARCH_POINTS = 500
RIVAL_SHARE = 0.8


def search(
    points: Array, weights: Array, field: Field, guess: Array, reach_m: float, reach_rad: float, most: int = 3
) -> list[Array]:
    """The best poses for points given in the sensor's frame, best first. Clear losers are left out."""
    strongest = np.argsort(-weights, kind="stable")[:SEARCH_POINTS]
    points, weights = points[strongest], weights[strongest].astype(np.float32)
    reach, turns = int(np.ceil(reach_m / field.cell_m)), int(np.ceil(reach_rad / TURN_STEP))
    headings = guess[2] + TURN_STEP * np.arange(-turns, turns + 1)
    cells = (se2.rotate(headings[:, None], points) + guess[:2] - field.origin) / field.cell_m
    image = cv2.log(1 + field.density / np.float32(field.floor))
    detail = image - cv2.GaussianBlur(image, (0, 0), 2.0)  # or the densest part of the map would always win
    scores = _correlate(detail, cells, weights, reach)

    best, best_turn = scores.max(axis=0), scores.argmax(axis=0)
    height = best - np.median(best)
    peaks = np.argwhere((best == cv2.dilate(best, np.ones((3, 3)))) & (height >= RIVAL_SHARE * height.max()))
    peaks = peaks[np.argsort(-best[tuple(peaks.T)], kind="stable")[:most]]
    return [np.array([*(guess[:2] + (p - reach) * field.cell_m), headings[best_turn[*p]]]) for p in peaks]


@njit(cache=True, nogil=True, fastmath=True)
def _correlate(image: Array, cells: Array, weights: Array, reach: int) -> Array:
    width = 2 * reach + 1
    scores = np.zeros((len(cells), width, width), np.float32)
    for turn in range(len(cells)):
        for i in range(len(weights)):
            u, v = round(cells[turn, i, 0]) - reach, round(cells[turn, i, 1]) - reach
            first, last = max(-v, 0), min(width, len(image) - v)
            for p in range(max(-u, 0), min(width, len(image) - u)):
                total, row = scores[turn, p, first:], image[u + p, v + first :]
                for q in range(last - first):
                    total[q] += weights[i] * row[q]
    return scores
