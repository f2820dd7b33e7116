"""Write a map in every form."""

from pathlib import Path

import numpy as np

from oilbird.formats.map_exports import Grid, landmark_grid, occupancy_grid, write_grid, write_ply
from oilbird.slam.map import Map

FAINT_WEIGHT = 0.15  # what only one scan of many saw: noise, weather and traffic
LANDMARK_SHARE = 0.005  # of the distance to the scene


def write_map(map_: Map, folder: Path) -> Grid:
    map_.save(folder / "map")
    if map_.group == "Sim3":
        # A landmark that several submaps hold, as after a loop, becomes one point.
        depth = float(np.median([submap.depth for submap in map_.submaps] or [1]))
        points, weights = map_.cloud(depth * LANDMARK_SHARE)
        write_ply(points, weights, folder / "map.ply")
        write_grid(grid := landmark_grid(points, map_.T_world_submap[:, :3, 3]), folder / "map.png")
        return grid
    points, weights = map_.cloud()
    lasting = weights >= FAINT_WEIGHT
    write_ply(points[lasting], weights[lasting], folder / "map.ply")
    grid = occupancy_grid(points, weights, map_.T_world_submap[:, :3, 3])
    write_grid(grid, folder / "map.png")
    return grid
