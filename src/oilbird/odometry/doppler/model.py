"""How noisy a rig's sensors are, and how abruptly it can move. Both follow the range of its radars."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.doppler import state
from oilbird.odometry.doppler.settings import DopplerSettings
from oilbird.sensors import Imu, PointRadar

GRAVITY = 9.80665
SHORT_RANGE_M = 30.0
T = dict(
    sh=0.012,
    ss=0.02,
    mw=3.0,
    floor=3.0,
    maz=0.7,
    near=35.0,
    sw=1.0,
    occ=1.5,
    sa=5e-4,
    nhc=0.015,
    cw=3e-4,
    force=0.02,
    fwalk=2e-3,
    lag=0.03,
    fb=0.1,
    gb=0.01,
    hind=2.0,
    vert=25.0,
    sharp=0.0,
    b0=0.005,
)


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
    near_m: float
    """Nearer detections count for less: they are low clutter, and their heights distort their bearings."""
    shared_rad: float
    """The error of bearing that all of a scan's detections have in common."""
    mount_rad: float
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
    near_m=35.0,
    shared_rad=5e-4,
    mount_rad=0.008,
    cell_m=2.0,
    memory_m=100.0,
    free=(2, 2, 0.5, 0.05, 0.05, 0.3),
    drift=(0.04, 0.04, 0.05, 2e-3, 2e-3, 1.5e-4),
)
SINGLE_CHIP = SensorClass(
    scale=0.25,
    range_m=0.08,
    azimuth_deg=4.0,
    elevation_deg=5.0,
    doppler_mps=0.06,
    map_weight=1.0,
    near_m=0.0,
    shared_rad=1e-2,
    mount_rad=0.03,
    cell_m=0.75,
    memory_m=30.0,
    free=(1, 1, 1, 1, 1, 1),
    drift=(0.02, 0.02, 0.02, 5e-3, 5e-3, 5e-3),
)

# Kernels take these as arrays of one record, which Numba recognises faster than tuples.
RADAR = np.dtype(
    [
        ("position", "f8", 3),  # from the filter's frame
        *((name, "f8") for name in ("range", "azimuth", "elevation", "doppler")),
        *((name, "f8") for name in ("shared_speed", "shared_share", "shared_position", "shared_angle")),
        *(
            (name, "f8")
            for name in ("min_range", "near", "map_weight", "floor", "sharpen", "map_az", "sw", "occ")
        ),
        ("flat", "?"),
    ],
    align=True,
)
MOTION = np.dtype(
    [
        *((name, "f8", 6) for name in ("free", "drift", "axes")),  # `axes` is 1 for each that can move
        *(
            (name, "f8")
            for name in ("gyro", "gyro_walk", "force", "force_walk", "course_walk", "hindsight_s")
        ),
        ("use_force", "?"),
    ],
    align=True,
)


def class_of(*radars: PointRadar) -> SensorClass:
    return SINGLE_CHIP if max(radar.max_range_m for radar in radars) < SHORT_RANGE_M else AUTOMOTIVE


def radar_model(radar: PointRadar, origin: Array) -> Array:
    model, usual = np.zeros(1, RADAR), class_of(radar)
    model["position"], model["flat"] = radar.T_body_sensor[:3, 3] - origin, not radar.elevation
    model["range"] = radar.range_sigma_m or usual.range_m
    model["azimuth"] = np.radians(radar.azimuth_sigma_deg or usual.azimuth_deg)
    model["elevation"] = np.radians(radar.elevation_sigma_deg or usual.elevation_deg)
    model["doppler"] = radar.doppler_sigma_mps or usual.doppler_mps
    # Doppler errors do not average out over a scan. Trusted too far, they bend the heading.
    model["shared_speed"], model["shared_share"] = T["ss"], T["sh"]
    model["shared_position"], model["shared_angle"] = 0.03, usual.shared_rad
    model["min_range"], model["near"], model["map_weight"] = usual.scale, usual.near_m, usual.map_weight
    model["floor"], model["sharpen"], model["map_az"], model["sw"], model["occ"] = (
        T["floor"],
        T["sharp"],
        T["maz"],
        T["sw"],
        T["occ"],
    )
    return model


def motion_model(usual: SensorClass, spatial: bool, imu: Imu | None, use_force: bool) -> Array:
    model = np.zeros(1, MOTION)
    model["axes"] = axes = np.array([1, 1, spatial, spatial, spatial, 1])
    model["free"], model["drift"] = axes * usual.free, axes * usual.drift
    model["course_walk"], model["hindsight_s"], model["use_force"] = T["cw"], T["hind"], use_force
    if imu:
        model["gyro"], model["gyro_walk"] = imu.gyro_noise_density, imu.gyro_bias_walk
        model["force"], model["force_walk"] = T["force"], T["fwalk"]
    return model


def first_covariance(usual: SensorClass, motion: Array, radars: int, settings: DopplerSettings) -> Array:
    axes, use_force = motion["axes"][0], bool(motion["use_force"][0])
    sigmas = np.zeros(state.MOUNTS + 3 * radars)
    sigmas[state.MAP : state.MAP + 6] = axes * np.repeat([0.1 * usual.scale, T["b0"]], 3)
    sigmas[state.VELOCITY : state.VELOCITY + 6] = axes * [1, 1, 1, 0.1, 0.1, 0.2]
    sigmas[state.GYRO_BIAS : state.GYRO_BIAS + 3] = axes[3:] * T["gb"]
    sigmas[state.FORCE_BIAS : state.FORCE_BIAS + 3] = T["fb"]
    sigmas[[state.AXLE, state.SLIP, state.CRAB, state.SQUAT]] = 1.5, 0.005, 0.02, 0.02
    if use_force:
        sigmas[state.ODOM + 3 : state.ODOM + 5] = 0.15  # the first samples may have been taken while braking
        sigmas[state.LAG] = T["lag"] * settings.self_calibrate
    covariance = np.diag(sigmas**2)
    # Only an accelerometer can tell a turn of all the mounts together from a turn of the body.
    apart = np.eye(radars) - (0 if use_force else 1 / radars)
    mount = np.diag(axes[3:] * usual.mount_rad**2 * settings.self_calibrate)
    covariance[state.MOUNTS :, state.MOUNTS :] = np.kron(apart, mount)
    return covariance
