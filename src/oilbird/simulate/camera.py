"""What a camera sees of upright walls on flat ground, by casting a ray through each pixel."""

import cv2
import numpy as np
from numba import njit

from oilbird.geometry import Array
from oilbird.sensors import Camera

SKY, NOISE = 200.0, 2.0  # grey levels
BEARINGS, LAYERS = 2048, 4
REACH_M = 150.0
CELLS_M = (3.1, 1.1, 0.37, 0.13)  # of the pattern on every surface, which never repeats


def walls_of(outline: Array, height_m: float) -> Array:
    """Rows of x and y at the start, x and y at the end, and the height."""
    return np.column_stack([outline, np.roll(outline, -1, axis=0), np.full(len(outline), height_m)])


class Renderer:
    def __init__(self, camera: Camera) -> None:
        columns, rows = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
        pixels = np.stack([columns, rows], axis=2).reshape(-1, 1, 2).astype(float)
        matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
        distortion = np.pad(np.array(camera.distortion, float), (0, 8 - len(camera.distortion)))
        if camera.model == "fisheye":
            plane = cv2.fisheye.undistortPoints(pixels, matrix, distortion[:4])
        else:
            plane = cv2.undistortPoints(pixels, matrix, distortion)
        rays = np.column_stack([plane[:, 0], np.ones(len(plane))])
        self._rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        self._shape, self._pixel_rad = rows.shape, 1 / camera.fx

    def render(
        self, walls: Array, T_world_camera: Array, rng: np.random.Generator, visibility_m: float = np.inf
    ) -> Array:
        """Fog leaves 2 % of the contrast at `visibility_m`."""
        centre = T_world_camera[:3, 3].copy()
        near = np.linalg.norm((walls[:, :2] + walls[:, 2:4]) / 2 - centre[:2], axis=1) < REACH_M
        rays = self._rays @ T_world_camera[:3, :3].T
        shades, distances = _cast(centre, rays, walls[near], self._pixel_rad)
        grey: Array = SKY + (shades - SKY) * np.exp(-3.9 * distances / visibility_m)
        grey = cv2.GaussianBlur(grey.reshape(self._shape), (3, 3), 0.6)
        return (
            (grey + NOISE * rng.standard_normal(self._shape, np.float32))
            .round()
            .clip(0, 255)
            .astype(np.uint8)
        )


@njit(cache=True, nogil=True)
def _crossing(centre: Array, x: float, y: float, wall: Array) -> tuple[float, float]:
    """The multiple of a ray at which it meets a wall's line, and how far along the wall, from 0 to 1."""
    ax, ay, dx, dy = wall[0] - centre[0], wall[1] - centre[1], wall[2] - wall[0], wall[3] - wall[1]
    across = x * dy - y * dx + 1e-12
    return (ax * dy - ay * dx) / across, (ax * y - ay * x) / across


@njit(cache=True, nogil=True)
def _cast(centre: Array, rays: Array, walls: Array, pixel_rad: float) -> tuple[Array, Array]:
    # Along each bearing, only the nearest few walls can be seen.
    nearest, ranges = np.full((BEARINGS + 1, LAYERS), -1), np.full((BEARINGS + 1, LAYERS), 1e9)
    for bearing in range(BEARINGS + 1):
        x, y = np.cos(np.pi * (2 * bearing / BEARINGS - 1)), np.sin(np.pi * (2 * bearing / BEARINGS - 1))
        for w in range(len(walls)):
            distance, along = _crossing(centre, x, y, walls[w])
            if distance > 0 and abs(along - 0.5) < 0.55 and distance < ranges[bearing].max():
                layer = ranges[bearing].argmax()
                nearest[bearing, layer], ranges[bearing, layer] = w, distance

    shades, distances = np.full(len(rays), SKY, np.float32), np.zeros(len(rays), np.float32)
    for n in range(len(rays)):
        x, y, z = rays[n, 0], rays[n, 1], rays[n, 2]
        distance, hit, share = -centre[2] / z if z < -1e-4 else 1e9, -1, 0.0
        bearing = int((np.arctan2(y, x) / np.pi + 1) / 2 * BEARINGS + 0.5)
        for layer in range(LAYERS):
            w = nearest[bearing, layer]
            if w >= 0:
                reach, along = _crossing(centre, x, y, walls[w])
                if 0 < reach < distance and 0 <= along <= 1 and centre[2] + reach * z < walls[w, 4]:
                    distance, hit, share = reach, w, along
        distances[n], spot = min(distance, 1e4), distance * pixel_rad
        if hit >= 0:
            dx, dy = walls[hit, 2] - walls[hit, 0], walls[hit, 3] - walls[hit, 1]
            length = np.sqrt(dx * dx + dy * dy)
            along = share * length + 977 * walls[hit, 0] + 131 * walls[hit, 1]
            slant = length / abs(x * dy - y * dx)
            shades[n] = 120 + 70 * _pattern(along, centre[2] + distance * z, spot * slant, spot)
        elif distance < 1e9:
            u, v = centre[0] + distance * x, centre[1] + distance * y
            shades[n] = 90 + 35 * _pattern(u, v, spot * (1 + abs(x / z)), spot * (1 + abs(y / z)))
    return shades, distances


@njit(cache=True, nogil=True)
def _pattern(u: float, v: float, spot_u: float, spot_v: float) -> float:
    """Cells of random shades at several sizes, averaged over the spot that a pixel covers."""
    total = 0.0
    for octave, cell in enumerate(CELLS_M):
        strength = min(2 - 2 * max(spot_u, spot_v) / cell, 1.0)
        if strength > 0:
            a, b = (u - spot_u / 2) / cell + 0.3 * octave, (v - spot_v / 2) / cell + 0.3 * octave
            i, j = int(np.floor(a)), int(np.floor(b))
            right, up = max(1 - (i + 1 - a) * cell / spot_u, 0.0), max(1 - (j + 1 - b) * cell / spot_v, 0.0)
            low = (1 - right) * _shade(i, j, octave) + right * _shade(i + 1, j, octave)
            high = (1 - right) * _shade(i, j + 1, octave) + right * _shade(i + 1, j + 1, octave)
            total += strength * (low + up * (high - low))
    return total


@njit(cache=True, nogil=True)
def _shade(i: int, j: int, octave: int) -> float:
    mixed = (i * 73856093 + j * 19349663 + octave * 83492791) & 0x7FFFFFFF
    for _ in range(2):
        mixed = ((mixed ^ (mixed >> 15)) * 1540483477) & 0x7FFFFFFF
    return mixed / 0x7FFFFFFF - 0.5
