"""From the pixels of a polar image to a scan."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.png import read_grey
from oilbird.geometry import Array
from oilbird.sensors import PolarScan

BeamAxis = Literal["rows", "columns"]
HeaderFlag = Literal["unused", "valid", "chirp"]
SweepInstant = Literal["start", "middle", "end"]

HEADER = np.dtype([("stamp", "<i8"), ("encoder", "<u2"), ("flag", "u1")])
TURNS_TO_MIDDLE: dict[SweepInstant, float] = {"start": 0.5, "middle": 0.0, "end": -0.5}
MIN_SIDE = 16
# The range spans less than a factor of 1000, so it tells microsecond stamps from nanosecond ones.
SHORTEST_PERIOD_S, LONGEST_PERIOD_S = 0.02, 5.0


@dataclass(frozen=True)
class PolarLayout:
    """How scans are stored. The fields are keys of the rig file, and docs/formats.md describes them."""

    beams: BeamAxis = "rows"
    clockwise: bool = True
    first_beam_deg: float = 0.0
    header: bool = False
    header_flag: HeaderFlag = "unused"
    encoder_counts: int = 5600
    stamped_at: SweepInstant = "middle"
    full_scale: int = 65535


def read_scan(path: Path, layout: PolarLayout, stated_time_ns: int) -> PolarScan:
    pixels = read_beams(path, layout, one_of_many=True)
    time_ns, period_s, chirp_signs = stated_time_ns, None, None
    if layout.header:
        header = read_header(pixels)
        angles = encoder_angles(header, layout)
        if angles is None:
            raise InputError(f"{path} has no turn of encoder angles in its header")
        if sweep := fit_sweep(header["stamp"], angles):
            middle_ns, period_s = sweep
            # A stamp of the middle needs no refining, and the data set's reference carries the same one.
            if layout.stamped_at != "middle" and abs(middle_ns - time_ns) < 1.5e9 * period_s:
                time_ns = middle_ns
        pixels = pixels[:, HEADER.itemsize :]
        flagged = header["flag"] == 255
        if layout.header_flag == "chirp":
            chirp_signs = np.where(flagged, 1.0, -1.0)
        elif layout.header_flag == "valid" and flagged.any():
            pixels[~flagged] = 0  # blanked, not dropped, so that the middle beam stays in the middle
    else:
        angles = np.linspace(0, 2 * np.pi, len(pixels), endpoint=False)
    if pixels.dtype != np.uint8:
        pixels = np.minimum(pixels * np.float32(255 / layout.full_scale) + 0.5, 255)
    azimuths = np.radians(layout.first_beam_deg) + (-angles if layout.clockwise else angles)
    return PolarScan(time_ns, np.ascontiguousarray(pixels, np.uint8), azimuths, period_s, chirp_signs)


def read_beams(path: Path, layout: PolarLayout, one_of_many: bool = False) -> Array:
    """The image with one beam to a row."""
    import cv2

    image = read_grey(path, one_of_many)
    if min(image.shape) < MIN_SIDE:
        raise InputError(f"{path} is too small for a scan, at {image.shape[1]} x {image.shape[0]} pixels")
    return image if layout.beams == "rows" else cv2.transpose(image)


def read_header(beams: Array) -> Array:
    return beams[:, : HEADER.itemsize].astype(np.uint8, order="C").view(HEADER)[:, 0]


def encoder_angles(header: Array, layout: PolarLayout) -> Array | None:
    """Radians, without a jump where the count wraps. None if they are not about one turn."""
    angles = np.unwrap(header["encoder"] * (2 * np.pi / layout.encoder_counts))
    net_turns = abs(angles[-1] - angles[0]) / (2 * np.pi)
    travelled_turns = np.abs(np.diff(angles)).sum() / (2 * np.pi)
    return angles if net_turns > 0.5 and travelled_turns < 1.5 else None


def fit_sweep(stamps: Array, angles: Array) -> tuple[int, float] | None:
    """The time of the middle of the sweep and the period, or None if the stamps are absurd.

    Beams are stamped as they reach the computer, in bursts, so a line through all beats any one.
    """
    stamped = stamps > 0
    if stamped.sum() < len(stamps) / 2:
        return None
    origin = int(stamps[stamped][0])
    ticks = (stamps[stamped] - origin).astype(float)
    turns = (angles[stamped] - (angles[0] + angles[-1]) / 2) / (2 * np.pi)
    (slope, middle), *_ = np.linalg.lstsq(np.vander(turns, 2), ticks)
    if np.abs(ticks - middle - slope * turns).max() > abs(slope) / 2:
        return None
    for tick_ns in (1, 1000):
        period_s = float(abs(slope)) * tick_ns / 1e9
        middle_ns = origin * tick_ns + round(middle * tick_ns)
        if SHORTEST_PERIOD_S < period_s < LONGEST_PERIOD_S and middle_ns < 2**63:
            return middle_ns, period_s
    return None


def first_readable(images: list[Path]) -> Array:
    """The pixels of a recording's first good image, as stored. If none is good, the first one's error."""
    errors = []
    for image in images:
        try:
            return read_beams(image, PolarLayout())
        except InputError as error:
            errors.append(str(error))
    raise InputError(f"none of the {len(images)} scans can be read: {errors[0]}")
