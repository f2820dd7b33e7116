"""MulRan, as downloaded or as arranged for its file player, with native or Oxford-form images."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.folders import drive_root, first_existing, timed_images
from oilbird.formats.logs import ImuLog, track_from_fixes
from oilbird.formats.png import numbered_images
from oilbird.formats.polar_image import HEADER, PolarLayout, first_readable
from oilbird.formats.polar_recording import PolarRecording, PolarSource
from oilbird.formats.recording import Recording, Request
from oilbird.formats.table import read_table
from oilbird.sensors import GnssTrack, SpinningRadar

_COS, _SIN = np.cos(np.radians(0.9)), np.sin(np.radians(0.9))
RADAR = SpinningRadar(
    metres_per_bin=0.0595238,
    range_offset_m=-0.31,  # these two are Boreas's, which has the same model, the CIR204-H
    doppler_beta_s=0.049,
    T_body_sensor=np.array([[_COS, -_SIN, 0, 1.5], [_SIN, _COS, 0, -0.04], [0, 0, 1, 1.97], [0, 0, 0, 1]]),
)
NATIVE_LAYOUT = PolarLayout(beams="columns", stamped_at="end")
OXFORD_FORM_LAYOUT = replace(NATIVE_LAYOUT, beams="rows", header=True, header_flag="valid")

_BEAMS, _BINS = 400, 3360
# Oxford's form comes first because it has each beam's angle and time.
_IMAGE_FOLDERS = [
    f"{parent}{name}"
    for name in ("polar_oxford_form", "oxford_form", "polar")
    for parent in ("sensor_data/radar/", "sensor_data/", "radar/", "")
]
_OWN_FILES = ("sensor_data", "data_stamp.csv", "global_pose.csv", "xsens_imu.csv", "polar_oxford_form")


def recognises(path: Path) -> bool:
    if not (found := _locate(path)):
        return False
    root, folder = found
    if folder.name == "polar_oxford_form" or first_existing(root, *_OWN_FILES):
        return True
    # Anyone may call a folder "polar", so the images must be MulRan's in name and size.
    images = [image for image in numbered_images(folder) if len(image.stem) == 19]
    try:
        return bool(images) and first_readable(images).shape in {
            (_BINS, _BEAMS),
            (_BEAMS, _BINS + HEADER.itemsize),
        }
    except InputError:
        return False


def read(path: Path, request: Request) -> Recording:
    root, folder = _locate(path) or (path, path)
    notes: list[str] = []
    images, stamps_ns = timed_images(folder, notes)
    rows, columns = first_readable(images).shape
    imu, gps = (first_existing(root, name, f"sensor_data/{name}") for name in ("xsens_imu.csv", "gps.csv"))
    source = PolarSource(
        "MulRan",
        root,
        images,
        stamps_ns,
        RADAR,
        OXFORD_FORM_LAYOUT if rows == _BEAMS != columns else NATIVE_LAYOUT,
        notes,
        read_imu=partial(_read_imu, imu) if imu else None,
        read_gnss=partial(_read_gnss, gps) if gps else None,
        reference_file=first_existing(root, "global_pose.csv", "sensor_data/global_pose.csv"),
        body_is_radar=False,
    )
    return PolarRecording(source, request)


def _locate(path: Path) -> tuple[Path, Path] | None:
    return next(((root, root / name) for name in _IMAGE_FOLDERS if (root := drive_root(path, name))), None)


def _read_imu(path: Path) -> ImuLog:
    table = read_table(path)
    if table.width < 17:
        raise InputError(f"{path} has {table.width} columns; only the form with 17 holds angular velocities")
    values = table.numbers(*range(8, 14))
    return ImuLog(path, table.times_ns(), values[:, :3], values[:, 3:])


def _read_gnss(path: Path) -> GnssTrack:
    table = read_table(path)
    values = table.numbers(1, 2, 3, 4, 8)
    return track_from_fixes(path, table.times_ns(), values[:, :3], values[:, 3:])
