"""Frames of point targets, and the bytes that TI's tools would save of them."""

import struct
from dataclasses import replace

import numpy as np

from oilbird.chirp import AdcFrame, Chirp
from oilbird.formats.ti import BOARDS
from oilbird.simulate.adc import AdcRenderer, digitise

CHIRP = Chirp(
    start_hz=60e9,
    slope_hz_per_s=60e12,
    idle_s=30e-6,
    adc_start_s=6e-6,
    ramp_s=60e-6,
    sample_rate_hz=2.5e6,
    samples=128,
    loops=64,
    frame_period_s=0.05,
    transmitters=(0, 1, 2),
)
SMALL = replace(CHIRP, samples=64, loops=8, transmitters=(0, 2))
ODS = BOARDS["iwr6843ods"]


def direction(azimuth_deg, elevation_deg=0.0):
    a, e = np.radians([azimuth_deg, elevation_deg])
    return np.array([np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e)])


def frame_of(targets, chirp=CHIRP, array=ODS, noise=10.0, seed=0):
    """Each target is (range, azimuth, elevation, radial velocity, amplitude)."""
    units = np.array([direction(*target[1:3]) for target in targets]).reshape(-1, 3)
    ranges, _, _, speeds, amplitudes = np.reshape(targets, (-1, 5)).T
    starts = ranges - speeds * chirp.loops * chirp.loop_s / 2
    samples = AdcRenderer(chirp, array).render(units * starts[:, None], units * speeds[:, None], amplitudes)
    return AdcFrame(0, digitise(samples, noise, np.random.default_rng(seed)))


def packets(data, with_length=True):
    def packet(start):
        body = data[start : start + 1456]
        length = struct.pack("<I", len(body)) if with_length else b""
        return struct.pack("<I", start // 1456 + 1) + length + start.to_bytes(6, "little") + body

    return [packet(start) for start in range(0, len(data), 1456)]


def uart_message(number, points):
    """`points` has rows of TI's x, y, z and velocity. Frames are 50 ms apart at 200 MHz."""
    records = struct.pack("<2I", 1, 16 * len(points)) + np.asarray(points, "<f4").tobytes()
    records += struct.pack("<2I", 7, 4 * len(points)) + struct.pack("<2h", 155, 400) * len(points)
    length = -(-(40 + len(records)) // 32) * 32
    header = struct.pack(
        "<8I", 0x03060000, length, 0xA6843, number, number * 10**7 % 2**32, len(points), 2, 0
    )
    return (bytes([2, 1, 4, 3, 6, 5, 8, 7]) + header + records).ljust(length, b"\x0f")
