"""Writes a drive as a Boreas recording."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.geometry import format_time, se2
from oilbird.sensors import PolarScan
from oilbird.simulate.drive import Drive
from oilbird.simulate.folders import filling
from oilbird.simulate.spinning import BEAMS, RadarModel, beam_delays_s

TRIANGULAR_RADAR = RadarModel(bins=4572, metres_per_bin=0.04381, triangular_chirp=True)
"""The radar of the later Boreas drives, out to 200 m."""

_ENCODER_COUNTS = 5600
_HEADER = np.dtype([("time_us", "<i8"), ("encoder", "<u2"), ("chirp", "u1")])
_POSE_COLUMNS = (
    "GPSTime,easting,northing,altitude,vel_east,vel_north,vel_up,"
    "roll,pitch,heading,angvel_z,angvel_y,angvel_x"
)
_IMU_COLUMNS = "GPSTime,angvel_z,angvel_y,angvel_x,accelz,accely,accelx"


def write_boreas(drive: Drive, folder: StrPath, on_scan: Callable[[], object] = lambda: None) -> None:
    """Fill a new or empty folder. A failure or an interruption leaves no part of the recording."""
    _check_radar(drive.conditions.radar)
    with filling(folder) as draft:
        (draft / "applanix").mkdir()
        (draft / "radar").mkdir()
        _write_poses(drive, draft / "applanix" / "radar_poses.csv")
        if drive.conditions.imu:
            _write_imu(drive, draft / "applanix" / "imu_raw.csv")
        for scan in drive.scans():
            _write_scan(scan, draft / "radar")
            on_scan()


def _check_radar(radar: RadarModel) -> None:
    """The format does not store the geometry of the bins: readers know it from the date."""
    known = TRIANGULAR_RADAR if radar.triangular_chirp else RadarModel()
    if (radar.metres_per_bin, radar.range_offset_m) != (known.metres_per_bin, known.range_offset_m):
        raise InputError(
            f"a Boreas recording with this chirp has bins of {known.metres_per_bin} m and an offset of "
            f"{known.range_offset_m} m; use those, or stream the drive"
        )


def _write_scan(scan: PolarScan, folder: Path) -> None:
    time_us = scan.time_ns // 1000
    header = np.zeros(BEAMS, _HEADER)
    header["time_us"] = time_us + np.rint(beam_delays_s(np.arange(BEAMS)) * 1e6).astype(np.int64)
    header["encoder"] = np.rint(-scan.azimuths / (2 * np.pi) * _ENCODER_COUNTS)
    header["chirp"] = 255 if scan.chirp_signs is None else np.where(scan.chirp_signs > 0, 255, 0)
    image = np.hstack([header.view(np.uint8).reshape(BEAMS, -1), scan.power])
    # OpenCV's default PNG settings are its fastest. Python writes the file, so that a full disk raises.
    (folder / f"{time_us}.png").write_bytes(cv2.imencode(".png", image)[1].tobytes())


def _write_poses(drive: Drive, path: Path) -> None:
    """Boreas's radar frame has z down: a roll of π, and a left turn is a negative rate."""
    poses, rates = (drive.route.pose(drive.scan_times_s, order).tolist() for order in (0, 1))
    with path.open("w", encoding="utf-8") as file:
        print(_POSE_COLUMNS, file=file)
        for time_ns, (x, y, heading), (vx, vy, turn) in zip(
            drive.reference().times_ns, poses, rates, strict=True
        ):
            row = (time_ns // 1000, x, y, 0, vx, vy, 0, np.pi, 0, se2.wrap(heading), -turn, 0, 0)
            print(*row, sep=",", file=file)


def _write_imu(drive: Drive, path: Path) -> None:
    """The raw IMU's x points backwards, its y left and its z up."""
    with path.open("w", encoding="utf-8") as file:
        print(_IMU_COLUMNS, file=file)
        for sample in drive.imu_samples():
            assert sample.acceleration is not None
            (wx, wy, wz), (ax, ay, az) = sample.angular_velocity.tolist(), sample.acceleration.tolist()
            print(format_time(sample.time_ns), wz, wy, -wx, az, ay, -ax, sep=",", file=file)
