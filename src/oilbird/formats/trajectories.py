"""Trajectory files, recognised by their header or else by their width.

Whatever the file's own axes, the poses of radar data sets come out with x forward, y left and z up.
"""

import re
from itertools import accumulate

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.table import Table, read_table
from oilbird.geometry import Array, Trajectory, format_time
from oilbird.sensors import GnssTrack

_T_DOWN_UP = np.diag([1.0, -1.0, -1.0, 1.0])
"""Between x forward, y right, z down and x forward, y left, z up; its own inverse."""
_T_APPLANIX_VEHICLE = np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
"""Boreas's gps_post_process.csv follows a frame with x right and y forward."""
_ROTATION_TOLERANCE = 0.02  # files are rounded, some to two decimals


def read_trajectory(path: StrPath) -> Trajectory:
    """Read TUM, KITTI, EuRoC, Oxford, Boreas or MulRan poses, or a track of positions or of GNSS fixes."""
    table = read_table(path)
    if table.find("source_radar_timestamp") is not None:
        return _oxford(table)
    if _named(table, "easting", "northing", "altitude", "roll", "pitch", "heading"):
        return _boreas(table)
    if _latitude_longitude(table):
        return local_trajectory(_gnss(table))
    position = _position_columns(table)
    if position and position != [3, 7, 11]:  # those are the translation in a KITTI matrix
        return _by_name(table, position)
    return _by_width(table)


def read_gnss(path: StrPath) -> GnssTrack:
    """Read a table whose header names a time, a latitude, a longitude and perhaps an altitude."""
    return _gnss(read_table(path))


def local_trajectory(track: GnssTrack) -> Trajectory:
    """East and north of the first fix. Heights are left out, being far noisier than the rest."""
    from pymap3d import geodetic2enu

    fixes = track.latitude_longitude_altitude
    east, north, _ = geodetic2enu(*fixes.T, *fixes[0])
    return Trajectory(track.times_ns, _poses(np.column_stack([east, north])), oriented=False)


def _gnss(table: Table) -> GnssTrack:
    columns = _latitude_longitude(table)
    if not columns:
        raise InputError(f"{table.path}: no latitude and longitude; add the header 'time,latitude,longitude'")
    altitude = table.find("altitude", "alt", "height", "elevation", "field.altitude")
    fixes = np.zeros((len(table), 3))
    columns += [] if altitude is None else [altitude]
    fixes[:, : len(columns)] = table.numbers(*columns)
    if (outside := (abs(fixes[:, :2]) > [90, 360]).any(axis=1)).any():
        raise table.error(int(outside.argmax()), "latitude and longitude must be in decimal degrees")
    times, keep = _increasing_times(table, _time_column(table))
    keep &= fixes[:, :2].any(axis=1)  # receivers write 0, 0 until they have a fix
    if not keep.any():
        raise InputError(f"{table.path}: every fix is at 0, 0; the receiver had no position")
    sigmas = _named(table, "latitude_sigma", "longitude_sigma")
    sigmas_m = np.sqrt((table.numbers(*sigmas)[keep] ** 2).mean(axis=1)) if sigmas else None
    return GnssTrack(times[keep], fixes[keep], sigmas_m)


def _oxford(table: Table) -> Trajectory:
    """Each row is the pose of the source, the later scan, in the frame of the destination."""
    names = ("source_timestamp", "destination_timestamp", "x", "y", "z", "roll", "pitch", "yaw")
    columns = _named(table, *names)
    if not columns:
        raise InputError(f"{table.path}: Oxford's radar odometry needs the columns {', '.join(names)}")
    later, keep = _increasing_times(table, columns[0])
    earlier = table.times_ns(columns[1])
    rows = np.flatnonzero(keep)
    if (broken := earlier[rows[1:]] != later[rows[:-1]]).any():
        raise table.error(
            rows[1 + broken.argmax()],
            "this step does not start where the last ended; restore the missing rows",
        )
    values = table.numbers(*columns[2:])[keep]
    steps = _T_DOWN_UP @ _poses(values[:, :3], _from_euler("xyz", values[:, 3:])) @ _T_DOWN_UP
    return Trajectory(np.r_[earlier[0], later[keep]], np.array([np.eye(4), *accumulate(steps, np.matmul)]))


def _boreas(table: Table) -> Trajectory:
    values = table.numbers(*_named(table, "easting", "northing", "altitude", "roll", "pitch", "heading"))
    # The SDK multiplies roll, pitch and yaw matrices that each turn the frame, not the point.
    poses = _poses(values[:, :3], _from_euler("XYZ", -values[:, 3:]))
    # Every sensor's file has this layout. The lidar and the camera, whose z is level, keep their own axes.
    if np.median(poses[:, 2, 2]) < -0.5:
        poses = poses @ _T_DOWN_UP
    elif _named(table, "vel_east", "accelx", "latitude"):
        poses = poses @ _T_APPLANIX_VEHICLE
    return _timed(table, _time_column(table), poses)


