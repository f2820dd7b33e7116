"""Hand-made image features. They ignore the sign of an edge, which night and snow reverse."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oilbird.geometry import Array

THUMBNAIL = (64, 32)
GRID_PIXELS, CELL, CELLS = 320 * 180, 6, 4
NOISE_LEVELS = 2.0  # an edge weaker than this many grey levels is not amplified


def thumbnail(image: Array) -> Array:
    """A tiny picture of the edges, each patch normalised by its own contrast."""
    return edges(image, THUMBNAIL, directions=4, patch=3.0, blur=1.0)[::2, ::2].ravel()


def gradient_grid(image: Array) -> Array:
    """(rows, columns, 128): histograms of edge direction in 4 x 4 cells, as in dense SIFT."""
    shrink = np.sqrt(GRID_PIXELS / (image.shape[0] * image.shape[1]))
    height, width = (max(round(side * shrink), CELL * CELLS) for side in image.shape[:2])
    cells = edges(image, (width, height), directions=8, patch=8.0, blur=CELL / 2)
    blocks = sliding_window_view(cells[CELL // 2 :: CELL, CELL // 2 :: CELL], (CELLS, CELLS), (0, 1))[
        ::2, ::2
    ]
    return blocks.reshape(*blocks.shape[:2], -1)


def edges(image: Array, size: tuple[int, int], directions: int, patch: float, blur: float) -> Array:
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image
    grey = cv2.resize(grey.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    slopes = np.dstack([cv2.Sobel(grey, -1, 1, 0, ksize=1), cv2.Sobel(grey, -1, 0, 1, ksize=1)])
    angles = np.arange(directions, dtype=np.float32) * np.pi / directions
    strengths = abs(slopes.reshape(-1, 2) @ np.array([np.cos(angles), np.sin(angles)]))
    mean = (strengths @ np.full(directions, 1 / directions, np.float32)).reshape(grey.shape)
    contrast = cv2.GaussianBlur(mean, (0, 0), patch) + NOISE_LEVELS
    normalised = (strengths.reshape(*grey.shape, -1) - mean[..., None]) / contrast[..., None]
    return cv2.GaussianBlur(normalised, (0, 0), blur)
