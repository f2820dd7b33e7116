"""A furnished room, as a radar and a depth camera see it. The radar is at the origin."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.geometry import Array
from oilbird.simulate.randomness import stream

_COUNTS_AT_ONE_METRE = 670.0  # from 1 m²; an IWR6843's link budget, beside noise of 10 counts
_FURNITURE = 30


class Room:
    def __init__(self, seed: int = 0) -> None:
        random = stream("room", seed)
        # The axis, position and reflection coefficient of the floor, the ceiling and three walls.
        self.surfaces = [
            (axis, place * random.uniform(0.95, 1.1), reflection)
            for axis, place, reflection in (
                (2, -1, -0.6),
                (2, 1.6, -0.4),
                (1, 3, -0.5),
                (1, -3, -0.5),
                (0, 5, -0.4),
            )
        ]
        self.furniture = random.uniform([1.0, -3, -1], [5, 3, 1.5], (_FURNITURE, 3))
        in_the_way = (self.furniture[:, 0] < 3.7) & (abs(self.furniture[:, 1]) < 2.8)
        self.furniture[in_the_way, 2] = self.surfaces[0][1]
        self.furniture_rcs = 10 ** random.uniform(-2.5, 0, _FURNITURE)
        self._plant = random.uniform([3.6, -2, -0.5], [3.9, 2, 0.5]) + random.normal(0, 0.08, (4, 3))
        self._sway_hz = random.uniform(0.3, 1.1, (4, 1))

    def swaying(self, times_s: Array) -> tuple[Array, Array]:
        """A plant in the downwash, which no background removes: (N, times, 3) and cross-sections."""
        lean = 0.03 * np.sin(2 * np.pi * self._sway_hz * times_s)
        return self._plant[:, None] + lean[..., None] * [1, 0.5, 0], np.full(4, 4e-4)

    def paths(self, tracks: Array, rcs: Array) -> tuple[Array, Array, Array]:
        """For `render_paths`: the direct echoes, and those that take a surface on either leg or on both."""
        outward, back, strengths = [tracks], [tracks], [1.0]
        for axis, place, reflection in self.surfaces[:4]:
            image = tracks.copy()
            image[..., axis] = 2 * place - image[..., axis]
            outward += [tracks, image, image]
            back += [image, tracks, image]
            strengths += [reflection, reflection, reflection**2]
        sent, returned = np.concatenate(outward), np.concatenate(back)
        amplitudes = np.outer(strengths, np.sqrt(rcs)).ravel() * _COUNTS_AT_ONE_METRE
        return sent, returned, amplitudes * _leg_gain(sent[:, 0]) * _leg_gain(returned[:, 0])


def _leg_gain(positions: Array) -> Array:
    """Spreading loss, and a patch antenna's cosine pattern."""
    return np.maximum(positions[:, 0], 0) / (positions**2).sum(axis=1)


@dataclass(frozen=True)
class DepthCamera:
    """Like a PMD pico flexx, 62° by 45°, fixed to the radar by eye."""

    width: int = 224
    height: int = 171
    focal_x: float = 186.4
    focal_y: float = 206.4
    reach_m: float = 4.0
    position: tuple[float, float, float] = (0.02, -0.03, 0.07)
    roll_pitch_yaw_deg: tuple[float, float, float] = (2.0, -6.0, 5.0)

    @property
    def rotation(self) -> Array:
        """Into the radar's frame, from the camera's with x forward, y left and z up."""
        return Rotation.from_euler("xyz", self.roll_pitch_yaw_deg, degrees=True).as_matrix()

    def rays(self) -> Array:
        """(height, width, 3) in the radar's frame, each one metre deep."""
        row, column = np.indices((self.height, self.width))
        left, up = (
            ((self.width - 1) / 2 - column) / self.focal_x,
            ((self.height - 1) / 2 - row) / self.focal_y,
        )
        return np.stack([np.ones_like(left), left, up], axis=-1) @ self.rotation.T

    def room_depth(self, room: Room) -> Array:
        rays, depth = self.rays(), np.full((self.height, self.width), np.inf)
        for axis, place, _ in room.surfaces:
            crossing = (place - self.position[axis]) / rays[..., axis]
            depth = np.where(crossing > 0, np.minimum(depth, crossing), depth)
        return np.minimum(depth, self.sphere_depth(rays, room.furniture, np.full(_FURNITURE, 0.15)))

    def sphere_depth(self, rays: Array, centres: Array, radii: Array) -> Array:
        """The depth of the nearest sphere along each ray, or infinity."""
        offsets = centres - self.position
        along, square = rays @ offsets.T, (rays**2).sum(axis=-1, keepdims=True)
        inside = along**2 - square * ((offsets**2).sum(axis=1) - radii**2)
        return np.where((inside > 0) & (along > 0), (along - np.sqrt(abs(inside))) / square, np.inf).min(
            axis=-1
        )

    def measure(self, depth: Array, random: np.random.Generator) -> Array:
        """uint16 millimetres, with noise that grows with depth, and 0 where there is no return."""
        seen = (depth < self.reach_m) & (random.random(depth.shape) > 0.05)
        depth = np.where(seen, depth, 0)
        return np.rint(1000 * depth * (1 + 0.01 * random.standard_normal(depth.shape))).astype(np.uint16)
