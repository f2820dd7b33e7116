"""A map in forms that other programs read: a picture with its placement, a cloud, and a track."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from oilbird.files import replacing, write_text
from oilbird.geometry import Array

OCCUPIED, UNKNOWN, FREE = 0, 205, 254  # as ROS's map_server expects
FINEST_CELL_M, MOST_CELLS = 0.25, 6000
FREE_REACH_M, BEARINGS = 60.0, 180
SOLID_WEIGHT = 0.5
LANDMARK_CELLS = 1000


@dataclass(frozen=True, eq=False)
class Grid:
    pixels: Array
    """uint8, with y upwards: the last row is the lowest."""
    cell_m: float
    corner: Array
    """x and y of the lower left corner."""
    axes: tuple[int, int] = (0, 1)
    """Those of the world that run to the right and upwards."""
    unit: str = "m"

    @property
    def extent(self) -> tuple[float, float, float, float]:
        (left, bottom), (rows, columns) = self.corner.tolist(), self.pixels.shape
        return left, left + columns * self.cell_m, bottom, bottom + rows * self.cell_m


def occupancy_grid(points: Array, weights: Array, viewpoints: Array) -> Grid:
    """Dark where returns gathered, and white between each viewpoint and the first solid thing around it."""
    everything = np.vstack([points[:, :2], viewpoints[:, :2]]) if len(viewpoints) else np.zeros((1, 2))
    span = np.ptp(everything, axis=0)
    cell_m = FINEST_CELL_M * max(1, int(np.ceil(span.max() / FINEST_CELL_M / MOST_CELLS)))
    corner = (np.floor(everything.min(axis=0) / cell_m) - 1) * cell_m
    columns, rows = (span / cell_m).astype(int) + 4
    column, row = ((points[:, :2] - corner) / cell_m).astype(int).T
    mass = np.zeros((rows, columns), np.float32)
    np.add.at(mass, (row, column), weights * FINEST_CELL_M / cell_m)

    pixels = np.full((rows, columns), UNKNOWN, np.uint8)
    walls = cv2.dilate((mass >= SOLID_WEIGHT).astype(np.uint8), np.ones((3, 3), np.uint8))
    angles = np.arange(BEARINGS) * 2 * np.pi / BEARINGS
    rays = (
        np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, None]
        * np.arange(FREE_REACH_M / cell_m)[:, None]
    )
    for centre in (viewpoints[:, :2] - corner) / cell_m:
        cells = np.clip(centre + rays, 0, [columns - 1, rows - 1]).astype(np.int32)
        blocked = walls[cells[..., 1], cells[..., 0]]
        blocked[:, -1] = 1
        cv2.fillPoly(pixels, [cells[np.arange(BEARINGS), blocked.argmax(axis=1)]], FREE)
    shades = pixels[row, column] * np.clip(1 - mass[row, column] / (1.5 * SOLID_WEIGHT), 0, 1)
    pixels[row, column] = np.where(mass[row, column] > 0.4 * SOLID_WEIGHT, shades, pixels[row, column])
    return Grid(pixels[::-1].copy(), cell_m, corner)


def landmark_grid(points: Array, viewpoints: Array) -> Grid:
    """A camera's map from above, as the first frame held it: x to the right, and z upwards."""
    points, viewpoints = points[:, ::2], viewpoints[:, ::2]
    near = np.quantile(points, [0.02, 0.98], axis=0) if len(points) else np.array([[-1, -1], [1, 1]])
    everything = np.vstack([near, viewpoints])
    cell = 1.1 * float(np.ptp(everything, axis=0).max()) / LANDMARK_CELLS
    corner = everything.min(axis=0) - 0.04 * LANDMARK_CELLS * cell
    edges = (
        corner[k] + cell * np.arange(np.ptp(everything[:, k]) / cell + 0.08 * LANDMARK_CELLS) for k in (1, 0)
    )
    counts = np.histogram2d(points[:, 1], points[:, 0], list(edges))[0]
    return Grid((FREE * 0.4**counts).astype(np.uint8)[::-1].copy(), cell, corner, (0, 2), "units")


def write_grid(grid: Grid, image: Path) -> None:
    """The PNG, and beside it a world file for GIS programs and a YAML file for ROS's map_server."""
    with replacing(image) as draft:
        draft.write_bytes(cv2.imencode(".png", grid.pixels)[1].tobytes())
    if grid.unit != "m":  # neither has a use for a picture without a scale
        return
    left, _, bottom, top = grid.extent
    cell = grid.cell_m
    write_text(image.with_suffix(".pgw"), f"{cell}\n0\n0\n{-cell}\n{left + cell / 2}\n{top - cell / 2}\n")
    write_text(
        image.with_suffix(".yaml"),
        f"image: {image.name}\nresolution: {cell}\norigin: [{left}, {bottom}, 0.0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n",
    )


def write_ply(points: Array, weights: Array, path: Path) -> None:
    fields = "".join(f"property float {name}\n" for name in ("x", "y", "z", "intensity"))
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{fields}end_header\n"
    with replacing(path) as draft:
        draft.write_bytes(header.encode() + np.column_stack([points, weights]).astype("<f4").tobytes())


def write_geojson_track(positions: Array, origin: tuple[float, float, float], path: Path) -> None:
    """`positions` are metres east, north and up from `origin`."""
    import pymap3d

    latitudes, longitudes, _ = pymap3d.enu2geodetic(*positions.T, *origin)
    line = {"type": "LineString", "coordinates": np.column_stack([longitudes, latitudes]).round(8).tolist()}
    feature = {"type": "Feature", "properties": {}, "geometry": line}
    write_text(path, json.dumps({"type": "FeatureCollection", "features": [feature]}) + "\n")
