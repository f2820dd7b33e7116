"""A drone flight on disk: a radar capture, its chirp file, drone.toml, and perhaps depth images."""

import re
import tomllib
from decimal import Decimal
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oilbird.errors import InputError
from oilbird.formats.frames import decode_image
from oilbird.formats.table import read_table
from oilbird.geometry import Array

SETUP = "drone.toml"
_STAMP = re.compile(r"\d+(\.\d+)?$")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Camera(_Table):
    fx: float = Field(gt=0, le=1e4)
    fy: float = Field(gt=0, le=1e4)
    cx: float
    cy: float
    metres_per_unit: float = Field(default=0.001, gt=0, le=1)
    rate_hz: float | None = Field(default=None, gt=0)
    """For images that are named by frame number and not by time."""


class Setup(_Table):
    board: str | None = None
    drone_span_m: float | None = Field(default=None, ge=0.02, le=3)
    camera: Camera | None = None


class DroneRecording:
    """`path` is the folder, or the capture inside it."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist; give the folder of a flight")
        self.path, self.folder = path, path if path.is_dir() else path.parent
        self._entries = {entry.name.lower(): entry for entry in sorted(self.folder.iterdir())}
        self.setup = _read_setup(self._entries[SETUP]) if SETUP in self._entries else Setup()

    def capture(self) -> Path:
        cubes = self._ending(".npy")
        return cubes[0] if self.path.is_dir() and len(cubes) == 1 and not self._ending(".bin") else self.path

    def chirp_file(self) -> Path:
        found = self._ending(".cfg", ".mmwave.json")
        if len(found) != 1:
            raise InputError(
                f"{self.folder} holds {len(found)} chirp files; name the one used with --chirp CFG"
            )
        return found[0]

    def board(self) -> str | Path:
        if not (board := self.setup.board):
            raise InputError(f"name the radar with --board NAME, or with 'board' in {self.folder / SETUP}")
        return self.folder / board if (self.folder / board).is_file() else board

    def depth(self) -> "DepthImages":
        if not self.setup.camera or not self.setup.drone_span_m:
            raise InputError(
                f"calibrating needs {self.folder / SETUP}, with drone_span_m and a [camera] table of fx, fy, "
                "cx and cy"
            )
        return DepthImages(
            self._entries.get("depth", self.folder / "depth"), self.setup.camera, self.setup.drone_span_m
        )

    def truth(self) -> tuple[Array, Array] | None:
        """Seconds on the radar's clock, and positions in the camera's frame, for scoring only."""
        if "truth.csv" not in self._entries:
            return None
        table = read_table(self._entries["truth.csv"])
        columns = [table.find_time(), *map(table.find, "xyz")] if table.header else [0, 1, 2, 3]
        time, *axes = [column for column in columns if column is not None] or [0]
        if len(axes) < 3 or len(table) < 2:
            raise table.error(0, "expected two or more rows, with columns named time, x, y and z")
        times_ns, first = np.unique(table.times_ns(time), return_index=True)
        return times_ns / 1e9, table.numbers(*axes)[first]

    def _ending(self, *suffixes: str) -> list[Path]:
        return [entry for name, entry in self._entries.items() if name.endswith(suffixes) and name[0] != "."]


class DepthImages:
    """16-bit PNG files, each with its time at the end of its name."""

    def __init__(self, folder: Path, camera: Camera, drone_span_m: float) -> None:
        self.folder, self.camera, self.drone_span_m = folder, camera, drone_span_m
        files = (file for file in folder.glob("[!.]*") if file.suffix.lower() == ".png")
        stamped = {Decimal(stamp[0]): file for file in files if (stamp := _STAMP.search(file.stem))}
        if len(stamped) < 2:
            raise InputError(
                f"{folder} holds no depth images; save 16-bit PNG files there, named by their time"
            )
        self._files = [stamped[stamp] for stamp in sorted(stamped)]
        stamps = np.array(sorted(stamped), float)
        step = np.median(np.diff(stamps))
        # A camera takes 1 to 200 images a second, which leaves one unit that fits.
        units = [unit for unit in (1, 1e-3, 1e-6, 1e-9) if 0.005 <= step * unit < 1]
        if not camera.rate_hz and not units:
            raise InputError(
                f"the names in {folder} are not times; for frame numbers, add rate_hz to [camera] in {SETUP}"
            )
        self.times_s = stamps * (units[0] if units and not camera.rate_hz else 1 / (camera.rate_hz or 1))
        self._shape: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return len(self._files)

    def read(self, index: int) -> Array | None:
        """Metres, or None for a damaged file."""
        file = self._files[index]
        if (content := file.read_bytes())[-8:-4] != b"IEND":
            return None
        try:
            image = decode_image(content, file, cv2.IMREAD_UNCHANGED)
        except InputError:
            return None
        self._shape = self._shape or image.shape
        if image.dtype != np.uint16 or image.ndim != 2 or image.shape != self._shape:
            raise InputError(f"{file} is not a one-channel 16-bit image like the others; save the raw depth")
        if not (0 < self.camera.cx < image.shape[1] and 0 < self.camera.cy < image.shape[0]):
            raise InputError(
                f"cx and cy in {SETUP} lie outside {file}; give the depth camera's own intrinsics"
            )
        return image * np.float32(self.camera.metres_per_unit)


def _read_setup(path: Path) -> Setup:
    try:
        return Setup.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise InputError(f"{path}: {where}: {problem['msg']}; docs/drone.md lists the keys") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
