"""The chain from one frame of samples to points and maps."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from oilbird.chirp import AdcFrame, AntennaArray, Chirp
from oilbird.errors import InputError
from oilbird.fmcw.angles import AngleGrid, AngleMethod, DirectionFinder, steering
from oilbird.fmcw.cfar import Cfar, CfarKind
from oilbird.fmcw.spectra import FEWEST_DOPPLER_LOOPS, RangeDoppler, total_power
from oilbird.geometry import Array
from oilbird.sensors import PointScan

NEAREST_BIN = 2
"""Nearer bins hold the transmitter's leakage."""

_LEAST_FORWARD = 0.1  # the antennas are deaf along the board, so a peak there is a false one
_FEWEST_TRAINING_LOOPS = 16
_SIDELOBE_LEVEL = 1e-6  # below it, noise makes peaks on the skirt of the strongest echo
_CELL_AND_NEIGHBOURS = np.array([(down, across) for down in (0, -1, 1) for across in (0, -1, 1)])


@dataclass(frozen=True, eq=False)
class Maps:
    """Power in dB over one ADC count squared, a row for each range. Angles are radians, left and up."""

    ranges: Array
    velocities: Array
    azimuths: Array
    elevations: Array
    range_doppler: Array
    range_azimuth: Array
    range_elevation: Array


class Detector:
    def __init__(
        self,
        chirp: Chirp,
        array: AntennaArray,
        *,
        keep_static: bool = False,
        cfar: CfarKind = "os",
        false_alarm_rate: float = 1e-6,
        angles: AngleMethod = "fft",
    ) -> None:
        if angles not in get_args(AngleMethod):
            raise InputError(f"angles must be one of {', '.join(get_args(AngleMethod))}, not {angles!r}")
        self.keep_static = keep_static or chirp.loops < FEWEST_DOPPLER_LOOPS
        self.chirp = chirp
        self.blanked = 0
        """How many instants of the latest frame were blanked as interference."""
        self._method, self._positions = angles, array.positions(chirp)
        self._spectra = RangeDoppler(chirp, array)
        self._cfar = Cfar((chirp.loops, chirp.range_bins), chirp.channels, cfar, false_alarm_rate)
        # A standing radar sees the whole room at zero Doppler, where one object would mask the next.
        self._static_cfar = None
        if keep_static and chirp.loops >= _FEWEST_TRAINING_LOOPS:
            self._static_cfar = Cfar((chirp.loops, 1), chirp.channels, cfar, false_alarm_rate)
        self._finder = DirectionFinder(self._positions, angles)

    def detect(self, frame: AdcFrame) -> PointScan:
        """The strength of a point is its signal-to-noise ratio."""
        cube = self.cube(frame)
        power = total_power(cube)
        rows, columns, snr = self.peaks(power)
        kept = (columns >= NEAREST_BIN) & (columns < power.shape[1] - 1)
        if not self.keep_static:
            # Removing the clutter cuts a very slow target in two, one part on each side of zero.
            is_slow = abs(self._spectra.doppler_bins[rows]) < 1.5
            kept &= ~is_slow | (power[rows, columns] >= power[-rows, columns])
        rows, columns, snr = rows[kept], columns[kept], snr[kept]
        doppler_bins, range_bins = self._spectra.refine(power, rows, columns)
        velocities, ranges = self._spectra.in_metres(doppler_bins, range_bins)

        down, across = _CELL_AND_NEIGHBOURS[: 1 if self._method == "fft" else None].T
        snapshots = cube.transpose(1, 2, 0)[(rows[:, None] + down) % len(power), columns[:, None] + across]
        directions, cells = self._finder.find(snapshots * self._spectra.alignment(doppler_bins)[:, None])
        ahead = (directions[:, 0] > _LEAST_FORWARD) & (ranges[cells] > 0)
        points, cells = (ranges[cells, None] * directions)[ahead], cells[ahead]
        return PointScan(frame.time_ns, points, velocities[cells], 10 * np.log10(snr[cells], dtype=float))

    def maps(self, frame: AdcFrame) -> Maps:
        """In the angle maps, each range's spectrum is scaled to the power at that range."""
        cube, bins, chirp = self.cube(frame), self._spectra.doppler_bins, self._spectra.chirp
        power = total_power(cube).T / chirp.channels
        grid = AngleGrid(self._positions)
        profiles = [
            grid.profiles(at_range, self._method) for at_range in cube.T * self._spectra.alignment(bins)
        ]
        by_angle = [np.array(side) * power.sum(axis=1, keepdims=True) for side in zip(*profiles, strict=True)]
        return Maps(
            np.arange(chirp.range_bins) * chirp.range_resolution_m - chirp.range_bias_m,
            np.fft.fftshift(bins) * chirp.velocity_resolution,
            grid.azimuths,
            grid.elevations,
            *(10 * np.log10(values + 1e-12) for values in (np.fft.fftshift(power, 1), *by_angle)),
        )

    def azimuth_power(self, frame: AdcFrame, azimuths: Array) -> Array:
        """(range bins, azimuths): the power in level beams, summed over Doppler. Far quicker than `maps`."""
        snapshots = self.cube(frame).T * self._spectra.alignment(self._spectra.doppler_bins)
        beams = steering(self._positions, np.column_stack([np.sin(azimuths), np.zeros(len(azimuths))]))
        covariances = snapshots.swapaxes(1, 2) @ snapshots.conj()
        return ((beams.conj() @ covariances) * beams).sum(axis=2).real.clip(0)

    def peaks(self, power: Array) -> tuple[Array, ...]:
        """The Doppler bin, range bin and signal-to-noise ratio of each detection in a cube's total power."""
        peaks = self._cfar.peaks(power)
        if not self._static_cfar:
            return peaks
        rows, columns, _ = static = self._static_cfar.peaks(power)
        added = (rows == 0) & (power[0, columns] > _SIDELOBE_LEVEL * power[0].max())
        others = (peaks[0] > 0) | ~np.isin(peaks[1], columns[added])
        return tuple(np.append(a[others], b[added]) for a, b in zip(peaks, static, strict=True))

    def cube(self, frame: AdcFrame) -> Array:
        samples, static, self.blanked = self._spectra.clean(frame)
        return self._spectra.transform(samples, None if self.keep_static else static)
