"""What sensors measure and how they are mounted.

Units are SI, times are integer nanoseconds, and axes are x forward, y left, z up. A camera's own axes
are x right, y down, z forward.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from oilbird.geometry import Array


@dataclass(frozen=True, eq=False)
class PolarScan:
    """One turn of a spinning radar, with its beams in the order in which they were measured."""

    time_ns: int
    """The middle of the sweep, as the recording states it. It may be late."""
    power: Array
    """(beams, bins) uint8, logarithmic. Bin k lies at `k * metres_per_bin + range_offset_m`."""
    azimuths: Array
    """(beams,) radians, counter-clockwise from x. They decrease when the antenna spins clockwise."""
    period_s: float | None = None
    """The duration of this turn, where the radar stamps its beams. None means the radar's usual period."""
    chirp_signs: Array | None = None
    """(beams,) +1 or -1, the sign of each beam's Doppler shift. None means +1 throughout."""


@dataclass(frozen=True, eq=False)
class PointScan:
    """The detections of one radar at one instant."""

    time_ns: int
    points: Array
    """(N, 3) in the radar's frame. z is 0 for a radar that measures no elevation."""
    doppler: Array
    """(N,) m/s, positive when receding."""
    strength_db: Array | None = None
    """(N,) radar cross-section or signal-to-noise ratio."""
    radar: str = "main"
    """Its name in the rig."""


@dataclass(frozen=True, eq=False)
class Image:
    time_ns: int
    pixels: Array
    """(rows, columns) uint8, or (rows, columns, 3) with blue first."""


@dataclass(frozen=True)
class UnreadableScan:
    """A scan whose data cannot be used."""

    time_ns: int
    reason: str


@dataclass(frozen=True, eq=False)
class ImuSample:
    time_ns: int
    angular_velocity: Array
    """(3,) rad/s, in the IMU's frame."""
    acceleration: Array | None = None
    """(3,) m/s², in the IMU's frame."""


Measurement = PolarScan | PointScan | Image | UnreadableScan | ImuSample


@dataclass(frozen=True, eq=False)
class GnssTrack:
    times_ns: Array
    """(N,) int64, increasing."""
    latitude_longitude_altitude: Array
    """(N, 3) degrees, degrees, metres, on WGS 84."""
    sigmas_m: Array | None = None
    """(N,) the receiver's own horizontal standard deviation, where it states one."""


@dataclass(frozen=True, eq=False)
class SpinningRadar:
    """True range = bin * metres_per_bin + range_offset_m + chirp sign * doppler_beta_s * (v . u),
    for a sensor velocity v and a beam direction u."""

    metres_per_bin: float
    range_offset_m: float = 0.0
    doppler_beta_s: float | None = None
    """None where it is unknown, sign included. The odometry refines it, and the offset, as it goes."""
    encoder_error_rad: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
    """Added to each azimuth a, as the weights of cos a, sin a, cos 2a and sin 2a. Refined likewise."""
    period_s: float = 0.25
    T_body_sensor: Array = field(default_factory=lambda: np.eye(4))


@dataclass(frozen=True, eq=False)
class PointRadar:
    """A radar that gives `PointScan`s. A standard deviation left at None is the usual one for its range."""

    max_range_m: float = 100.0
    """About how far it sees. Under 30 m, it is taken for a single-chip radar, and the map is finer."""
    elevation: bool = True
    """False for a radar whose points all have z = 0. A rig of only those is tracked in the plane."""
    range_sigma_m: float | None = None
    azimuth_sigma_deg: float | None = None
    elevation_sigma_deg: float | None = None
    doppler_sigma_mps: float | None = None
    T_body_sensor: Array = field(default_factory=lambda: np.eye(4))


@dataclass(frozen=True, eq=False)
class Imu:
    gyro_noise_density: float = 2e-4
    """rad/s/√Hz. The default suits a mid-range MEMS gyro."""
    gyro_bias_walk: float = 5e-5
    """rad/s/√s."""
    T_body_sensor: Array = field(default_factory=lambda: np.eye(4))
    mount_known: bool = True
    """If not, a point radar's odometry seeks the IMU's rotation in the motion."""


LOOKING_FORWARD = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""`T_body_sensor` of a level camera that looks along x."""


@dataclass(frozen=True, eq=False)
class Camera:
    """In pixels, with (0, 0) at the middle of the top left one."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: Sequence[float] = ()
    """In OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6, or k1 to k4 for a fisheye. The rest are zero."""
    model: Literal["pinhole", "fisheye"] = "pinhole"
    T_body_sensor: Array = field(default_factory=LOOKING_FORWARD.copy)
    """Counts only beside a radar. A camera that runs alone is its own body frame."""
    standby: bool = False
    """Beside a radar, act only on the scans that the radar cannot track."""


@dataclass(frozen=True, eq=False)
class Rig:
    radars: Mapping[str, SpinningRadar | PointRadar] = field(default_factory=dict)
    imu: Imu | None = None
    camera: Camera | None = None
