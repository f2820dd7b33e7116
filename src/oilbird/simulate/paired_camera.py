"""A colour camera on a pole, which looks down on a yard."""

from collections.abc import Sequence

import cv2
import numpy as np

from oilbird.geometry import Array
from oilbird.simulate.paired_traffic import CORNERS, RoadUser
from oilbird.simulate.randomness import stream

SIZE, HEIGHT_M, HEDGE_M = 128, 3.0, 21.5
POSITION = np.array([0, 0, HEIGHT_M])
_FOCAL = SIZE / 2 / np.tan(np.radians(25))
_SIN, _COS = np.sin(np.radians(10)), np.cos(np.radians(10))
_AXES = np.array([[0, -1, 0], [-_SIN, 0, -_COS], [_COS, 0, -_SIN]])  # right, down and forward
_FINE = 3  # drawn this much larger, for smooth edges
_FACES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
_SUN = np.array([-0.45, 0.35, 0.82])
_NOISE = 2.0


def project(points: Array) -> Array:
    """(..., 2) columns and rows."""
    seen = (points - POSITION) @ _AXES.T
    return _FOCAL * seen[..., :2] / seen[..., 2:] + (SIZE - 1) / 2


def on_ground(pixels: Array) -> Array:
    """(..., 2) x and y of what columns and rows below the horizon show."""
    rays = np.concatenate([(pixels - (SIZE - 1) / 2) / _FOCAL, np.ones_like(pixels[..., :1])], -1) @ _AXES
    return -HEIGHT_M * rays[..., :2] / rays[..., 2:]


class Yard:
    """Concrete with painted lines, a hedge behind it, and houses behind that."""

    def __init__(self, site: int) -> None:
        random, side = stream("yard", site), SIZE * _FINE
        self._backdrop = np.empty((side, side, 3), np.uint8)
        self._backdrop[:] = np.linspace((140, 180, 230), (300, 300, 280), side).clip(0, 255)[:, None]
        _fill(self._backdrop, np.array([[2, -9, 0], [2, 9, 0], [90, 60, 0], [90, -60, 0]]), (170, 168, 160))
        for left in random.uniform(-6, 6, 3):
            line = np.array([[3, 0, 0], [3, 0.12, 0], [HEDGE_M, 0.12, 0], [HEDGE_M, 0, 0]])
            _fill(self._backdrop, line + np.array([0, left, 0]), (205, 200, 170))
        for left in sorted(np.arange(-24, 25, 8), key=abs, reverse=True):
            height = random.uniform(5, 11)
            house = CORNERS * [8, random.uniform(6, 8), height] + [random.uniform(45, 55), left, height / 2]
            _paint(self._backdrop, house[None], random.uniform(0.8, 1.1, (1, 3)) * [190, 165, 145])
        for left in sorted(np.arange(-12, 12.1, 0.6), key=abs, reverse=True):
            height = random.uniform(1.6, 2.3)
            bush = CORNERS * [1, 0.7, height] + [HEDGE_M + 0.5, left, height / 2]
            _paint(self._backdrop, bush[None], random.uniform(0.85, 1.15) * np.array([[110, 150, 85]]))
        stains = cv2.resize(random.normal(1, 0.025, (24, 12)), (side, side), interpolation=cv2.INTER_CUBIC)
        self._backdrop[:] = (self._backdrop * stains[..., None]).clip(0, 255)

    def picture(self, users: Sequence[RoadUser] = (), time_s: float = 0.0) -> Array:
        """(SIZE, SIZE, 3) uint8, red first."""
        canvas = self._backdrop.copy()
        for user in sorted(users, key=lambda user: -np.linalg.norm(user.position(time_s))):
            _paint(canvas, *user.boxes(time_s))
        return cv2.resize(canvas, (SIZE, SIZE), interpolation=cv2.INTER_AREA)


def exposed(picture: Array, random: np.random.Generator) -> Array:
    noise = _NOISE * random.standard_normal(picture.shape, np.float32)
    return np.rint(picture + noise).clip(0, 255).astype(np.uint8)


def _paint(canvas: Array, boxes: Array, colours: Array) -> None:
    faces = boxes[:, _FACES]
    normals = np.cross(faces[:, :, 1] - faces[:, :, 0], faces[:, :, 3] - faces[:, :, 0])
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    light = 0.7 + 0.35 * (normals @ _SUN).clip(0)
    for box, face in np.argwhere((normals * (POSITION - faces[:, :, 0])).sum(axis=-1) > 0):
        _fill(canvas, faces[box, face], (colours[box] * light[box, face]).tolist())


def _fill(canvas: Array, corners: Array, colour: Sequence[float]) -> None:
    sixteenths = np.rint(16 * ((project(corners) + 0.5) * _FINE - 0.5)).astype(np.int32)
    cv2.fillConvexPoly(canvas, sixteenths, colour, shift=4)
