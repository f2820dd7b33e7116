"""From an overhead image to what a radar would see in its streets (Tang et al., RSL-Net, 2020)."""

from collections.abc import Callable
from functools import partial
from itertools import product

import cv2
import numpy as np

from oilbird.formats.prior_maps.overhead import CELL_M, Overhead
from oilbird.formats.prior_maps.plan import SPACING_M, Plan
from oilbird.geometry import Array
from oilbird.models.occupancy import OccupancyNet

TILE, MARGIN = 416, 48  # cells; the margin gives the context, and is not kept
CONTRAST, SURROUNDINGS_CELLS = 0.07, 2.5


def learned_plan(network: OccupancyNet, image: Overhead, within: Array | None = None) -> Plan:
    note = f"{image.path.name} was read as an overhead image, and a model drew its structure."
    return Plan(structure(partial(radar_occupancy, network), image, within), (note,), guessed=True)


def structure(occupancy: Callable[[Array], Array], image: Overhead, within: Array | None = None) -> Array:
    """(N, 2) the occupied places of the whole image, or of the bounding box of the points `within`."""
    corners, tile_m = image.corners if within is None else within, TILE * CELL_M
    splits, parts = round(CELL_M / SPACING_M), [np.empty((0, 2))]
    kept = slice(splits * MARGIN, splits * (MARGIN + TILE))
    for corner in product(*map(np.arange, corners.min(axis=0), corners.max(axis=0), [tile_m] * 2)):
        picture, shown = image.window(np.array([*np.add(corner, tile_m / 2), 0]), TILE + 2 * MARGIN)
        if shown.any():
            inside = cv2.erode(shown.astype(np.uint8), np.ones((5, 5), np.uint8))  # its border is no wall
            # Only its crests are kept. Where the model is unsure it is broad and low, which would blur a fit.
            values = occupancy(picture)
            crests = values - cv2.GaussianBlur(values, (0, 0), SURROUNDINGS_CELLS)
            fine = cv2.resize(crests * inside, None, fx=splits, fy=splits, interpolation=cv2.INTER_CUBIC)
            parts.append(corner + (np.argwhere(fine[kept, kept] > CONTRAST) + 0.5) * SPACING_M)
    return np.vstack(parts)


def radar_occupancy(network: OccupancyNet, picture: Array) -> Array:
    """The mean over the picture and its half turn, so that the network's own bias to one side cancels."""
    return (network.occupancy(picture) + network.occupancy(picture[:, ::-1, ::-1])[::-1, ::-1]) / 2


def edges(picture: Array) -> Array:
    """The classical stand-in for occupancy: Canny's edges."""
    colours = (128 + 40 * picture.transpose(1, 2, 0)).clip(0, 255).astype(np.uint8)
    found = cv2.Canny(np.ascontiguousarray(colours), 80, 160, L2gradient=True) > 0
    return found * np.float32(3 * CONTRAST)  # so high that a crest is one cell wide
