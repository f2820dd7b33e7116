"""An aerial or satellite photograph, placed by a world file."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.prior_maps import MAX_COORDINATE_M, rasters
from oilbird.geometry import Array, se2

CELL_M = 0.5
MAX_AREA_KM2 = 50.0


@dataclass(frozen=True, eq=False)
class Overhead:
    path: Path
    pixels: Array
    """(rows, columns, 4) uint8: red, green, blue and opacity."""
    placement: Array
    """In metres: one pixel right, one pixel down, and the middle of the first pixel."""

    @property
    def corners(self) -> Array:
        rows, columns = self.pixels.shape[:2]
        return np.array(list(product((-0.5, columns - 0.5), (-0.5, rows - 0.5), (1,)))) @ self.placement

    def window(self, pose: Array, size: int) -> tuple[Array, Array]:
        """(3, size, size) standardised colours around a pose, with its x along the first axis, in cells of
        CELL_M; and where the photograph shows anything."""
        steps = se2.rotate(pose[2], CELL_M * np.eye(2))[::-1]
        first = pose[:2] - steps.sum(axis=0) * (size - 1) / 2
        to_pixels = np.vstack([steps, first - self.placement[2]]) @ np.linalg.inv(self.placement[:2])
        reached = np.array(list(product((0, size), (0, size), (1,)))) @ to_pixels
        # OpenCV warps no image of more than 32,767 pixels a side, so it is given only the part in reach.
        (left, top), (right, bottom) = np.array([reached.min(0) - 2, reached.max(0) + 2]).clip(0).astype(int)
        if not (part := self.pixels[top:bottom, left:right]).size:
            return np.zeros((3, size, size), np.float32), np.zeros((size, size), bool)
        to_pixels[2] -= left, top
        cells = cv2.warpAffine(part, to_pixels.T, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        shown, (means, spread) = cells[..., 3] > 250, self._colours
        return (cells[..., :3].transpose(2, 0, 1) - means[:, None, None]) * (shown / spread), shown

    @cached_property
    def _colours(self) -> tuple[Array, np.float32]:
        some = self.pixels[::5, ::5]
        some = some[some[..., 3] > 250, :3].astype(float)
        if not len(some) or not some.std(axis=0).any():
            raise InputError(f"{self.path} is blank; check that it is the right file")
        return some.mean(axis=0).astype(np.float32), np.float32(some.std(axis=0).mean())


def read_overhead(path: StrPath) -> Overhead:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no image at {path}")
    if path.suffix.lower() not in rasters.IMAGES:
        raise InputError(f"{path} is not an overhead image; give one of {', '.join(rasters.IMAGES)}")
    world, placement = rasters.placement_of(path)
    if not abs(placement).max() < MAX_COORDINATE_M:
        raise InputError(f"{world} has coordinates that are not on Earth; save it again in metres")
    pixel_m, pixels = rasters.pixel_size(world, placement[:2]), rasters.decoded(path, "RGBA")
    size = np.array(pixels.shape[1::-1])
    if (area := size.prod() * pixel_m**2 / 1e6) > MAX_AREA_KM2:
        raise InputError(f"{path} covers {area:.0f} km², and the limit is {MAX_AREA_KM2:g} km²; crop it")
    if pixel_m < CELL_M / 1.2:  # averaged first, or its fine detail would alias
        shrunk = np.ceil(size * pixel_m / CELL_M).astype(int)
        pixels, scales = cv2.resize(pixels, shrunk, interpolation=cv2.INTER_AREA), size / shrunk
        placement = np.vstack([placement[:2] * scales[:, None], [*(scales - 1) / 2, 1] @ placement])
    return Overhead(path, pixels, placement)
