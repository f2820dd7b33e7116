"""A plain folder of polar images from any spinning radar, described by a rig file."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.folders import note_absent, scan_images, times_in_names
from oilbird.formats.imu_table import read_imu_table, time_column
from oilbird.formats.png import last_number, numbered_images
from oilbird.formats.polar_image import (
    LONGEST_PERIOD_S,
    SHORTEST_PERIOD_S,
    TURNS_TO_MIDDLE,
    BeamAxis,
    PolarLayout,
    encoder_angles,
    first_readable,
    fit_sweep,
    read_header,
)
from oilbird.formats.polar_recording import PolarRecording, PolarSource, StatedRig, layout_table
from oilbird.formats.recording import IncompleteRigError, Recording, Request
from oilbird.formats.rig_file import RadarTable, rig_tables
from oilbird.formats.table import read_table
from oilbird.formats.trajectories import read_gnss
from oilbird.geometry import Array
from oilbird.sensors import Rig, SpinningRadar

_IMAGE_FOLDERS = ("radar", "polar", "scans", "images")
_TIME_FILES = ("timestamps", "times")
_REFERENCE_FILES = ("reference", "groundtruth", "ground_truth", "gt")
_USUAL_BEAMS = 400


def recognises(path: Path) -> bool:
    return bool(numbered_images(_locate(path)[1]))


def read(path: Path, request: Request) -> Recording:
    root, folder = _locate(path)
    notes: list[str] = []
    images = scan_images(folder, notes)
    stated = StatedRig.find(request, root, folder)
    radar = stated.whole.radars[stated.name] if stated.whole else stated.radar.override(SpinningRadar(np.nan))
    layout = _layout(images, stated.radar, notes)

    def find(*stems: str) -> Path | None:
        return _find_table(root, stems) or _find_table(folder, stems)

    stamps_ns = _listed_stamps(images, find(*_TIME_FILES), notes)
    sweep = _first_sweep(images, layout) if layout.header else None
    if not stated.whole and not stated.radar.period_s:
        radar = replace(radar, period_s=sweep[2] if sweep else _period_s(stamps_ns, notes))
    if stamps_ns is None:
        stamps_ns = _counted_stamps(images, radar.period_s)
        if sweep:
            stamps_ns = _header_stamps(images, layout, stamps_ns + sweep[1] - stamps_ns[sweep[0]])
        else:
            notes.append(f"The scans have no times, so they are put {radar.period_s:g} s apart, from 0.")
    elif sweep and abs(turns := (sweep[1] - stamps_ns[sweep[0]]) / 1e9 / sweep[2]) < 1:
        layout = replace(
            layout, stamped_at=min(TURNS_TO_MIDDLE, key=lambda at: abs(TURNS_TO_MIDDLE[at] - turns))
        )
    elif not stated.radar.stamped_at:
        notes.append("Each scan's time is assumed to mark the middle of its sweep (stamped_at).")

    if np.isnan(radar.metres_per_bin):
        tables = rig_tables(Rig({stated.name: radar}))
        tables[f"radar.{stated.name}"] |= {"metres_per_bin": None} | layout_table(layout)
        raise IncompleteRigError(
            f"{folder} holds {len(images)} images from an unknown radar; give its metres_per_bin in "
            f"{stated.file or root / 'rig.toml'} or with --rig. `oilbird info` prints a rig file to start from",
            tables,
            notes,
        )
    imu, gps = find("imu", "gyro"), find("gps", "gnss")
    source = PolarSource(
        "Polar images",
        root,
        images,
        stamps_ns,
        radar,
        layout,
        notes,
        read_imu=partial(read_imu_table, imu, notes) if imu else None,
        read_gnss=partial(read_gnss, gps) if gps else None,
        reference_file=find(*_REFERENCE_FILES),
        body_is_radar=False,
    )
    return PolarRecording(source, request)


def _locate(path: Path) -> tuple[Path, Path]:
    """The recording's folder, and that of its images."""
    if (
        path.name in _IMAGE_FOLDERS
        and (path.parent / "rig.toml").exists()
        and not (path / "rig.toml").exists()
    ):
        return path.parent, path
    return path, max([path, *(path / name for name in _IMAGE_FOLDERS)], key=lambda f: len(numbered_images(f)))


def _find_table(folder: Path, stems: tuple[str, ...]) -> Path | None:
    files = {file.name.lower(): file for file in folder.iterdir()}
    names = (stem + suffix for stem in stems for suffix in (".csv", ".txt", ".tum"))
    return next((files[name] for name in names if name in files), None)


