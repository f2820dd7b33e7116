"""Radar measurements as the square pictures that `imagine` reads: far is up, and left is left."""

import cv2
import numpy as np

from oilbird.chirp import AdcFrame, AntennaArray, Chirp
from oilbird.fmcw import RangeDoppler
from oilbird.fmcw.spectra import total_power
from oilbird.geometry import Array
from oilbird.sensors import PolarScan, SpinningRadar

POLAR_REACH_M = 100.0
_WIDEST_SINE = np.sin(np.radians(45))
_SINES = np.linspace(1, -1, 257)
_FLOOR_DB, _SPAN_DB = 3.0, 40.0  # over the noise
_ECHO = 4.0  # times the noise; weaker cells have no direction to speak of


def square(image: Array, size: int) -> Array:
    """(size, size, 3) uint8, from grey or colour of any shape."""
    resized = _resized(image, size, size)
    return resized if resized.ndim == 3 else np.dstack([resized] * 3)


def polar_picture(scan: PolarScan, radar: SpinningRadar) -> Array:
    """The half turn ahead of the vehicle."""
    yaw = np.arctan2(radar.T_body_sensor[1, 0], radar.T_body_sensor[0, 0])
    wanted = np.linspace(np.pi / 2, -np.pi / 2, len(scan.azimuths) // 2) - yaw
    beams = np.cos(wanted[:, None] - scan.azimuths).argmax(axis=1)
    bins = round(POLAR_REACH_M / radar.metres_per_bin)
    power = scan.power[beams, :bins]
    return np.pad(power, ((0, 0), (0, bins - power.shape[1]))).T[::-1]


class AdcPictures:
    """The range-Doppler map. It cannot tell left from right, so where the antennas can, it takes the left
    quarter, and the rest shows the same echoes by range and bearing."""

    def __init__(self, chirp: Chirp, array: AntennaArray) -> None:
        self._spectra = RangeDoppler(chirp, array)
        left, up = array.positions(chirp).T
        self._row = up == max(set(up), key=list(up).count)  # antennas at one height ignore elevation
        self._beams = np.exp(1j * np.pi * np.outer(left[self._row], _SINES)).astype(np.complex64)
        self.has_bearing = bool(np.ptp(left[self._row]))

    def picture(self, frame: AdcFrame, size: int) -> Array:
        cube = self._spectra.transform(self._spectra.clean(frame).samples)
        power = total_power(cube)
        power /= np.median(power) + 1e-12
        maps = [_resized(np.fft.fftshift(power, 0).T, size // 4 if self.has_bearing else size, size)]
        if self.has_bearing:
            maps.append(self._by_bearing(cube, power, size - size // 4, size))
        levels = (10 * np.log10(np.hstack(maps)[::-1] + 1e-6) - _FLOOR_DB) / _SPAN_DB
        return np.rint(255 * levels.clip(0, 1)).astype(np.uint8)

    def _by_bearing(self, cube: Array, power: Array, width: int, height: int) -> Array:
        """Each cell's power goes to its strongest direction, which is far sharper than the beam."""
        dopplers, ranges = np.nonzero(power > _ECHO)
        snapshots = cube[:, dopplers, ranges].T * self._spectra.alignment(
            self._spectra.doppler_bins[dopplers]
        )
        sines = _SINES[abs(snapshots[:, self._row] @ self._beams).argmax(axis=1)]
        bins, fine = power.shape[1], 4 * width
        extent = (0, bins), (-_WIDEST_SINE, _WIDEST_SINE)
        votes = np.histogram2d(ranges, -sines, (bins, fine), extent, weights=power[dopplers, ranges])[0]
        spread = cv2.GaussianBlur(votes, (0, 1), fine / 50)
        return _resized(4 * spread, width, height)


def _resized(image: Array, width: int, height: int) -> Array:
    shrinks = image.shape[0] > height or image.shape[1] > width
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(np.ascontiguousarray(image), (width, height), interpolation=method)
