"""The picture of a map, for drawing over."""

import cv2
import numpy as np
from matplotlib.axes import Axes

from oilbird.formats.map_exports import Grid
from oilbird.geometry import Array
from oilbird.report.page import GREEN, chart
from oilbird.slam.graph import Edge

SHOWN_PIXELS = 1200


def map_chart(grid: Grid) -> Axes:
    left, right, bottom, top = grid.extent
    across, up = (f"{'xyz'[axis]}, {grid.unit}" for axis in grid.axes)
    axes = chart(float(np.clip(9.15 * (top - bottom) / (right - left) + 0.6, 4, 9)), across, up)
    shrink = int(np.ceil(max(grid.pixels.shape) / SHOWN_PIXELS))
    darkest = cv2.erode(grid.pixels, np.ones((shrink, shrink), np.uint8))[::shrink, ::shrink]
    axes.imshow(darkest, cmap="gray", vmin=-40, vmax=225, extent=grid.extent, interpolation="bilinear")
    axes.set(aspect="equal", adjustable="datalim", facecolor="#ececec")
    return axes


def draw_loops(axes: Axes, loops: list[Edge], poses: Array, plane: tuple[int, int] = (0, 1)) -> None:
    if loops:
        ends = poses[[(loop.first, loop.second, loop.second) for loop in loops]][..., plane, 3]
        ends[:, 2] = np.nan
        axes.plot(*ends.reshape(-1, 2).T, "o-", color=GREEN, markersize=4, linewidth=1.5, label="Loops")
