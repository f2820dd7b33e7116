"""What describes an FMCW radar's raw signal: its chirps, its antennas, and one frame of samples."""

from dataclasses import dataclass

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array

LIGHT_SPEED = 299_792_458.0
LARGEST_FRAME = 2**25
"""Samples in a frame, over all chirps and receivers."""


@dataclass(frozen=True, kw_only=True)
class Chirp:
    """A frame is `loops` loops, and a loop is one chirp from each of `transmitters` in turn."""

    start_hz: float
    slope_hz_per_s: float
    idle_s: float
    adc_start_s: float
    ramp_s: float
    sample_rate_hz: float
    samples: int
    loops: int
    frame_period_s: float
    transmitters: tuple[int, ...] = (0,)
    """In firing order, counted from 0."""
    receivers: tuple[int, ...] = (0, 1, 2, 3)
    sampling: str = "complex"
    """Or "real", or "complex2x", which keeps the image band. Both reach half as far."""
    range_bias_m: float = 0.0
    """What this board adds to every range."""
    corrections: tuple[complex, ...] = ()
    """Measured factors that align this board's channels: TX1 with RX1 to RX4, then TX2, and so on. They
    replace the array's nominal phases."""

    def __post_init__(self) -> None:
        positive = ("start_hz", "slope_hz_per_s", "ramp_s", "sample_rate_hz", "loops", "frame_period_s")
        for name in positive:
            if not 0 < getattr(self, name) < np.inf:
                raise InputError(f"the chirp's {name} must be above 0, not {getattr(self, name)}")
        if not (0 <= self.idle_s < 1 and 0 <= self.adc_start_s < 1 and self.frame_period_s < 1e4):
            raise InputError("the chirp's idle time, ADC start time or frame period is out of range")
        if self.samples < 32 or not self.transmitters or not self.receivers:
            raise InputError("a chirp needs a transmitter, a receiver and at least 32 samples")
        if self.loops * self.channels * self.samples > LARGEST_FRAME:
            raise InputError(f"a frame of shape {self.shape} is past the limit of {LARGEST_FRAME:,} samples")

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.loops, len(self.transmitters), len(self.receivers), self.samples

    @property
    def channels(self) -> int:
        return len(self.transmitters) * len(self.receivers)

    @property
    def loop_s(self) -> float:
        return (self.idle_s + self.ramp_s) * len(self.transmitters)

    @property
    def wavelength_m(self) -> float:
        """In the middle of the sampled part of the ramp."""
        middle_s = self.adc_start_s + self.samples / 2 / self.sample_rate_hz
        return LIGHT_SPEED / (self.start_hz + self.slope_hz_per_s * middle_s)

    @property
    def range_bins(self) -> int:
        return self.samples if self.sampling == "complex" else self.samples // 2

    @property
    def range_resolution_m(self) -> float:
        return LIGHT_SPEED * self.sample_rate_hz / (2 * self.slope_hz_per_s * self.samples)

    @property
    def max_range_m(self) -> float:
        return self.range_bins * self.range_resolution_m

    @property
    def max_velocity(self) -> float:
        """m/s. Faster targets wrap round."""
        return self.wavelength_m / (4 * self.loop_s)

    @property
    def velocity_resolution(self) -> float:
        return 2 * self.max_velocity / self.loops

    def limits(self) -> str:
        return (
            f"Range: resolution {self.range_resolution_m:.4f} m, up to {self.max_range_m:.2f} m. "
            f"Velocity: resolution {self.velocity_resolution:.4f} m/s, up to ±{self.max_velocity:.2f} m/s."
        )


@dataclass(frozen=True)
class AntennaArray:
    """Positions are (left, up) pairs, looking where the radar looks, in units of `spacing_m`."""

    name: str
    tx: tuple[tuple[float, float], ...]
    rx: tuple[tuple[float, float], ...]
    spacing_m: float | None = None
    """None means half the chirp's wavelength."""
    tx_phase_deg: tuple[float, ...] = ()
    rx_phase_deg: tuple[float, ...] = ()
    """What each antenna adds to an echo from straight ahead. Empty means nothing."""

    def positions(self, chirp: Chirp) -> Array:
        """(channels, 2) virtual antennas in half wavelengths: each transmitter with every receiver."""
        scale = 2 * self.spacing_m / chirp.wavelength_m if self.spacing_m else 1.0
        return scale * self._pair_sums(chirp, np.array(self.tx, float), np.array(self.rx, float))

    def gains(self, chirp: Chirp) -> Array:
        """(channels,) complex."""
        if chirp.corrections:
            return (
                1
                / np.reshape(chirp.corrections, (-1, 4))[np.ix_(chirp.transmitters, chirp.receivers)].ravel()
            )
        tx = np.radians(self.tx_phase_deg or [0] * len(self.tx))
        rx = np.radians(self.rx_phase_deg or [0] * len(self.rx))
        return np.exp(1j * self._pair_sums(chirp, tx, rx))

    def _pair_sums(self, chirp: Chirp, tx: Array, rx: Array) -> Array:
        if max(chirp.transmitters) >= len(tx) or max(chirp.receivers) >= len(rx):
            raise InputError(
                f"the chirp uses TX{max(chirp.transmitters) + 1} and RX{max(chirp.receivers) + 1}, but "
                f"{self.name} has {len(tx)} transmitters and {len(rx)} receivers; name the right board"
            )
        return np.array([tx[t] + rx[r] for t in chirp.transmitters for r in chirp.receivers])


@dataclass(frozen=True, eq=False)
class AdcFrame:
    time_ns: int
    """The start of its first chirp."""
    samples: Array
    """complex64, of `Chirp.shape`: loops, transmitters, receivers, samples. Phase grows with range."""
    lost: Array | None = None
    """(loops, transmitters) bool, the chirps of which samples are missing. None means a whole frame."""
