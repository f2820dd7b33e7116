"""An occupancy model in `detect` and in `localize`. Torch is imported only when one is given."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from oilbird.chirp import AntennaArray, Chirp
from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.fmcw import Detector
from oilbird.formats.frames import IMAGE_SUFFIXES, ImageFiles, open_frames
from oilbird.formats.prior_maps import Plan
from oilbird.formats.prior_maps.overhead import read_overhead
from oilbird.geometry import Array
from oilbird.models.saved import Description, Sensor, load_network, require_torch

if TYPE_CHECKING:
    from oilbird.models.occupancy import OccupancyNet

_FRAME_NUMBER = re.compile(r"\d+(\.\d+)?(?=\D*$)")


class MapImages:
    """Range-azimuth images of one size, in order."""

    format = "range-azimuth images"

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self._images = path, ImageFiles(path, files)

    @classmethod
    def in_folder(cls, path: Path) -> Self:
        if not isinstance(frames := open_frames(path), ImageFiles):
            raise InputError(f"{path} is a video; give a folder of images")
        return cls(path, frames.files)

    @staticmethod
    def recognises(path: Path) -> bool:
        suffixes = {file.suffix.lower() for file in (path.iterdir() if path.is_dir() else [path])}
        return bool(suffixes & IMAGE_SUFFIXES) and ".bin" not in suffixes

    def __len__(self) -> int:
        return len(self._images)

    @property
    def sensor(self) -> Sensor:
        return {"kind": self.format, "rows": self._shape[0], "columns": self._shape[1]}

    @property
    def stamp(self) -> bytes:
        return str([(file.name, file.stat().st_size) for file in self._images.files]).encode()

    def runs(self, selection: slice = slice(None)) -> list[list[int]]:
        """Names that differ in more than their last number are of different runs."""
        names = [_FRAME_NUMBER.sub("", file.stem.casefold()) for file in self._images.files]
        return [list(run) for _, run in groupby(range(len(self))[selection], names.__getitem__)]

    def read(self, numbers: Iterable[int], advance: Callable[[], None] = lambda: None) -> Iterator[Array]:
        for number in numbers:
            (image,) = self._images.read([number], grey=True)
            if image.shape != self._shape:
                raise InputError(
                    f"{self._images.files[number]} is not of the size of {self._images.names[0]}; remove it"
                )
            yield image
            advance()

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return next(self._images.read([0], grey=True)).shape


def sensor_of_capture(chirp: Chirp, array: AntennaArray) -> Sensor:
    names = "range_bins", "loops", "channels", "range_resolution_m", "velocity_resolution"
    return {"kind": "raw samples", "board": array.name} | {
        name: float(f"{getattr(chirp, name):.4g}") for name in names
    }


def detector_network(folder: StrPath, sensor: Sensor) -> "OccupancyNet":
    description = Description.read(Path(folder), ["occupancy"])
    description.check(Path(folder), sensor)
    require_torch()
    import torch

    from oilbird.models.occupancy import OccupancyNet

    torch.set_num_threads(1)
    return load_network(Path(folder), description, OccupancyNet)


def learned_detector(folder: StrPath, chirp: Chirp, array: AntennaArray, **settings: Any) -> Detector:
    """A `Detector` for frames in order, as it remembers the last few."""
    network = detector_network(folder, sensor_of_capture(chirp, array))
    from oilbird.models.occupancy_maps import AzimuthDetector, DopplerDetector

    kind = DopplerDetector if network.reads == "range-Doppler" else AzimuthDetector
    detector = kind(network, chirp, array, **settings)
    if settings.get("keep_static") and not detector.keep_static:
        raise InputError(
            f"{folder} learned without static objects; train it with --keep-static, or drop that flag"
        )
    return detector


def overhead_plan(network: "OccupancyNet", path: StrPath) -> Plan:
    from oilbird.models.occupancy_overhead import learned_plan

    plan = learned_plan(network, read_overhead(path))
    if not len(plan.points):
        raise InputError(
            f"the model sees no structure in {path}; check the image, or train on imagery like it"
        )
    return plan
