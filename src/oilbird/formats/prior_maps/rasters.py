"""Occupancy rasters, placed by ROS map_server's YAML or by a world file."""

import warnings
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oilbird.errors import InputError
from oilbird.formats.prior_maps.plan import SPACING_M, Plan, check_size, decoding
from oilbird.geometry import Array, se2

IMAGES = (".png", ".pgm", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
MAX_PIXELS = 170_000_000
FINEST_M, COARSEST_M = 0.005, 2.0
PHOTOGRAPH_LEVELS = 40  # an occupancy raster has only a few common shades
SKIN_M = 0.75  # of a filled shape, only this much can be seen


class _MapServer(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    image: str
    resolution: float = Field(gt=0)
    origin: tuple[float, float, float]
    negate: bool = False
    occupied_thresh: float = Field(default=0.65, ge=0, le=1)
    mode: Literal["trinary", "scale", "raw"] = "trinary"


def read_yaml(path: Path) -> Plan:
    with decoding(path, "YAML"):
        content = yaml.safe_load(path.read_bytes())
    try:
        stated = _MapServer.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{problem['loc'][0]}: {problem['msg']}" if problem["loc"] else "it has no keys"
        raise InputError(f"{path} is not a map_server file ({cause}); correct it") from None
    if not (image := path.parent / stated.image).is_file():
        raise InputError(f"{path} names the image {image}, which is not there; correct its image key")
    grey, opaque = _pixels(image)
    levels = np.arange(256)
    if stated.mode == "raw":
        is_occupied = (levels <= 100) & (levels / 100 > stated.occupied_thresh)
    else:
        is_occupied = (levels if stated.negate else 255 - levels) / 255 > stated.occupied_thresh
    occupied = is_occupied[grey] & opaque
    if occupied.mean() > 0.9:
        raise InputError(f"{path} makes {occupied.mean():.0%} of its image occupied; check its negate key")
    right, down = se2.rotate(stated.origin[2], np.diag([1.0, -1.0]) * stated.resolution)
    first = stated.origin[:2] + 0.5 * right - (len(grey) - 0.5) * down
    note = f"{path.name} is an occupancy raster of {stated.resolution:g} m a pixel."
    return Plan(_points(path, occupied, np.array([right, down]), first), (note,))


def read_image(path: Path) -> Plan:
    if not _beside(path, _world_suffixes(path)) and (described := _beside(path, (".yaml", ".yml"))):
        return read_yaml(described)
    world, placement = placement_of(path)
    grey, opaque = _pixels(path)
    # A world file does not say which shade is occupied, but structure is always the rarer one.
    middle = (int(grey.min()) + int(grey.max())) / 2
    dark, bright = (grey < 0.7 * middle) & opaque, (grey > middle) & opaque
    shade, occupied = ("dark", dark) if dark.sum() <= bright.sum() else ("bright", bright)
    note = f"{path.name} was placed by {world.name}, and its {shade} pixels were taken for structure."
    if np.count_nonzero(np.bincount(grey[::4, ::4].ravel()) > grey[::4, ::4].size / 500) > PHOTOGRAPH_LEVELS:
        note += " It looks like a photograph, which needs --model from `oilbird train occupancy --overhead`."
    return Plan(_points(world, occupied, placement[:2], placement[2]), (note,))


def placement_of(image: Path) -> tuple[Path, Array]:
    """The world file, and its rows: one pixel right, one pixel down, and the middle of the first pixel."""
    if (world := _beside(image, suffixes := _world_suffixes(image))) is None:
        raise InputError(
            f"nothing says where {image} lies; put the world file {image.stem}{suffixes[0]} beside it, "
            "or name a map_server YAML file"
        )
    with decoding(world, "a world file of six numbers"):
        return world, np.array(world.read_text(encoding="utf-8-sig").split(), float).reshape(3, 2)


def pixel_size(path: Path, steps: Array) -> float:
    pixel_m = float(np.sqrt(abs(np.linalg.det(steps))))
    if not FINEST_M <= pixel_m <= COARSEST_M:
        raise InputError(
            f"{path} gives a pixel size of {pixel_m:.3g}, but it must be {FINEST_M} to {COARSEST_M:g} m; "
            "if it is in degrees, project the raster to metres, for example with gdalwarp"
        )
    return pixel_m


def decoded(path: Path, mode: Literal["LA", "RGBA"]) -> Array:
    """(rows, columns, channels) uint8."""
    from PIL import Image

    with decoding(path, "an image"), warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(path)
        except Image.DecompressionBombError:
            image = None
        if image is None or image.width * image.height > MAX_PIXELS:
            raise InputError(f"{path} has more than {MAX_PIXELS:,} pixels; crop it, or make it coarser")
        with image:
            if not image.mode.startswith(("I", "F")):
                return np.asarray(image.convert(mode))
            deep = np.nan_to_num(
                np.asarray(image, np.float32)
            )  # deeper than 8 bits, which `convert` would clip
        grey = (deep.clip(0) * (255 / (deep.max() or 1))).astype(np.uint8)
        return np.asarray(Image.fromarray(grey).convert(mode))


def _world_suffixes(image: Path) -> tuple[str, ...]:
    suffix = image.suffix.lower()
    return f".{suffix[1]}{suffix[-1]}w", f"{suffix}w", ".wld"


def _beside(path: Path, suffixes: tuple[str, ...]) -> Path | None:
    beside = {file.suffix.lower(): file for file in path.parent.iterdir() if file.stem == path.stem}
    return next((beside[suffix] for suffix in suffixes if suffix in beside), None)


def _pixels(path: Path) -> tuple[Array, Array]:
    """8-bit grey, and where it is not transparent."""
    grey, alpha = decoded(path, "LA").transpose(2, 0, 1)
    return grey, alpha > 127


def _points(path: Path, occupied: Array, steps: Array, first: Array) -> Array:
    """`steps` lead one pixel right and one down, and `first` is the centre of the top left pixel."""
    pixel_m = pixel_size(path, steps)
    width = 2 * max(1, round(SKIN_M / pixel_m)) + 1
    inside = cv2.erode(occupied.astype(np.uint8), np.ones((width, width), np.uint8))
    skin, splits = occupied > inside, max(1, round(pixel_m / SPACING_M))
    check_size(path, int(np.count_nonzero(skin)) * splits**2)
    within = (np.indices((splits, splits)).reshape(2, -1).T + 0.5) / splits - 0.5
    return (np.argwhere(skin)[:, None, ::-1] + within).reshape(-1, 2) @ steps + first
