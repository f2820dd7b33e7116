"""A spinning FMCW radar: from scatterers and the antenna's motion to 8-bit polar images."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from oilbird.errors import InputError
from oilbird.geometry import Array
from oilbird.simulate import echoes as kernels
from oilbird.simulate.echoes import BEAM, DEPTH, INCIDENCE, POWER, RANGE, RANGE_RATE
from oilbird.simulate.randomness import stream
from oilbird.simulate.route import Route

BEAMS = 400
MIDDLE_BEAM = BEAMS // 2 - 1
"""The beam whose time is the scan's, as in Boreas."""
PERIOD_S = 0.25

_BEAM_WIDTH_DEG = 1.8
_BEAM_SIGMA = _BEAM_WIDTH_DEG / 360 * BEAMS / np.sqrt(8 * np.log(2))  # in beams
_RANGE_SIGMA_M = 0.17
_CELL_M = 0.18  # a Navtech's bins are finer than its resolution, so it is enough to draw every few
_COUNTS_PER_DB = 2.0
_NOISE_COUNTS = 8.0
_FADING_DB = 4.5
_GHOST = 10**-2.0
_SIDELOBES = 4e-7
_SATURATION = 10**5.9
_SHAKE_BEAMS = 0.22
_SWAY_DB = 5.0
_ROCKING_SPEED = 3.0


@dataclass(frozen=True)
class RadarModel:
    """The defaults are those of the Navtech CIR204-H in the early Boreas drives."""

    bins: int = 3360
    metres_per_bin: float = 0.0596
    range_offset_m: float = -0.31
    doppler_beta_s: float = 0.049
    """An echo appears displaced by this times its range rate, times the beam's chirp sign."""
    triangular_chirp: bool = False
    """Whether the chirp sign alternates from beam to beam, starting with +1."""

    def __post_init__(self) -> None:
        if self.bins < 1 or not 0 < self.metres_per_bin <= _CELL_M:
            raise InputError(f"a simulated radar needs at least one bin, of at most {_CELL_M} m")
        if not np.isfinite([self.range_offset_m, self.doppler_beta_s]).all():
            raise InputError("a simulated radar needs a finite range offset and Doppler beta")

    @property
    def reach_m(self) -> float:
        return self.bins * self.metres_per_bin + self.range_offset_m

    @property
    def chirp_signs(self) -> Array:
        return np.resize(np.array([1, -1] if self.triangular_chirp else [1], np.int8), BEAMS)


def azimuths(beams: Array) -> Array:
    return -2 * np.pi / BEAMS * beams


def beam_delays_s(beams: Array) -> Array:
    return (beams - MIDDLE_BEAM) * PERIOD_S / BEAMS