def _layout(images: list[Path], stated: RadarTable, notes: list[str]) -> PolarLayout:
    """What the rig file states, and for the rest what the first image shows."""
    image = first_readable(images)
    rows, columns = image.shape
    layout = stated.override(PolarLayout())
    for beams in get_args(BeamAxis):
        candidate = replace(layout, beams=beams, header=True)
        if stated.header is not False and stated.beams in (None, beams) and _has_header(image, candidate):
            layout = candidate
            break
    if layout.header and not stated.header:
        notes.append("Each beam starts with a time and an encoder count, which are used (header).")
    if not layout.header and not stated.beams:
        if rows == columns:
            raise InputError(
                f"{images[0].parent} holds square images; if they are polar, not Cartesian, "
                'say in the rig file whether beams = "rows" or "columns"'
            )
        beam_count = _USUAL_BEAMS if _USUAL_BEAMS in image.shape else min(image.shape)
        layout = replace(layout, beams="rows" if rows == beam_count else "columns")
        notes.append(f"The images' {beam_count} {layout.beams} are assumed to be the beams (beams).")
    if stated.clockwise is None:
        notes.append(
            "The antenna is assumed to spin clockwise; if turns come out mirrored, set clockwise = false."
        )
    if image.dtype != np.uint8 and not stated.full_scale:
        # Many sensors fill only the low bits, and dropping the low byte would leave nothing.
        layout = replace(layout, full_scale=2 ** max(int(image.max()).bit_length(), 8) - 1)
        notes.append(
            f"The 16-bit images are assumed to hold logarithmic power up to {layout.full_scale} (full_scale)."
        )
    return layout


def _has_header(image: Array, layout: PolarLayout) -> bool:
    """Echoes do not happen to count one turn, with sound stamps or without ever resting."""
    header = read_header(image if layout.beams == "rows" else image.T)
    angles = encoder_angles(header, layout)
    return angles is not None and bool(fit_sweep(header["stamp"], angles) or (np.diff(angles) > 0).all())


def _sweep(image: Path, layout: PolarLayout) -> tuple[int, float] | None:
    with suppress(InputError):
        pixels = first_readable([image])
        header = read_header(pixels if layout.beams == "rows" else pixels.T)
        if (angles := encoder_angles(header, layout)) is not None:
            return fit_sweep(header["stamp"], angles)
    return None


def _first_sweep(images: list[Path], layout: PolarLayout) -> tuple[int, int, float] | None:
    """The index, middle and period of an early scan whose header has sound stamps."""
    return next(
        ((k, *sweep) for k, image in enumerate(images[:10]) if (sweep := _sweep(image, layout))), None
    )


def _header_stamps(images: list[Path], layout: PolarLayout, expected_ns: Array) -> Array:
    """This decodes every image. One without stamps is placed by counting from the last that had them."""
    stamps_ns, lateness_ns = expected_ns.copy(), 0
    for index, image in enumerate(images):
        if sweep := _sweep(image, layout):
            lateness_ns = sweep[0] - expected_ns[index]
        stamps_ns[index] += lateness_ns
    return stamps_ns


def _period_s(stamps_ns: Array | None, notes: list[str]) -> float:
    if stamps_ns is not None and len(stamps_ns) > 2:
        interval_s = round(float(np.median(np.diff(stamps_ns))) / 1e9, 6)
        if SHORTEST_PERIOD_S < interval_s < LONGEST_PERIOD_S:
            notes.append(
                f"A turn is assumed to take {interval_s:g} s, the usual time between scans (period_s)."
            )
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


def _listed_stamps(images: list[Path], index: Path | None, notes: list[str]) -> Array | None:
    """From a file with a time on each line, perhaps after a frame number, or else from the images' names."""
    named_ns = times_in_names(images)
    if index is None:
        return named_ns
    table = read_table(index)
    frames = _frame_numbers(images)
    first_column = table.numbers(0)[:, 0] if table.width > 1 and time_column(table) != 0 else None
    numbered = first_column is not None and np.isin(frames, first_column).all()
    listed_ns = table.times_ns(time_column(table) or int(numbered))
    if first_column is not None and numbered:
        rows = np.argsort(first_column)[np.searchsorted(np.sort(first_column), frames)]
    elif len(table) == len(images):
        return listed_ns
    elif named_ns is not None:
        note_absent(notes, index, len(np.setdiff1d(listed_ns, named_ns)))
        return named_ns
    elif frames[0] in (0, 1) and frames[-1] - frames[0] < len(table):
        rows = (frames - frames[0]).astype(int)
    else:
        raise InputError(
            f"{index} has {len(table)} times for {len(images)} images; give one for each, in order"
        )
    note_absent(notes, index, len(table) - len(rows))
    return listed_ns[rows]
