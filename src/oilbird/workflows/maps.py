"""Write a map in every form."""

from pathlib import Path

from oilbird.formats.map_exports import Grid, occupancy_grid, write_grid, write_ply
from oilbird.slam.map import Map

FAINT_WEIGHT = 0.15  # what only one scan of many saw: noise, weather and traffic


def write_map(map_: Map, folder: Path) -> Grid:
    map_.save(folder / "map")
    points, weights = map_.cloud()
    lasting = weights >= FAINT_WEIGHT
    write_ply(points[lasting], weights[lasting], folder / "map.ply")
    grid = occupancy_grid(points, weights, map_.T_world_submap[:, :3, 3])
    write_grid(grid, folder / "map.png")
    return grid
