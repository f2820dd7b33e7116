"""A user's own semantic labels as point weights: one polar image of class numbers for each scan."""

import tomllib
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field, TypeAdapter

from oilbird.errors import InputError
from oilbird.formats.limits import check_pixels
from oilbird.formats.png import last_number, numbered_images
from oilbird.geometry import Array, format_time
from oilbird.sensors import PolarScan
from oilbird.weighing import Echoes

CLASSES = "labels.toml"
_UNITS_NS = (10**9, 10**6, 10**3, 1)
_WEIGHTS = TypeAdapter(dict[Annotated[int, Field(ge=0, lt=2**16)], Annotated[float, Field(ge=0, le=1)]])


class LabelWeigher:
    def __init__(self, folder: Path, period_s: float) -> None:
        self._folder, self._period_s = folder, period_s
        try:
            stated = tomllib.loads((folder / CLASSES).read_text(encoding="utf-8-sig"))
            weights = _WEIGHTS.validate_python(stated["weights"])
        except (ValueError, KeyError):
            raise InputError(
                f"{folder / CLASSES} needs a [weights] table with lines like 3 = 0.5, from 0 to 1"
            ) from None
        self._weights = np.ones(2**16)
        self._weights[list(weights)] = list(weights.values())
        self._images = [image for image in numbered_images(folder) if last_number(image)]
        if not self._images:
            raise InputError(f"{folder} has no label images; add a PNG for each scan, named after its time")
        self._stamps = np.array([float(last_number(image)) for image in self._images])

    def weigh(self, scan: PolarScan, echoes: Echoes) -> Array:
        labels, (beams, bins) = self._labels(scan.time_ns), scan.power.shape
        classes = labels[echoes.beams * labels.shape[0] // beams, echoes.bins * labels.shape[1] // bins]
        return echoes.weights * self._weights[classes]

    def _labels(self, time_ns: int) -> Array:
        gaps_ns = abs(np.outer(_UNITS_NS, self._stamps) - time_ns).min(axis=0)
        if gaps_ns.min() > 0.45e9 * self._period_s:
            raise InputError(
                f"{self._folder} has no labels for the scan at {format_time(time_ns)} s; "
                "name each image after its scan's time in scans.csv, or choose scans with -j and -n"
            )
        path = self._images[int(gaps_ns.argmin())]
        try:
            with Image.open(path) as image:  # unlike OpenCV, it keeps a palette's indices
                check_pixels(path, *image.size)
                labels = np.asarray(image)
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} cannot be read ({error}); save it again") from error
        if labels.ndim != 2:
            raise InputError(f"{path} is in colour; save the class numbers in grey, or with a palette")
        return labels.astype(np.uint16)