class Renderer:
    """Powers are linear, in units of the receiver's noise, until the last step."""

    def __init__(self, model: RadarModel, weather: float, seed: int) -> None:
        self._model = model
        self._weather = weather
        self._bins_per_cell = round(_CELL_M / model.metres_per_bin)
        cells = np.arange(-(-model.bins // self._bins_per_cell))
        centre_bins = (cells + 0.5) * self._bins_per_cell - 0.5
        self._ranges = centre_bins * model.metres_per_bin + model.range_offset_m
        self._background = _background(self._ranges, weather).astype(np.float32)
        self._leakage = _leakage(self._ranges[self._ranges < 4]).astype(np.float32)
        # Cutting each beam's noise from one long strip is much quicker than drawing it anew.
        field = gaussian_filter1d(stream("noise", seed).normal(size=(2, 2**19)), 1.3)
        strip = (field**2).sum(axis=0)
        self._noise = sliding_window_view((strip / strip.mean()).astype(np.float32), len(cells))

    def render(self, groups: list[Array], route: Route, time_s: float, rng: np.random.Generator) -> Array:
        """The (beams, bins) image of groups of scatterers, given where they are at `time_s`."""
        echoes = self._echoes(groups, _track(route, time_s), rng)
        echoes = np.vstack([echoes, _ghosts(echoes), self._clutter(rng)])
        signal = np.zeros((BEAMS, len(self._ranges)), np.float32)
        kernels.paint(
            echoes,
            float(self._model.doppler_beta_s) * self._model.chirp_signs,
            _BEAM_SIGMA,
            _RANGE_SIGMA_M,
            self._ranges[0],
            self._bins_per_cell * float(self._model.metres_per_bin),
            signal,
        )
        return self._receive(signal, rng)

    def _echoes(self, groups: list[Array], track: Array, rng: np.random.Generator) -> Array:
        echoes = np.empty((2 * sum(map(len, groups)), kernels.ECHO_COLUMNS))
        count = 0
        for group in groups:
            count += kernels.meet(group, track, PERIOD_S, float(self._model.reach_m), echoes[count:])
        echoes = echoes[:count]
        nearest_first = np.argsort((echoes[:, RANGE] * 20).astype(np.uint16), kind="stable")  # a radix sort
        kernels.shade(echoes, nearest_first, np.zeros(len(track) * kernels.SUB_RAYS), rng.random())
        echoes = echoes.compress(echoes[:, POWER] > 0.5, axis=0)
        attenuation_db = self._weather * (4 + 0.05 * echoes[:, RANGE])  # a wet radome, then the air
        # The vehicle rocks on its springs, which tilts the beam off its targets and shakes its bearing.
        speed = np.hypot(*track[MIDDLE_BEAM, [kernels.ANTENNA_VX, kernels.ANTENNA_VY]])
        sway, shake = np.tanh(speed / _ROCKING_SPEED) * _wobbles(rng)[:, echoes[:, BEAM].astype(int) % BEAMS]
        fading_db = rng.normal(0, _FADING_DB, len(echoes)) + _SWAY_DB * sway
        echoes[:, POWER] *= np.exp((fading_db - attenuation_db) * (np.log(10) / 10))
        echoes[:, BEAM] += _SHAKE_BEAMS * shake
        return echoes

    def _clutter(self, rng: np.random.Generator) -> Array:
        """Spray and flakes, which are somewhere else on every scan."""
        count = round(1500 * self._weather)
        echoes = np.zeros((count, kernels.ECHO_COLUMNS))
        echoes[:, BEAM] = rng.uniform(0, BEAMS, count)
        echoes[:, RANGE] = 2 + rng.exponential(14, count)
        echoes[:, POWER] = 10 ** (rng.normal(13, 6, count) / 10)
        return echoes

    def _receive(self, signal: Array, rng: np.random.Generator) -> Array:
        # Every echo lifts its beam's floor a little; one that saturates the receiver draws a streak.
        peaks = signal.max(axis=1, keepdims=True)
        lift = _SIDELOBES * signal.sum(axis=1, keepdims=True) + np.minimum((peaks / _SATURATION) ** 2, 300)
        signal[:, : len(self._leakage.T)] += self._leakage
        power = self._noise[rng.integers(len(self._noise), size=BEAMS)]
        power *= self._background + lift + np.float32(0.25) * signal  # a share of each echo is fresh speckle
        power += signal
        counts = np.log10(power, out=power)
        counts *= 10 * _COUNTS_PER_DB
        counts += _NOISE_COUNTS + 0.5
        coarse = counts.clip(0, 255, out=counts).astype(np.uint8)
        fine = cv2.resize(coarse, None, fx=self._bins_per_cell, fy=1, interpolation=cv2.INTER_CUBIC)
        return np.ascontiguousarray(fine[:, : self._model.bins])


def _track(route: Route, time_s: float) -> Array:
    beams = np.arange(-kernels.MARGIN_BEAMS, BEAMS + kernels.MARGIN_BEAMS)
    times = time_s + beam_delays_s(beams)
    poses = route.pose(times)
    look = poses[:, 2] + azimuths(beams)
    return np.column_stack([poses[:, :2], np.cos(look), np.sin(look), route.pose(times, 1)[:, :2]])


def _wobbles(rng: np.random.Generator) -> Array:
    """(2, beams) smooth random functions of the beam, with unit variance and no mean over a turn."""
    phases = np.outer([1, 2, 3], azimuths(np.arange(BEAMS)))
    return rng.normal(0, 3**-0.5, (2, 6)) @ np.vstack([np.cos(phases), np.sin(phases)])


def _ghosts(echoes: Array) -> Array:
    """Second bounces off each beam's strongest surface: to the own vehicle, and across the street."""
    beams = np.rint(echoes[:, BEAM]).astype(int) % BEAMS
    peaks = np.zeros(BEAMS)
    np.maximum.at(peaks, beams, echoes[:, POWER])
    is_strongest = echoes[:, POWER] == peaks[beams]
    strongest = np.zeros((BEAMS, kernels.ECHO_COLUMNS))
    strongest[beams[is_strongest]] = echoes[is_strongest]
    mirrors = strongest[(peaks > 0) & (abs(strongest[:, INCIDENCE]) < 0.9)]

    repeats = mirrors[abs(mirrors[:, INCIDENCE]) < 0.25]
    repeats[:, [RANGE, RANGE_RATE]] *= 2
    repeats[:, POWER] *= _GHOST

    # The mirrored ray comes back past the radar and ends on what the radar sees in that direction.
    # This is exact between parallel walls.
    turn = BEAMS / 2 + np.arcsin(mirrors[:, INCIDENCE]) * BEAMS / np.pi
    targets = strongest[np.rint(mirrors[:, BEAM] + turn).astype(int) % BEAMS]
    images = mirrors.copy()
    images[:, [RANGE, RANGE_RATE]] = 2 * mirrors[:, [RANGE, RANGE_RATE]] + targets[:, [RANGE, RANGE_RATE]]
    images[:, POWER] = _GHOST * np.sqrt(mirrors[:, POWER] * targets[:, POWER])
    images[:, DEPTH] = 0.5
    return np.vstack([repeats, images])


def _background(ranges: Array, weather: float) -> Array:
    """The mean power with nothing in sight: the receiver's noise, the road's surface and rain."""
    ranges = ranges.clip(0.1)
    road = 0.7 * np.exp(-0.5 * (np.log(ranges / 20) / 0.6) ** 2)
    return 1 + road + 6 * weather * np.exp(-ranges / 15)


def _leakage(ranges: Array) -> Array:
    """The transmitter's own signal and the vehicle's roof, the same on every scan."""
    roof = gaussian_filter(stream("roof").normal(size=(BEAMS, len(ranges))), (6, 1.5), mode="wrap")
    return 10 ** (0.4 * roof / (roof.std() + 1e-9)) * 80 * np.exp(-0.5 * ((ranges - 0.6) / 0.6) ** 2)
