"""Point scatterers to the samples of a time-multiplexed FMCW radar, from the length of each path."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oilbird.chirp import LIGHT_SPEED, AntennaArray, Chirp
from oilbird.files import write_text
from oilbird.geometry import Array
from oilbird.simulate.randomness import stream


@dataclass(frozen=True)
class Flaws:
    """Standard deviations over the antennas of one board, except for the range bias."""

    gain_db: float = 0.0
    phase_deg: float = 0.0
    ripple_deg: float = 0.0
    """Phase that changes with direction, as under a radome."""
    range_bias_m: float = 0.0


class AdcRenderer:
    """Positions are in the radar's frame. The range of a scatterer within a frame moves its phase, but not
    its beat frequency."""

    def __init__(self, chirp: Chirp, array: AntennaArray, flaws: Flaws | None = None, board: int = 0) -> None:
        self.chirp, self._flaws = chirp, flaws or Flaws()
        loops, transmitters = chirp.shape[:2]
        self.chirp_times_s = np.arange(loops * transmitters) * (chirp.idle_s + chirp.ramp_s)
        self._sample_times_s = (np.arange(chirp.samples) - chirp.samples / 2) / chirp.sample_rate_hz
        middle_s = chirp.adc_start_s + chirp.samples / 2 / chirp.sample_rate_hz
        self._wavelength = LIGHT_SPEED / (chirp.start_hz + chirp.slope_hz_per_s * middle_s)
        random = stream("antennas", board)
        spacing = array.spacing_m or self._wavelength / 2
        self._tx = _Antennas(array.tx, array.tx_phase_deg, chirp.transmitters, spacing, self._flaws, random)
        self._rx = _Antennas(array.rx, array.rx_phase_deg, chirp.receivers, spacing, self._flaws, random)

    def render(self, positions: Array, velocities: Array, amplitudes: Array) -> Array:
        """Noise-free samples of scatterers in steady motion: (N, 3) as the frame starts, (N, 3) and (N,)."""
        tracks = positions[:, None] + velocities[:, None] * self.chirp_times_s[:, None]
        return self.render_paths(tracks, tracks, amplitudes)

    def render_paths(self, outward: Array, back: Array, amplitudes: Array) -> Array:
        """Where the transmitters and the receivers see each scatterer during each chirp, (N, chirps, 3).

        The two differ for an echo that takes a mirror on one leg only. Amplitudes are ADC counts.
        """
        chirp = self.chirp
        loops, transmitters = chirp.shape[:2]
        length = _norm(outward) + _norm(back) + 2 * self._flaws.range_bias_m
        travel = _phasor(length / self._wavelength).reshape(-1, loops, transmitters, 1)
        sent = self._tx.response(outward[:, length.shape[1] // 2], self._wavelength)
        received = self._rx.response(back[:, length.shape[1] // 2], self._wavelength)
        pairs = amplitudes[:, None, None] * sent[:, :, None] * received[:, None]
        slow = travel * pairs[:, None].astype(np.complex64)

        closing = (length[:, -1] - length[:, 0]) / (self.chirp_times_s[-1] or 1.0)
        beat_hz = chirp.slope_hz_per_s * length.mean(axis=1) / LIGHT_SPEED + closing / self._wavelength
        in_band = beat_hz < chirp.sample_rate_hz * (1 if chirp.sampling == "complex" else 0.5)
        fast = _phasor(np.outer(beat_hz, self._sample_times_s)) * in_band[:, None]
        samples = (slow.reshape(len(fast), loops * chirp.channels).T @ fast).reshape(chirp.shape)
        return samples.real.astype(np.complex64) if chirp.sampling == "real" else samples


class _Antennas:
    def __init__(
        self,
        offsets: tuple[tuple[float, float], ...],
        phases_deg: tuple[float, ...],
        used: tuple[int, ...],
        spacing: float,
        flaws: Flaws,
        random: np.random.Generator,
    ) -> None:
        count, chosen = len(offsets), list(used)
        self._positions = np.column_stack([np.zeros(count), spacing * np.array(offsets)])[chosen]
        phases = np.radians((phases_deg or np.zeros(count)) + random.normal(0, flaws.phase_deg, count))
        self._gains = (10 ** (random.normal(0, flaws.gain_db, count) / 20) * np.exp(1j * phases))[chosen]
        self._ripple = np.radians(flaws.ripple_deg) * np.sqrt(2)
        self._waves = random.normal(0, 3, (count, 3))[chosen]
        self._wave_starts = random.uniform(0, 2 * np.pi, count)[chosen]

    def response(self, targets: Array, wavelength: float) -> Array:
        """(N, antennas), relative to a flawless antenna at the origin."""
        distance = _norm(targets)[:, None]
        farther = _norm(targets[:, None] - self._positions) - distance
        ripple = self._ripple * np.sin((targets / distance) @ self._waves.T + self._wave_starts)
        return self._gains * np.exp(1j * (2 * np.pi * farther / wavelength + ripple))


def digitise(samples: Array, noise: float, random: np.random.Generator) -> Array:
    """With noise of this standard deviation in I and in Q, rounded and clipped to 16 bits."""
    parts = np.ascontiguousarray(samples, np.complex64).view(np.float32)
    parts = parts + np.float32(noise) * random.standard_normal(parts.shape, np.float32)
    return np.clip(np.rint(parts), -(2**15), 2**15 - 1).view(np.complex64)


def dca1000_bytes(samples: Array) -> bytes:
    """A frame of complex samples on two lanes, I first."""
    pairs = samples.reshape(-1, 2)
    return np.hstack([pairs.real, pairs.imag]).astype("<i2").tobytes()


def write_cfg(chirp: Chirp, path: Path) -> None:
    """The commands that describe `dca1000_bytes` of this chirp."""
    masks = (sum(1 << index for index in set(used)) for used in (chirp.receivers, chirp.transmitters))
    lines = [
        "dfeDataOutputMode 1",
        "channelCfg {} {} 0".format(*masks),
        "adcCfg 2 1",
        "adcbufCfg -1 0 0 1 1",
        f"profileCfg 0 {chirp.start_hz / 1e9:g} {chirp.idle_s * 1e6:g} {chirp.adc_start_s * 1e6:g} "
        f"{chirp.ramp_s * 1e6:g} 0 0 {chirp.slope_hz_per_s / 1e12:g} 1 {chirp.samples} "
        f"{chirp.sample_rate_hz / 1e3:g} 0 0 30",
        *(f"chirpCfg {slot} {slot} 0 0 0 0 0 {1 << tx}" for slot, tx in enumerate(chirp.transmitters)),
        f"frameCfg 0 {len(chirp.transmitters) - 1} {chirp.loops} 0 {chirp.frame_period_s * 1e3:g} 1 0",
    ]
    write_text(path, "\n".join(lines) + "\n")


def _norm(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...k,...k->...", vectors, vectors))


def _phasor(turns: Array) -> Array:
    angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    return np.cos(angle) + np.complex64(1j) * np.sin(angle)
