"""Where a recording keeps the camera that goes with its radar, and that camera's frames in colour."""

import tomllib
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oilbird.errors import InputError
from oilbird.formats import radiate
from oilbird.formats.cameras.beside_radar import RadarAndCamera
from oilbird.formats.cameras.plain import frame_source
from oilbird.formats.cameras.recording import FrameSource, ImageSource
from oilbird.formats.frames import IMAGE_SUFFIXES, VIDEO_SUFFIXES, ImageFiles, open_frames
from oilbird.formats.readers import DATA_SET_READERS
from oilbird.formats.recording import Recording
from oilbird.formats.rig_file import CameraTable
from oilbird.geometry import Array

SETUP = "paired.toml"
_CAMERA_NAMES = "camera", "cam", "rgb"


class Setup(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    board: str | None = None
    camera_lead_s: float = Field(default=0.0, gt=-4e9, lt=4e9)
    """The camera's clock less the radar's."""


def read_setup(folder: Path) -> Setup:
    path = folder / SETUP
    try:
        return Setup.model_validate(tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{path}: {problem['loc'][0]}: {problem['msg']}; the keys are {' and '.join(Setup.model_fields)}"
        ) from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def radar_images(path: Path) -> Path | None:
    """`path` or its radar folder, if that holds images which no data set or rig file explains."""
    if not path.is_dir() or any((each / "rig.toml").exists() for each in (path, _root(path))):
        return None
    if any(import_module(f"oilbird.formats.{name}").recognises(path.absolute()) for name in DATA_SET_READERS):
        return None
    folder = next((each for each in path.iterdir() if each.name.lower() == "radar" and each.is_dir()), path)
    return folder if any(file.suffix.lower() in IMAGE_SUFFIXES for file in folder.glob("[!.]*")) else None


def camera_beside(path: Path) -> Path | None:
    """A folder or a video named camera, in the recording or next to its radar folder or file."""
    return next(filter(is_camera, sorted(_root(path).iterdir())), None)


def is_camera(path: Path) -> bool:
    return path.stem.lower() in _CAMERA_NAMES and (path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES)


class TimedCamera:
    """Frames, red first, with their times on the camera's clock."""

    def __init__(self, source: FrameSource) -> None:
        self._source, self.path, self.times_ns = source, source.path, source.times_ns

    @classmethod
    def at(cls, path: Path, notes: list[str]) -> "TimedCamera":
        """A video states its rate, so it needs no times."""
        source = frame_source(path.parent, path, CameraTable(), beside_radar=path.is_dir())
        notes += source.notes
        return cls(source)

    @classmethod
    def of(cls, recording: Recording) -> "TimedCamera | None":
        if isinstance(recording, RadarAndCamera):
            return cls(recording.camera.source)
        source = radiate.camera_frames(recording.path, []) if recording.format == "RADIATE" else None
        return cls(source) if source else None

    def read(self, numbers: Iterable[int]) -> Iterator[Array]:
        """The numbers must increase."""
        source, wanted = self._source, list(numbers)
        if isinstance(source, ImageSource):
            yield from colour_images([source.files[number] for number in wanted])
        elif source.path.suffix.lower() in VIDEO_SUFFIXES:
            yield from (frame[..., ::-1] for frame in open_frames(source.path).read(wanted))
        elif wanted:  # a bag, whose reader gives grey
            span, chosen = range(wanted[0], wanted[-1] + 1), set(wanted)
            for frame in (each for k, each in zip(span, source.frames(span), strict=False) if k in chosen):
                if isinstance(frame, str):
                    raise InputError(f"{frame}; leave that part of {self.path} out with -j or -n")
                yield np.dstack([frame] * 3)


def colour_images(files: list[Path]) -> Iterator[Array]:
    """Red first."""
    return (image[..., ::-1] for image in ImageFiles(Path(), files))


def _root(path: Path) -> Path:
    return path.absolute().parent if path.is_file() or path.name.lower() == "radar" else path
