"""Learned detectors: on range-azimuth maps (Prabhakara et al., RadarHD, 2023), and on range-Doppler maps
(Cheng et al., 2022). A map is uint8, and the network also reads the means of ever longer spans before it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from oilbird.chirp import AdcFrame, AntennaArray, Chirp
from oilbird.fmcw import Detector
from oilbird.fmcw.cfar import local_maxima
from oilbird.geometry import Array
from oilbird.models.occupancy import OccupancyNet, Reads
from oilbird.sensors import PointScan

SPANS: dict[Reads, tuple[int, ...]] = {"range-azimuth": (0, 1, 3, 7, 15, 31), "range-Doppler": (0, 1, 2, 4)}
RANGES, AZIMUTHS, FINE_AZIMUTHS = 128, 64, 128
OCCUPIED, DETECTED = 0.2, 0.5
LEVELS_PER_DB, FLOOR_LEVEL = 4, 24
_PLACES = np.array(np.meshgrid(np.linspace(-1, 1, RANGES), np.linspace(-1, 1, AZIMUTHS), indexing="ij"))


@dataclass(frozen=True)
class Sector:
    """What a range-azimuth image shows: range grows down its rows from 0, and azimuth from right to left."""

    max_range_m: float
    fov_deg: float

    def azimuths(self, columns: int) -> Array:
        return np.radians(self.fov_deg) * ((np.arange(columns) + 0.5) / columns - 0.5)

    def points(self, occupied: Array) -> Array:
        """(N, 2) the middles of the occupied cells."""
        rows, columns = np.nonzero(occupied)
        ranges, azimuths = (
            (rows + 0.5) * self.max_range_m / len(occupied),
            self.azimuths(occupied.shape[1])[columns],
        )
        return ranges[:, None] * np.column_stack([np.cos(azimuths), np.sin(azimuths)])

    def map_of(self, detector: Detector, frame: AdcFrame) -> Array:
        power, chirp = detector.azimuth_power(frame, self.azimuths(AZIMUTHS)), detector.chirp
        fine = 4 * RANGES
        ranges = (np.arange(fine) + 0.5) * self.max_range_m / fine + chirp.range_bias_m
        bins = np.rint(ranges / chirp.range_resolution_m).astype(int).clip(0, len(power))
        return resized(np.pad(levels(power), ((0, 1), (0, 0)))[bins], AZIMUTHS)


def levels(power: Array) -> Array:
    """In dB over the median, so that a radar's gain does not matter."""
    decibels = 10 * np.log10(power / (np.median(power) + 1e-20) + 1e-6)
    return (FLOOR_LEVEL + LEVELS_PER_DB * decibels).clip(0, 255).astype(np.uint8)


def resized(image: Array, columns: int) -> Array:
    """To RANGES rows. Where it shrinks, each cell takes its brightest pixel, so that no thin wall fades."""
    for axis, count in enumerate((RANGES, columns)):
        image = np.maximum.reduceat(image, np.arange(count) * image.shape[axis] // count, axis)
    return image


def doppler_map(power: Array) -> Array:
    """With zero Doppler in the middle row."""
    return np.fft.fftshift(levels(power), 0)


def picture_of(maps: Sequence[Array] | Array, reads: Reads) -> Array:
    """From the newest map and those before it. The oldest stands in for any that are missing."""
    spans = SPANS[reads]
    recent = np.asarray(maps)[np.minimum(np.arange(spans[-1]), len(maps) - 1)]
    means = [
        recent[start:stop].sum(0, np.uint16) / np.float32(64 * (stop - start))
        for start, stop in pairwise(spans)
    ]
    # A wall's shape in polar coordinates depends on where it is.
    return np.array([*means, *_PLACES] if reads == "range-azimuth" else means, np.float32)


def peak_cells(power: Array, occupancy: Array, threshold: float = DETECTED) -> tuple[Array, Array]:
    """The local maxima of the power that the network believes in. `occupancy` is laid out as a map is."""
    return local_maxima(power, np.fft.ifftshift(occupancy, 0) > threshold)


def around(rows: Array, columns: Array, shape: tuple[int, ...]) -> Array:
    """Laid out as a map is: these cells and their neighbours, as noise moves a peak by a cell."""
    cells = np.zeros(shape, np.uint8)
    cells[rows, columns] = 1
    return cv2.dilate(np.fft.fftshift(cells, 0), np.ones((3, 3), np.uint8)) > 0


class MapReader:
    """Takes one map after another."""

    def __init__(self, network: OccupancyNet) -> None:
        self._network = network
        self._recent: deque[Array] = deque(maxlen=SPANS[network.reads][-1])

    def occupancy(self, newest: Array) -> Array:
        self._recent.appendleft(newest)
        return self._network.occupancy(picture_of(self._recent, self._network.reads))


class ImageDetector:
    """Points from the range-azimuth images of one run. They have no Doppler, so it is NaN."""

    def __init__(self, network: OccupancyNet) -> None:
        self.sector = Sector(network.config["max_range_m"], network.config["fov_deg"])
        self._reader = MapReader(network)

    def detect(self, image: Array, time_ns: int = 0) -> PointScan:
        points = self.sector.points(self._reader.occupancy(resized(image, AZIMUTHS)) > OCCUPIED)
        return PointScan(time_ns, np.pad(points, ((0, 0), (0, 1))), np.full(len(points), np.nan))


class AzimuthDetector(Detector):
    """The same, from raw samples."""

    def __init__(self, network: OccupancyNet, chirp: Chirp, array: AntennaArray, **settings: Any) -> None:
        settings["keep_static"] = True
        super().__init__(chirp, array, **settings)
        self._images = ImageDetector(network)

    def detect(self, frame: AdcFrame) -> PointScan:
        return self._images.detect(self._images.sector.map_of(self, frame), frame.time_ns)


class DopplerDetector(Detector):
    """The network takes CFAR's place. Range, Doppler and angles are still measured from the samples."""

    def __init__(self, network: OccupancyNet, chirp: Chirp, array: AntennaArray, **settings: Any) -> None:
        settings["keep_static"] = network.config["keep_static"]
        super().__init__(chirp, array, **settings)
        self._reader = MapReader(network)

    def peaks(self, power: Array) -> tuple[Array, ...]:
        rows, columns = peak_cells(power, self._reader.occupancy(doppler_map(power)))
        return rows, columns, power[rows, columns] / (np.median(power) + 1e-20)
