"""Oxford Radar RobotCar. It has no raw gyro: gps/ins.csv is a fused solution."""

from functools import partial
from pathlib import Path

import numpy as np

from oilbird.formats.folders import drive_root, first_existing, note_absent, timed_images
from oilbird.formats.polar_image import PolarLayout
from oilbird.formats.polar_recording import PolarRecording, PolarSource
from oilbird.formats.recording import Recording, Request, noting_damage
from oilbird.formats.table import read_table
from oilbird.formats.trajectories import read_gnss
from oilbird.sensors import SpinningRadar

# The bin size is the SDK's. The others are where self-calibration settles for this model, the CTS350-X.
RADAR = SpinningRadar(metres_per_bin=0.0432, range_offset_m=-0.39, doppler_beta_s=0.049)
LAYOUT = PolarLayout(header=True, header_flag="valid", stamped_at="start")

_INDEX = "radar.timestamps"
_REFERENCE = "gt/radar_odometry.csv"


def recognises(path: Path) -> bool:
    root = drive_root(path, "radar")
    return root is not None and bool("radar-oxford" in root.name or first_existing(root, _INDEX, _REFERENCE))


def read(path: Path, request: Request) -> Recording:
    root = drive_root(path, "radar") or path
    notes: list[str] = []
    images, stamps_ns = timed_images(root / "radar", notes)
    if index := first_existing(root, _INDEX):
        with noting_damage(notes, "index of scans"):
            note_absent(notes, index, len(np.setdiff1d(read_table(index).times_ns(), stamps_ns)))
    gps = first_existing(root, "gps/gps.csv")
    source = PolarSource(
        "Oxford Radar RobotCar",
        root,
        images,
        stamps_ns,
        RADAR,
        LAYOUT,
        notes,
        read_gnss=partial(read_gnss, gps) if gps else None,
        reference_file=first_existing(root, _REFERENCE),
    )
    return PolarRecording(source, request)
