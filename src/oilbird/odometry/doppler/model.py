"""How noisy a rig's sensors are, and how abruptly it can move. Both follow the range of its radars."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler import state
from oilbird.odometry.doppler.settings import DopplerSettings
from oilbird.sensors import Imu, PointRadar

GRAVITY = 9.80665
SHORT_RANGE_M = 30.0
IMU_MOUNT_RAD, FOUND_MOUNT_RAD = 0.02, 0.04  # between a radar and an IMU: as stated, and as estimated


@dataclass(frozen=True)
class SensorClass:
    scale: float
    """The size of the scene, where a car's radar has 1."""
    range_m: float
    azimuth_deg: float
    elevation_deg: float
    doppler_mps: float
    """These four are standard deviations of one detection."""
    map_weight: float
    beside_gyro: float
    """The share of that weight which is left beside a gyro. A landmark's error is the same in each scan that
    meets it, and taken for fresh evidence it would teach the gyro a false bias."""
    near_m: float
    """Nearer detections count for less: they are low clutter, and their heights distort their bearings."""
    shared_rad: float
    """The error of bearing that all of a scan's detections have in common."""
    mount_rad: float
    vehicle_m: float
    """Points whose ranges spread less than this may all be of one moving thing."""
    cell_m: float
    memory_m: float
    free: tuple[float, ...]
    """The random walks of velocity and rate where no IMU measures them, per √s."""
    drift: tuple[float, ...]
    """Of the local map, along and about each axis, per √m."""


AUTOMOTIVE = SensorClass(
    scale=1.0,
    range_m=0.2,
    azimuth_deg=0.6,
    elevation_deg=1.5,
    doppler_mps=0.05,
    map_weight=3.0,
    beside_gyro=0.01,
    near_m=35.0,
    shared_rad=5e-4,
    mount_rad=0.008,
    vehicle_m=14.0,
    cell_m=2.0,
    memory_m=100.0,
    free=(2, 2, 0.5, 0.05, 0.05, 0.3),
    drift=(0.04, 0.04, 0.03, 5e-4, 5e-4, 1.5e-4),
)
SINGLE_CHIP = SensorClass(
    scale=0.25,
    range_m=0.08,
    azimuth_deg=4.0,
    elevation_deg=5.0,
    doppler_mps=0.06,
    map_weight=1.0,
    beside_gyro=1.0,
    near_m=0.0,
    shared_rad=1e-2,
    mount_rad=0.03,
    vehicle_m=1.5,
    cell_m=0.75,
    memory_m=30.0,
    free=(1, 1, 1, 1, 1, 1),
    drift=(0.007, 0.007, 0.007, 2e-3, 2e-3, 2e-3),
)

# Kernels take these as arrays of one record, which Numba recognises faster than tuples.
_RADAR_NUMBERS = (
    *("range", "azimuth", "elevation", "doppler"),  # standard deviations of one detection
    *("shared_speed", "shared_share", "shared_position", "shared_angle"),  # and of a whole scan
    *("min_range", "near", "map_weight"),
)
_MOTION_NUMBERS = ("gyro", "gyro_walk", "force", "force_walk")  # noise densities and bias walks
RADAR = np.dtype(
    [("position", "f8", 3), *((name, "f8") for name in _RADAR_NUMBERS), ("flat", "?")], align=True
)
MOTION = np.dtype(
    [
        *((name, "f8", 6) for name in ("free", "drift", "axes")),  # `axes` is 1 for each that can move
        *((name, "f8") for name in _MOTION_NUMBERS),
        ("use_force", "?"),
    ],
    align=True,
)


def class_of(*radars: PointRadar) -> SensorClass:
    return SINGLE_CHIP if max(radar.max_range_m for radar in radars) < SHORT_RANGE_M else AUTOMOTIVE


def radar_model(radar: PointRadar, origin: Array, use_force: bool) -> Array:
    """`origin` is that of the filter's frame, in the body."""
    model, usual = np.zeros(1, RADAR), class_of(radar)
    model["position"], model["flat"] = radar.T_body_sensor[:3, 3] - origin, not radar.elevation
    model["range"] = radar.range_sigma_m or usual.range_m
    model["azimuth"] = np.radians(radar.azimuth_sigma_deg or usual.azimuth_deg)
    model["elevation"] = np.radians(radar.elevation_sigma_deg or usual.elevation_deg)
    model["doppler"] = radar.doppler_sigma_mps or usual.doppler_mps
    # Doppler errors do not average out over a scan. Trusted too far, they bend the heading.
    model["shared_speed"], model["shared_share"] = 0.02, 0.003 if use_force else 0.012
    model["shared_position"], model["shared_angle"] = 0.03, usual.shared_rad
    model["min_range"], model["near"], model["map_weight"] = usual.scale, usual.near_m, usual.map_weight
    return model


def motion_model(usual: SensorClass, spatial: bool, imu: Imu | None, use_force: bool) -> Array:
    model = np.zeros(1, MOTION)
    model["axes"] = axes = np.array([1, 1, spatial, spatial, spatial, 1])
    model["free"], model["drift"] = axes * usual.free, axes * usual.drift
    model["use_force"] = use_force
    if imu:
        model["gyro"], model["gyro_walk"] = imu.gyro_noise_density, imu.gyro_bias_walk
        model["force"], model["force_walk"] = 0.008, 2e-3
    return model


def first_covariance(
    usual: SensorClass, motion: Array, radars: int, imu: Imu | None, settings: DopplerSettings
) -> Array:
    axes, use_force = motion["axes"][0], bool(motion["use_force"][0])
    sigmas = np.zeros(state.MOUNTS + 3 * radars)
    # The map may lie askew of the body, or it would vouch for the mounts that it was drawn with.
    sigmas[state.MAP : state.MAP + 6] = axes * np.repeat([0.1 * usual.scale, 0.05], 3)
    sigmas[state.VELOCITY : state.VELOCITY + 6] = axes * [1, 1, 1, 0.1, 0.1, 0.2]
    sigmas[state.GYRO_BIAS : state.GYRO_BIAS + 3] = axes[3:] * 0.01
    sigmas[state.FORCE_BIAS : state.FORCE_BIAS + 3] = 0.1
    sigmas[[state.AXLE, state.SLIP, state.CRAB, state.SQUAT]] = 1.5, 0.005, 0.02, 0.02
    if use_force:
        sigmas[state.ODOM + 3 : state.ODOM + 5] = 0.15  # the first samples may have been taken while braking
        sigmas[state.LAG] = 0.03 * settings.self_calibrate
    covariance = np.diag(sigmas**2)
    # Only an accelerometer can tell a turn of all the mounts together from a turn of the body.
    apart = np.eye(radars) - (0 if use_force else 1 / radars)
    mount_rad = usual.mount_rad
    if imu and use_force:
        mount_rad = max(mount_rad, IMU_MOUNT_RAD if imu.mount_known else FOUND_MOUNT_RAD)
    mount = np.diag(axes[3:] * mount_rad**2 * settings.self_calibrate)
    covariance[state.MOUNTS :, state.MOUNTS :] = np.kron(apart, mount)
    return covariance
