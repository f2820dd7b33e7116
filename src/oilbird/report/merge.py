"""The report of `merge`."""

from pathlib import Path
from typing import Any

import numpy as np

from oilbird.formats.map_exports import Grid
from oilbird.report.maps import draw_loops, map_chart
from oilbird.report.page import embedded, write_page
from oilbird.slam.map import Map


def write_merge_report(path: Path, summary: dict[str, Any], map_: Map, grid: Grid) -> None:
    axes = map_chart(grid)
    draw_loops(axes, map_.loops, map_.T_world_submap)
    for number, poses in enumerate(np.split(map_.T_world_submap, np.cumsum(summary["submaps"])[:-1]), 1):
        axes.plot(*poses[:, :2, 3].T, linewidth=1.5, label=f"Map {number}")
    axes.legend()
    write_page(path, "merge.html", summary=summary, map=embedded(axes))
