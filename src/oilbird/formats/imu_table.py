"""A user's own table of gyro readings."""

from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.logs import ImuLog
from oilbird.formats.table import Table, read_table

_GYRO_NAMES = ("w{}", "g{}", "gyro_{}", "gyr_{}", "omega_{}", "angular_velocity_{}", "w_RS_S_{}")
_ACCELERATION_NAMES = ("a{}", "acc_{}", "accel_{}", "linear_acceleration_{}", "a_RS_S_{}")


def time_column(table: Table) -> int | None:
    return table.find(
        *(name + unit for name in ("time", "timestamp", "t") for unit in ("", "s", "ms", "us", "ns"))
    )


def read_imu_table(path: Path, notes: list[str]) -> ImuLog:
    table = read_table(path)
    if table.header:
        gyro, acceleration = _axes(table, _GYRO_NAMES), _axes(table, _ACCELERATION_NAMES)
        if (
            not gyro
            and (yaw := table.find("yaw_rate", *(name.format("z") for name in _GYRO_NAMES))) is not None
        ):
            gyro = [yaw]
    else:
        gyro = {2: [1], 4: [1, 2, 3], 7: [1, 2, 3]}.get(table.width, [])
        acceleration = [4, 5, 6] if table.width == 7 else []
    if not gyro:
        raise InputError(
            f"{path} has no gyro columns that can be recognised; give it the header 'time,wx,wy,wz'"
        )
    if not table.header:
        notes.append(f"{path.name} has no header, so the gyro is assumed to follow the time, in rad/s.")
    rates = np.zeros((len(table), 3))
    rates[:, -len(gyro) :] = table.numbers(*gyro)
    if table.header and any(unit in table.header[gyro[-1]] for unit in ("deg", "°", "dps")):
        rates = np.radians(rates)
    accelerations = table.numbers(*acceleration) if acceleration else None
    return ImuLog(path, table.times_ns(time_column(table) or 0), rates, accelerations)


def _axes(table: Table, patterns: tuple[str, ...]) -> list[int]:
    """The x, y and z columns; none unless all are there."""
    columns = [table.find(*(pattern.format(axis) for pattern in patterns)) for axis in "xyz"]
    return [] if None in columns else [column for column in columns if column is not None]
