"""The range and Doppler transforms, and reading peaks out of them."""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import fft

from oilbird.chirp import LIGHT_SPEED, AdcFrame, AntennaArray, Chirp
from oilbird.errors import InputError
from oilbird.fmcw.interference import find_bursts
from oilbird.geometry import Array

FEWEST_DOPPLER_LOOPS = 4


class Cleaned(NamedTuple):
    samples: Array
    static: Array
    """(transmitters, receivers, samples), the part that every loop shares."""
    blanked: int
    """How many instants interference spoiled."""


class RangeDoppler:
    """A cube is (channels, Doppler bins, range bins), with the Doppler bins in FFT order."""

    def __init__(self, chirp: Chirp, array: AntennaArray) -> None:
        self.chirp = chirp
        self._loop_window, self._sample_window = _hann(chirp.loops), _hann(chirp.samples)
        self._gains = array.gains(chirp)
        self._delay_in_loops = np.arange(chirp.channels) // len(chirp.receivers) / len(chirp.transmitters)
        self.doppler_bins = fft.fftfreq(chirp.loops, 1 / chirp.loops)

    def clean(self, frame: AdcFrame) -> Cleaned:
        """Lost and jammed samples become the static signal: zeros would smear clutter over all speeds."""
        if frame.samples.shape != self.chirp.shape:
            raise InputError(f"the chirp makes frames of shape {self.chirp.shape}, not {frame.samples.shape}")
        samples = np.ascontiguousarray(frame.samples, np.complex64)
        lost = np.zeros((1, 1, 1), bool) if frame.lost is None else frame.lost[..., None]
        samples, static = self._filled(samples, lost)
        bursts = find_bursts(samples, static) if self.chirp.loops >= FEWEST_DOPPLER_LOOPS else None
        if bursts is None:
            return Cleaned(samples, static, 0)
        return Cleaned(*self._filled(samples, bursts | lost), int(bursts.sum()))

    def transform(self, samples: Array, background: Array | None = None) -> Array:
        """The cube of `samples - background`. A tone's peak is its amplitude."""
        if background is None:
            background = np.zeros(samples.shape[1:], np.complex64)
        flat = self.chirp.channels, self.chirp.samples
        tapered = _taper(
            samples.reshape(-1, *flat).view(np.float32),
            background.reshape(flat).view(np.float32),
            self._loop_window,
            self._sample_window.repeat(2),
        )
        cube = fft.fft2(tapered.view(np.complex64), overwrite_x=True)
        return np.ascontiguousarray(cube[..., : self.chirp.range_bins])

    def refine(self, power: Array, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The signed Doppler bin and the range bin of peaks, with their fractions."""
        around = np.array([[-1], [0], [1]])
        along_doppler = _hann_offset(power[(rows + around) % len(power), columns])
        along_range = _hann_offset(power[rows, (columns + around) % power.shape[1]])
        has_window = self.chirp.loops >= FEWEST_DOPPLER_LOOPS
        return self.doppler_bins[rows] + has_window * along_doppler, columns + along_range

    def in_metres(self, doppler_bins: Array, range_bins: Array) -> tuple[Array, Array]:
        """Radial velocity and range. The Doppler shift adds to the beat frequency, and is taken out."""
        chirp = self.chirp
        velocities = doppler_bins * chirp.velocity_resolution
        shift_s = LIGHT_SPEED / chirp.wavelength_m / chirp.slope_hz_per_s
        return velocities, range_bins * chirp.range_resolution_m - velocities * shift_s - chirp.range_bias_m

    def alignment(self, doppler_bins: Array) -> Array:
        """(..., channels) factors that undo the antennas' own phases, and motion between transmitters."""
        turns = np.multiply.outer(doppler_bins / self.chirp.loops, self._delay_in_loops)
        return (np.exp(-2j * np.pi * turns) / self._gains).astype(np.complex64)

    def _filled(self, samples: Array, missing: Array) -> tuple[Array, Array]:
        # The mean is windowed: a plain one would turn a mover's leakage into a static ghost.
        if not missing.any():
            static = self._loop_window @ samples.view(np.float32).reshape(len(samples), -1)
            return samples, static.view(np.complex64).reshape(samples.shape[1:])
        missing = missing[:, :, None]
        weights = self._loop_window[:, None, None, None] * ~missing
        static = (weights * samples).sum(axis=0) / np.maximum(weights.sum(axis=0), np.float32(1e-9))
        return np.where(missing, static, samples), static


@njit(cache=True, nogil=True, fastmath=True)
def total_power(cube: Array) -> Array:
    """(Doppler bins, range bins), summed over the channels."""
    power = np.zeros(cube.shape[1:], np.float32)
    for channel in range(cube.shape[0]):
        for row in range(cube.shape[1]):
            for column in range(cube.shape[2]):
                value = cube[channel, row, column]
                power[row, column] += value.real * value.real + value.imag * value.imag
    return power


@njit(cache=True, nogil=True, fastmath=True)
def _taper(samples: Array, background: Array, loop_window: Array, sample_window: Array) -> Array:
    loops, channels, count = samples.shape
    tapered = np.empty((channels, loops, count), np.float32)
    for loop in range(loops):
        for channel in range(channels):
            for n in range(count):
                change = samples[loop, channel, n] - background[channel, n]
                tapered[channel, loop, n] = change * loop_window[loop] * sample_window[n]
    return tapered


def _hann(count: int) -> Array:
    window = np.hanning(count + 1)[:-1] if count >= FEWEST_DOPPLER_LOOPS else np.ones(count)
    return (window / window.sum()).astype(np.float32)


def _hann_offset(power: Array) -> Array:
    """Exact for one tone under a Hann window."""
    before, peak, after = np.sqrt(power)
    return 2 * (after - before) / (before + 2 * peak + after + 1e-30)
