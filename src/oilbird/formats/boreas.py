"""Boreas and Boreas Road Trip."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.folders import drive_root, first_existing, timed_images
from oilbird.formats.logs import ImuLog
from oilbird.formats.polar_image import PolarLayout
from oilbird.formats.polar_recording import PolarRecording, PolarSource
from oilbird.formats.recording import Recording, Request, noting_damage
from oilbird.formats.table import read_table
from oilbird.formats.trajectories import read_gnss
from oilbird.geometry import Array
from oilbird.sensors import GnssTrack, Imu, SpinningRadar

RADAR = SpinningRadar(metres_per_bin=0.0596, range_offset_m=-0.31, doppler_beta_s=0.049)
FINER_METRES_PER_BIN = 0.04381
FINER_BINS_AFTER_NS = 1632182400 * 10**9
CHIRP_FLAG_AFTER_NS = 1733248400 * 10**9
IMU = Imu(gyro_noise_density=1e-4, gyro_bias_walk=2e-6)

_DMU = "imu/dmu_imu.csv"
# Never applanix/imu.csv, which is derived from the reference.
_APPLANIX_IMU = "applanix/imu_raw.csv"
_T_UP_DOWN = np.diag([1.0, -1.0, -1.0, 1.0])
"""The data set's radar frame has y right and z down."""
_HALF_GRAVITY = 4.9


def recognises(path: Path) -> bool:
    root = drive_root(path, "radar")
    if root is None:
        return False
    named = root.name.startswith(("boreas-20", "boreas-objects"))
    return named or bool(first_existing(root, "applanix", "calib/T_radar_lidar.txt", _DMU))


def read(path: Path, request: Request) -> Recording:
    root = drive_root(path, "radar") or path
    notes: list[str] = []
    images, stamps_ns = timed_images(root / "radar", notes)
    radar = RADAR
    if stamps_ns[0] > FINER_BINS_AFTER_NS:
        radar = replace(radar, metres_per_bin=FINER_METRES_PER_BIN)
    if calibration := first_existing(root, "calib/misc_calibrations.yaml"):
        with noting_damage(notes, "radar's calibration"):
            radar = _calibrated(radar, calibration)
    layout = PolarLayout(header=True, header_flag="chirp" if stamps_ns[0] > CHIRP_FLAG_AFTER_NS else "unused")
    read_imu = _read_dmu if (root / _DMU).exists() else _read_applanix_imu
    gps = first_existing(root, "applanix/gps_post_process.csv")
    source = PolarSource(
        "Boreas",
        root,
        images,
        stamps_ns,
        radar,
        layout,
        notes,
        read_imu=partial(read_imu, root, notes) if first_existing(root, _DMU, _APPLANIX_IMU) else None,
        read_gnss=partial(_read_gnss, gps) if gps else None,
        reference_file=first_existing(root, "applanix/radar_poses.csv"),
    )
    return PolarRecording(source, request)


def _calibrated(radar: SpinningRadar, path: Path) -> SpinningRadar:
    import yaml

    try:
        stated = yaml.safe_load(path.read_bytes()) or {}
        if "radar_offset" in stated:
            radar = replace(radar, range_offset_m=float(stated["radar_offset"]))
        if "radar_doppler_beta" in stated:
            radar = replace(radar, doppler_beta_s=float(stated["radar_doppler_beta"]))
        return radar
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{path} should give radar_offset and radar_doppler_beta as numbers") from error


def _read_dmu(root: Path, notes: list[str]) -> ImuLog:
    table = read_table(root / _DMU)
    values = table.numbers(1, 2, 3, 4, 5, 6)
    sensor = replace(IMU, T_body_sensor=_dmu_mount(root / "calib", notes))
    return ImuLog(table.path, table.times_ns(), values[:, :3], values[:, 3:], sensor)


def _read_applanix_imu(root: Path, notes: list[str]) -> ImuLog:
    """Its x points backwards and its y left, which puts z down.

    The data set's notes say up and its authors' STEAM and DRO say down, so gravity decides.
    """
    table = read_table(root / _APPLANIX_IMU)
    values = table.numbers(3, 2, 1, 6, 5, 4)
    z_up = np.median(values[:, 5]) > _HALF_GRAVITY
    values *= np.tile([-1, 1, 1 if z_up else -1], 2)
    return ImuLog(table.path, table.times_ns(), values[:, :3], values[:, 3:], IMU)


def _dmu_mount(calib: Path, notes: list[str]) -> Array:
    with noting_damage(notes, "gyro's calibration"):
        T_radar_lidar, T_applanix_lidar, T_applanix_dmu = (
            _read_transform(calib / f"T_{frames}.txt")
            for frames in ("radar_lidar", "applanix_lidar", "applanix_dmu")
        )
        return _T_UP_DOWN @ T_radar_lidar @ np.linalg.inv(T_applanix_lidar) @ T_applanix_dmu
    notes.append("The gyro's z axis is assumed to point down, as on the Boreas vehicle.")
    return _T_UP_DOWN


def _read_transform(path: Path) -> Array:
    matrix = read_table(path).numbers()
    if matrix.shape != (4, 4) or abs(np.linalg.det(matrix) - 1) > 0.01:
        raise InputError(f"{path} should hold a rigid 4 × 4 transform")
    return matrix


def _read_gnss(path: Path) -> GnssTrack:
    track = read_gnss(path)
    angles = track.latitude_longitude_altitude[:, :2]
    if np.abs(angles).max() <= np.pi:  # as degrees, that would be the Gulf of Guinea
        np.degrees(angles, out=angles)
    return track