def _by_name(table: Table, position: list[int]) -> Trajectory:
    for title in (table.header[column] for column in position):
        if re.search(r"[\[(](mm|cm|km|ft|deg)", title):
            raise InputError(f"{table.path}: column '{title}' is not in metres; convert it")
    patterns = ("q{}", "q_RS_{}", "quat_{}", "orientation_{}")
    found = ([table.find(pattern.format(axis)) for axis in "xyzw"] for pattern in patterns)
    quaternion = max(([column for column in columns if column is not None] for columns in found), key=len)
    if len(quaternion) != 4 and (quaternion or (table.width == 8 and position == [1, 2, 3])):
        raise InputError(
            f"{table.path}: a quaternion needs columns named qx, qy, qz and qw; name or remove them"
        )
    rotations = _from_quaternions(table, quaternion) if quaternion else None
    return _timed(table, _time_column(table), _poses(table.numbers(*position), rotations))


def _by_width(table: Table) -> Trajectory:
    if table.width == 12:
        return Trajectory(np.arange(len(table)), _from_matrices(table, 0), timed=False)
    if table.width == 13:
        return _timed(table, 0, _from_matrices(table, 1))
    if table.width in (8, 17):
        quaternion = [4, 5, 6, 7] if table.width == 8 else [5, 6, 7, 4]  # TUM, EuRoC
        return _timed(table, 0, _poses(table.numbers(1, 2, 3), _from_quaternions(table, quaternion)))
    if table.width in (3, 4):
        positions = table.numbers(*range(1, table.width))
        extent = np.ptp(positions[:, :2], axis=0).max()
        if 0 < extent < 0.5 and 1 < abs(positions[:, :2]).max() <= 180:
            raise InputError(
                f"{table.path}: these could be degrees or metres; "
                "add the header 'time latitude longitude' or 'time x y', with a name for any height"
            )
        return _timed(table, 0, _poses(positions))
    raise table.error(
        0,
        f"{table.width} columns fit no known trajectory; expected 'time x y z qx qy qz qw', 12 KITTI values, "
        "or a header that names time with x and y, or with latitude and longitude",
    )


def _named(table: Table, *names: str) -> list[int]:
    """The columns with these names; none unless all are there."""
    columns = [column for name in names if (column := table.find(name)) is not None]
    return columns if len(columns) == len(names) else []


def _latitude_longitude(table: Table) -> list[int]:
    latitude = table.find("latitude", "lat", "latitude_deg", "lat_deg", "field.latitude")
    longitude = table.find("longitude", "lon", "lng", "long", "longitude_deg", "lon_deg", "field.longitude")
    return [] if latitude is None or longitude is None else [latitude, longitude]


def _position_columns(table: Table) -> list[int]:
    patterns = ("{}", "t{}", "p{}", "{}_m", "p_RS_R_{}", "pos_{}", "position_{}")
    spellings = [[pattern.format(axis) for axis in "xyz"] for pattern in patterns]
    spellings += [["easting", "northing", "altitude"], ["east", "north", "up"]]
    found = (_named(table, *names) or _named(table, *names[:2]) for names in spellings)
    return next(filter(None, found), [])


def _time_column(table: Table) -> int:
    column = table.find_time()
    if column is None:
        raise InputError(
            f"{table.path}: none of {', '.join(table.header)} is a time; name that column 'time'"
        )
    return column


def _increasing_times(table: Table, column: int) -> tuple[Array, Array]:
    """The stamps, and a mask that keeps the first row of each."""
    times = table.times_ns(column)
    steps = np.diff(times)
    if (steps < 0).any():
        row = int((steps < 0).argmax()) + 1
        raise table.error(
            row,
            f"time steps back from {format_time(times[row - 1])} to {format_time(times[row])} s; "
            "sort the rows by time, or split the file there",
        )
    if (steps == 0).sum() > 0.9 * len(times):
        raise table.error(
            int((steps == 0).argmax()) + 1, "most stamps repeat; save them with all their digits"
        )
    return times, np.r_[True, steps > 0]


def _timed(table: Table, time_column: int, poses: Array) -> Trajectory:
    times, keep = _increasing_times(table, time_column)
    return Trajectory(times[keep], poses[keep], oriented=bool((poses[:, :3, :3] != np.eye(3)).any()))


def _poses(positions: Array, rotations: Array | None = None) -> Array:
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, : positions.shape[1], 3] = positions
    if rotations is not None:
        poses[:, :3, :3] = rotations
    return poses


def _from_euler(axes: str, angles: Array) -> Array:
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler(axes, angles).as_matrix()


def _from_quaternions(table: Table, columns_xyzw: list[int]) -> Array | None:
    from scipy.spatial.transform import Rotation

    quaternions = table.numbers(*columns_xyzw)
    if not quaternions.any():
        return None
    norms = np.linalg.norm(quaternions, axis=1)
    if (wrong := abs(norms - 1) > _ROTATION_TOLERANCE).any():
        row = int(wrong.argmax())
        raise table.error(
            row, f"the quaternion's length is {norms[row]:.3g}, not 1; check the columns' order"
        )
    return Rotation.from_quat(quaternions).as_matrix()


def _from_matrices(table: Table, first_column: int) -> Array:
    matrices = table.numbers(*range(first_column, first_column + 12)).reshape(-1, 3, 4)
    rotations = matrices[:, :, :3]
    skew = abs(rotations @ rotations.mT - np.eye(3)).max(axis=(1, 2))
    if (wrong := (skew > _ROTATION_TOLERANCE) | (np.linalg.det(rotations) < 0)).any():
        raise table.error(int(wrong.argmax()), "not a pose; expected a 3 × 4 matrix [R t], row by row")
    return _poses(matrices[:, :, 3], rotations)
