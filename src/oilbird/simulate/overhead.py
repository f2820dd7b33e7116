"""A town as a satellite sees it, on another day than any drive.

What a radar sees is there, but among look-alikes. Roofs lean away from their walls, shadows and paved
yards have edges as straight as a building's, crowns hide fences, and other cars are parked.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from oilbird.files import replacing, write_text
from oilbird.geometry import Array, se2
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.randomness import stream
from oilbird.simulate.scenery import TILE_M, tiles_within
from oilbird.simulate.town import LANES_M, Corner, Town

_OVERSAMPLING = 2
_SUBPIXEL_BITS = 4
_ROAD_M = LANES_M["outer"] + 3.9  # from the middle to the kerb, with a lane for parking
_PAVEMENT_M = 1.6
_OTHER_DAY = -1
_MOST_LEAN_DEG, _SUN_DEG = 10.0, (25.0, 60.0)
_BUILDING_M, _TREE_M, _FENCE_M, _POLE_M, _CAR_M = (4.0, 18.0), (4.0, 10.0), 1.8, 7.0, 1.5
_SHADE = np.array([0.42, 0.45, 0.55])
_BLUR_PIXELS, _NOISE, _JPEG_QUALITY = 0.6, 4.0, 80

# Red, green and blue. Roofs share their colours with what lies flat.
_ASPHALT, _CONCRETE, _GRASS, _SOIL = (88, 88, 92), (160, 157, 150), (88, 112, 68), (140, 122, 96)
_ROOFS = (_ASPHALT, _CONCRETE, (150, 90, 70), (62, 64, 72), (205, 205, 205), (105, 118, 100))
_YARDS = (_ASPHALT, _CONCRETE, _GRASS, _SOIL, (145, 100, 82))
_PAINTS = ((225, 225, 225), (35, 35, 40), (150, 152, 158), (150, 40, 40), (45, 65, 120))
_CROWN, _MARKING = (58, 86, 50), (205, 205, 200)


@dataclass(frozen=True, eq=False)
class Photograph:
    pixels: Array
    """(rows, columns, 3) uint8, red first, with north up."""
    metres_per_pixel: float
    top_left: tuple[float, float]
    """The x and y of that corner."""

    def save(self, path: Path) -> None:
        """A JPEG, and its world file."""
        encoded = cv2.imencode(".jpg", self.pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        with replacing(path) as draft:
            draft.write_bytes(encoded.tobytes())
        size, (left, top) = self.metres_per_pixel, self.top_left
        write_text(path.with_suffix(".jgw"), f"{size}\n0\n0\n{-size}\n{left + size / 2}\n{top - size / 2}\n")


def photograph(
    town: Town, lower: Corner, upper: Corner, seed: int = 0, metres_per_pixel: float = 0.5
) -> Photograph:
    """`seed` chooses the sun, the satellite's slant, the haze, the colours and the parked cars."""
    rng, tiles = stream("overhead", town.seed, seed), tiles_within(np.array(lower), np.array(upper))
    columns, rows = np.ceil(np.subtract(upper, lower) / metres_per_pixel).astype(int)
    scene = _Scene((lower[0], upper[1]), (rows, columns), metres_per_pixel, rng)
    for tile in tiles:
        scene.yards(TILE_M * np.array(tile))
    scene.streets([(town.junction(i, j), town.junction(*to)) for i, j in tiles for to in _onward(i, j)])
    for tile in tiles:
        scene.cars(town.parked_cars(*tile, _OTHER_DAY - seed))
        scene.furniture(town.structure(*tile))
    for outline in town.outlines(lower, upper):
        scene.building(outline)
    return Photograph(scene.exposed(), metres_per_pixel, (lower[0], upper[1]))


def _onward(column: int, row: int) -> list[tuple[int, int]]:
    return [(column + 1, row), (column, row + 1)]


