"""What one radar frame says about a drone."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import BSpline

from oilbird.chirp import AdcFrame, AntennaArray, Chirp
from oilbird.errors import InputError
from oilbird.fmcw import Cfar, RangeDoppler
from oilbird.fmcw.angles import AngleGrid
from oilbird.fmcw.detector import NEAREST_BIN
from oilbird.fmcw.spectra import total_power
from oilbird.geometry import Array

_BACKGROUND_S = 2.0
_SPLINES = 12
_MOST_ECHOES = 16
_FEWEST_LOOPS = 16
_SPUR_LEVEL = 1e-5  # a strong echo's phase noise and sidelobes fill its range at about this level


@dataclass(frozen=True, eq=False)
class Observation:
    time_ns: int
    """The middle of the frame."""
    direct: Array
    """The paper's direct maxima of range, azimuth and elevation (its equations 4 to 6)."""
    splines: Array
    """The B-spline coefficients of the azimuth and elevation profiles at that range."""
    ranges: Array
    """(N,) of the echoes, strongest first."""
    velocities: Array
    snapshots: Array
    """(N, channels), ready for steering."""
    rotors: Array
    """(N,) the micro-Doppler at each echo's range, over the level of noise."""

    @property
    def power(self) -> Array:
        return (abs(self.snapshots) ** 2).sum(axis=1)


class DroneRadar:
    """Feed it every frame in order: it learns the background as it goes."""

    def __init__(self, chirp: Chirp, array: AntennaArray) -> None:
        self.positions = array.positions(chirp)
        if not np.ptp(self.positions, axis=0).all() or chirp.loops < _FEWEST_LOOPS:
            raise InputError(
                f"positioning needs antennas that measure azimuth and elevation, and {_FEWEST_LOOPS} or more "
                "loops a frame; record with all three transmitters of an IWR6843 or AWR1843"
            )
        # The drone's calibration measures the board itself, and must not depend on what a chirp file states.
        chirp = replace(chirp, range_bias_m=0.0, corrections=())
        self._chirp, self._spectra = chirp, RangeDoppler(chirp, array)
        self._cfar = Cfar((chirp.loops, chirp.range_bins), chirp.channels, false_alarm_rate=1e-4)
        self._grid = AngleGrid(self.positions)
        self._alignment = self._spectra.alignment(self._spectra.doppler_bins)
        knots = np.pad(np.linspace(0, 1, _SPLINES - 2), 3, mode="edge")
        basis = BSpline.design_matrix(np.linspace(0, 1, len(self._grid.azimuths)), knots, 3)
        self._to_splines = np.linalg.pinv(basis.toarray())
        self._background, self._frames = np.zeros(chirp.shape[1:], np.complex64), 0

    def observe(self, frame: AdcFrame) -> Observation:
        samples, static, _ = self._spectra.clean(frame)
        cube = self._spectra.transform(samples, self._background if self._frames else static)
        self._learn_background(static)
        power = total_power(cube)
        power[:, :NEAREST_BIN] = np.minimum(power[:, :NEAREST_BIN], np.median(power[:, NEAREST_BIN]))

        # The paper's path: the micro-Doppler range profile, then MUSIC at its maximum.
        peak = power.mean(axis=0).argmax()
        by_azimuth, by_elevation = self._grid.profiles(cube[:, :, peak].T * self._alignment, "music")
        angles = self._grid.azimuths[by_azimuth.argmax()], self._grid.elevations[by_elevation.argmax()]
        splines = np.log10([by_azimuth, by_elevation]) @ self._to_splines.T

        rows, columns, _ = self._cfar.peaks(power)
        order = np.argsort(-power[rows, columns])
        order = order[columns[order] >= NEAREST_BIN][:_MOST_ECHOES]
        rows, columns = rows[order], columns[order]
        doppler_bins, range_bins = self._spectra.refine(power, rows, columns)
        velocities, ranges = self._spectra.in_metres(doppler_bins, range_bins)
        return Observation(
            frame.time_ns + round(self._chirp.loops * self._chirp.loop_s * 5e8),
            np.array([peak * self._chirp.range_resolution_m, *angles]),
            splines.ravel(),
            ranges,
            velocities,
            cube[:, rows, columns].T * self._spectra.alignment(doppler_bins),
            micro_doppler(power)[columns],
        )

    def _learn_background(self, static: Array) -> None:
        """A slow complex mean. Even a hovering drone moves by wavelengths, and so averages out of it."""
        self._frames += 1
        share = max(1 / self._frames, min(self._chirp.frame_period_s / _BACKGROUND_S, 0.1))
        self._background += share * (static - self._background)


def micro_doppler(power: Array) -> Array:
    """Blade tips alias over every Doppler bin. Anything slower leaves the quietest third at the noise."""
    quiet = np.sort(power, axis=0)[len(power) // 3]
    return quiet / (np.median(quiet) + _SPUR_LEVEL * power.max(axis=0) + 1e-20)
