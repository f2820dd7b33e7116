"""A plain folder of polar images from any spinning radar, described by a rig file."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.cameras import plain
from oilbird.formats.folders import (
    GNSS_TABLES,
    IMU_TABLES,
    REFERENCE_TABLES,
    TIME_TABLES,
    find_table,
    scan_images,
)
from oilbird.formats.imu_table import read_imu_table
from oilbird.formats.png import numbered_images
from oilbird.formats.polar_image import (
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
from oilbird.formats.scan_clock import scan_clock
from oilbird.formats.trajectories import read_gnss
from oilbird.geometry import Array
from oilbird.sensors import Rig, SpinningRadar

_IMAGE_FOLDERS = ("radar", "polar", "scans", "images")
_USUAL_BEAMS = 400


def recognises(path: Path) -> bool:
    return bool(numbered_images(_locate(path)[1]))


def read(path: Path, request: Request) -> Recording:
    if plain.is_a_camera(path, request):
        return plain.read(path, request)
    root, folder = _locate(path)
    notes: list[str] = []
    images = scan_images(folder, notes)
    stated = StatedRig.find(request, root, folder)
    radar = stated.sensor(SpinningRadar(np.nan))
    layout = _layout(images, stated.radar, notes)

    def find(*stems: str) -> Path | None:
        return find_table(root, stems) or find_table(folder, stems)

    period_s = radar.period_s if stated.whole else stated.radar.period_s
    clock = scan_clock(images, layout, find(*TIME_TABLES), period_s, notes)
    radar = replace(radar, period_s=clock.period_s)
    layout = replace(layout, stamped_at=clock.stamped_at or layout.stamped_at)
    if not clock.stamped_at and not stated.radar.stamped_at:
        notes.append("Each scan's time is assumed to mark the middle of its sweep (stamped_at).")

    if np.isnan(radar.metres_per_bin):
        tables = rig_tables(Rig({stated.name: radar}))
        tables[f"radar.{stated.name}"] |= {"metres_per_bin": None} | layout_table(layout)
        raise IncompleteRigError(
            f"{folder} holds {len(images)} images from an unknown radar; give its metres_per_bin in "
            f"{stated.file or root / 'rig.toml'} or with --rig. `oilbird info` prints such a file. "
            "If they are a camera's, give its camera_info YAML file with --rig",
            tables,
            notes,
        )
    imu, gps = find(*IMU_TABLES), find(*GNSS_TABLES)
    source = PolarSource(
        "Polar images",
        root,
        images,
        clock.stamps_ns,
        radar,
        layout,
        notes,
        read_imu=partial(read_imu_table, imu, notes) if imu else None,
        read_gnss=partial(read_gnss, gps) if gps else None,
        reference_file=find(*REFERENCE_TABLES),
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