class _Scene:
    """The ground is painted at once. What stands is painted after the shadows, lowest first."""

    def __init__(
        self, top_left: Corner, shape: tuple[int, int], pixel_m: float, rng: np.random.Generator
    ) -> None:
        self._top_left, self._shape, self._cell_m, self._rng = top_left, shape, pixel_m / _OVERSAMPLING, rng
        lean, sun = np.radians([rng.uniform(0, _MOST_LEAN_DEG), rng.uniform(*_SUN_DEG)])
        # For each metre of height: how far a thing appears from its foot, and how far its shadow reaches.
        self._lean, self._shadow = se2.rotate(
            rng.uniform(0, 2 * np.pi, 2), np.array([[np.tan(lean), 0], [1 / np.tan(sun), 0]])
        )
        dryness = (0.35 + 0.3 * self._mottle(25.0) + 0.12 * self._mottle(3.0)).clip(0, 1)[..., None]
        land = (_GRASS + dryness * np.subtract(_SOIL, _GRASS)).astype(np.uint8)
        self._canvas = cv2.resize(land, None, fx=_OVERSAMPLING, fy=_OVERSAMPLING)
        self._shaded = np.zeros(self._canvas.shape[:2], np.uint8)
        self._standing: list[tuple[float, Array, Array]] = []

    def yards(self, corner: Array) -> None:
        rng = self._rng
        for _ in range(14):
            pose = np.append(corner + rng.uniform(0, TILE_M, 2), rng.normal(0, 0.15))
            outline = se2.transform(pose, shapes.rectangle(*rng.uniform(6, 28, 2)))
            self._fill(self._canvas, outline, self._any(_YARDS))

    def streets(self, ends: list[tuple[Array, Array]]) -> None:
        for half_width, colour in ((_ROAD_M + _PAVEMENT_M, _CONCRETE), (_ROAD_M, _ASPHALT)):
            for start, end in ends:
                self._fill(self._canvas, _strip(start, end, 2 * half_width), self._any([colour], 0.08))
        for start, end in ends:
            length, heading = np.hypot(*(end - start)), np.arctan2(*(end - start)[::-1])
            street = np.append(start, heading)
            for along in np.arange(12, length - 15, 9.0):
                for side in np.array([-1, 0, 1]) * sum(LANES_M.values()) / 2:
                    dash = se2.transform(
                        street, np.array([[along, side], [along + (3 if side else 9), side]])
                    )
                    self._fill(self._canvas, _strip(dash[0], dash[1], 0.15), np.array(_MARKING))
            for _ in range(self._rng.poisson(2)):
                lane = self._rng.choice([-1, 1]) * self._rng.choice(list(LANES_M.values()))
                pose = se2.compose(street, np.array([self._rng.uniform(0, length), lane, 0]))
                self._car(se2.transform(pose, shapes.rectangle(4.4, 1.8)))

    def cars(self, scatterers: Array) -> None:
        if not len(points := scatterers[:, shapes.X : shapes.Y + 1]):
            return
        tree = KDTree(points)
        count, owners = connected_components(tree.sparse_distance_matrix(tree, 1.2 * shapes.SPACING_M))
        for own in (points[owners == car] for car in range(count)):
            self._car(own[0] + cv2.boxPoints(cv2.minAreaRect((own - own[0]).astype(np.float32))))

    def furniture(self, scatterers: Array) -> None:
        """Trees, fences and poles, which are told apart by how they stop a ray."""
        points, rng = scatterers[:, shapes.X : shapes.Y + 1], self._rng
        losses, is_flat = scatterers[:, shapes.LOSS], scatterers[:, [shapes.NORMAL_X, shapes.NORMAL_Y]].any(1)
        twig = se2.rotate(np.arange(6) * np.pi / 3, np.array([1.0, 0]))
        for leaf in points[losses == shapes.FOLIAGE.loss_db][::3]:
            height, crown = rng.uniform(*_TREE_M), leaf + rng.uniform(0.7, 1.5) * twig
            self._fill(self._shaded, crown + height * self._shadow, 255)
            self._standing.append((height, crown + height * self._lean, self._any([_CROWN], 0.2)))
        for post in points[(losses == shapes.FENCE.loss_db) & is_flat][::2]:
            self._block(post + 0.15 * twig, _FENCE_M, self._any([_SOIL]))
        for pole in points[(losses == shapes.POLE.loss_db) & ~is_flat]:
            self._block(pole + 0.1 * twig, _POLE_M, self._any([_CONCRETE]))

    def building(self, outline: Array) -> None:
        rng = self._rng
        height, colour = rng.uniform(*_BUILDING_M), self._any(_ROOFS)
        roof = self._block(outline, height, colour, walls=0.8 * self._any([_CONCRETE, _ROOFS[2]], 0.25))
        if rng.random() < 0.5:  # gabled, with one slope in the sun
            half = np.array([roof[0], roof[1], (roof[1] + roof[2]) / 2, (roof[0] + roof[3]) / 2])
            self._standing.append(
                (height, half, colour * (1.2 if (roof[3] - roof[0]) @ self._shadow > 0 else 0.75))
            )
            return
        for along, across in rng.uniform(0.2, 0.8, (rng.integers(5), 2)):  # vents and skylights
            middle = roof[0] + along * (roof[1] - roof[0]) + across * (roof[3] - roof[0])
            self._standing.append(
                (height, middle + shapes.rectangle(*rng.uniform(1, 3, 2)), self._any(_ROOFS))
            )

    def exposed(self) -> Array:
        """Through haze, a lens and a noisy sensor."""
        rng, shade = self._rng, (self._canvas * _SHADE.astype(np.float32)).astype(np.uint8)
        cv2.copyTo(shade, self._shaded, self._canvas)
        for _, outline, colour in sorted(self._standing, key=lambda part: part[0]):
            self._fill(self._canvas, outline, colour)
        light = cv2.resize(self._canvas, self._shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)
        light *= (1 + 0.05 * self._mottle(1.5) + 0.06 * self._mottle(12.0))[..., None]
        haze = rng.uniform(0, 0.3)
        light = cv2.GaussianBlur(light, (0, 0), _BLUR_PIXELS) * (1 - haze) + 170 * haze
        light *= (rng.uniform(0.8, 1.15) * rng.uniform(0.93, 1.07, 3)).astype(np.float32)
        return (light + _NOISE * rng.standard_normal(light.shape, np.float32)).clip(0, 255).astype(np.uint8)

    def _car(self, outline: Array) -> None:
        self._block(outline, _CAR_M, self._any(_PAINTS))

    def _block(self, outline: Array, height: float, colour: Array, walls: Array | None = None) -> Array:
        """Returns where its top appears."""
        top = outline + height * self._lean
        self._fill(self._shaded, np.vstack([outline, outline + height * self._shadow]), 255)
        if walls is not None:
            for start, end in pairwise([*outline, outline[0]]):
                is_lit = se2.rotate(-np.pi / 2, end - start) @ self._shadow < 0
                face = np.array([start, end, end + height * self._lean, start + height * self._lean])
                self._standing.append((height, face, walls if is_lit else walls * _SHADE))
        self._standing.append((height, top, colour))
        return top

    def _fill(self, image: Array, corners: Array, colour: Array | int) -> None:
        """The convex hull of corners that are given in the world."""
        cells = ((corners - self._top_left) * [1, -1] / self._cell_m - 0.5) * 2**_SUBPIXEL_BITS
        hull = cv2.convexHull(np.rint(cells).astype(np.int32))
        cv2.fillConvexPoly(image, hull, np.atleast_1d(colour).tolist(), cv2.LINE_8, _SUBPIXEL_BITS)

    def _any(self, colours: Sequence[tuple[int, int, int]], spread: float = 0.12) -> Array:
        return np.array(colours[int(self._rng.integers(len(colours)))]) * np.exp(self._rng.normal(0, spread))

    def _mottle(self, size_m: float) -> Array:
        """Smooth noise of about unit variance, with a value for each final pixel."""
        coarse = np.array(self._shape) * self._cell_m * _OVERSAMPLING // size_m + 2
        noise = self._rng.standard_normal(coarse.astype(int), np.float32)
        return cv2.resize(noise, self._shape[::-1], interpolation=cv2.INTER_CUBIC)


def _strip(start: Array, end: Array, width: float) -> Array:
    pose = np.append((start + end) / 2, np.arctan2(*(end - start)[::-1]))
    return se2.transform(pose, shapes.rectangle(float(np.hypot(*(end - start))), width))
