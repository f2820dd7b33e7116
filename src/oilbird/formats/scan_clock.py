"""When the images in a plain folder were taken: from a list, their names, their headers, or by counting."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.folders import note_absent, times_in_names
from oilbird.formats.imu_table import time_column
from oilbird.formats.png import last_number
from oilbird.formats.polar_image import (
    LONGEST_PERIOD_S,
    SHORTEST_PERIOD_S,
    TURNS_TO_MIDDLE,
    PolarLayout,
    SweepInstant,
    encoder_angles,
    fit_sweep,
    read_beams,
    read_header,
)
from oilbird.formats.table import read_table
from oilbird.geometry import Array
from oilbird.sensors import SpinningRadar

_HEADERS_TRIED = 10


class ScanClock(NamedTuple):
    stamps_ns: Array
    period_s: float
    stamped_at: SweepInstant | None
    """None where nothing shows it."""


class _Sweep(NamedTuple):
    scan: int
    middle_ns: int
    period_s: float


def scan_clock(
    images: list[Path], layout: PolarLayout, index: Path | None, period_s: float | None, notes: list[str]
) -> ScanClock:
    stamps_ns = _listed_stamps(images, index, notes) if index else times_in_names(images)
    sweep = next(_sweeps(images[:_HEADERS_TRIED], layout), None)
    period_s = period_s or (round(sweep.period_s, 6) if sweep else _usual_interval_s(stamps_ns, notes))
    if stamps_ns is None:
        stamps_ns = _counted_stamps(images, period_s)
        if sweep is None:
            notes.append(f"The scans have no times, so they are put {period_s:g} s apart, from 0.")
            return ScanClock(stamps_ns, period_s, "middle")
        stamps_ns += sweep.middle_ns - stamps_ns[sweep.scan]
        # This decodes every image. One without stamps is placed by counting from the last that has them.
        for scan, middle_ns, _ in _sweeps(images, layout):
            stamps_ns[scan:] += middle_ns - stamps_ns[scan]
    turns = (sweep.middle_ns - stamps_ns[sweep.scan]) / 1e9 / period_s if sweep else np.inf
    stamped_at = next((at for at, usual in TURNS_TO_MIDDLE.items() if abs(turns - usual) <= 0.25), None)
    return ScanClock(stamps_ns, period_s, stamped_at)


def _sweeps(images: list[Path], layout: PolarLayout) -> Iterator[_Sweep]:
    for scan, image in enumerate(images if layout.header else []):
        try:
            header = read_header(read_beams(image, layout))
        except InputError:
            continue
        angles = encoder_angles(header, layout)
        if angles is not None and (fit := fit_sweep(header["stamp"], angles)):
            yield _Sweep(scan, *fit)


def _usual_interval_s(stamps_ns: Array | None, notes: list[str]) -> float:
    if stamps_ns is not None and len(stamps_ns) > 2:
        interval_s = round(float(np.median(np.diff(stamps_ns))) / 1e9, 6)
        if SHORTEST_PERIOD_S < interval_s < LONGEST_PERIOD_S:
            notes.append(f"A turn is assumed to take the usual {interval_s:g} s between scans (period_s).")
            return interval_s
    notes.append(f"A turn is assumed to take {SpinningRadar.period_s:g} s (period_s).")
    return SpinningRadar.period_s


def _frame_numbers(images: list[Path]) -> Array:
    numbers = np.array([float(last_number(image) or 0) for image in images])
    return numbers if (np.diff(numbers) > 0).all() else np.arange(len(images))


def _counted_stamps(images: list[Path], period_s: float) -> Array:
    """A number missing from the names is a missing turn."""
    steps = np.diff(_frame_numbers(images))
    turns = np.maximum(np.round(steps / np.percentile(steps, 50, method="lower")), 1) if len(steps) else steps
    return np.r_[0, np.cumsum(turns)].astype(np.int64) * round(period_s * 1e9)


def _listed_stamps(images: list[Path], index: Path, notes: list[str]) -> Array:
    """The file has a time on each line, perhaps after a frame number."""
    table = read_table(index)
    frames = _frame_numbers(images)
    column, listed_frames = time_column(table), np.arange(len(table)) + min(frames[0], 1)
    numbered = table.width > 1 and column != 0 and 1 in np.diff(table.numbers(0)[:, 0])
    if numbered:
        listed_frames = table.numbers(0)[:, 0]
    elif column is None and table.find("frame", "index", "id", "scan") == 0:
        raise InputError(f"{index} holds frame numbers but no times; add a column called 'time'")
    listed_ns = table.times_ns(column or int(numbered))

    row_of_frame = {frame: row for row, frame in enumerate(listed_frames)}
    matched = row_of_frame.keys() >= set(frames)
    if len(table) == len(images) and not (numbered and matched):
        return listed_ns
    if (named_ns := times_in_names(images)) is not None:
        note_absent(notes, index, len(np.setdiff1d(listed_ns, named_ns)))
        return named_ns
    # Without frame numbers, a first image called 2 could be on the second line or the third.
    if not matched or not (numbered or frames[0] <= 1):
        raise InputError(f"{index} has {len(table)} times for {len(images)} images; give one for each")
    note_absent(notes, index, len(table) - len(images))
    return listed_ns[[row_of_frame[frame] for frame in frames]]
