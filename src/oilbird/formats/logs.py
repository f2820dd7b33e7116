"""Gyro and GNSS logs, as the readers of recordings hand them on."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array, format_time
from oilbird.sensors import GnssTrack, Imu, ImuSample


@dataclass(frozen=True, eq=False)
class ImuLog:
    path: Path
    times_ns: Array
    angular_velocities: Array
    accelerations: Array | None = None
    sensor: Imu = field(default_factory=Imu)
    topic: str | None = None

    def sample(self, row: int) -> ImuSample:
        acceleration = None if self.accelerations is None else self.accelerations[row].copy()
        return ImuSample(int(self.times_ns[row]), self.angular_velocities[row].copy(), acceleration)

    def between(self, start_ns: int, end_ns: int, notes: list[str]) -> "ImuLog":
        """The samples of a span, without those that repeat a stamp or step back."""
        times = self.times_ns
        inside = (start_ns <= times) & (times <= end_ns)
        if inside.sum() < 2:
            raise InputError(
                f"{self.path} spans {format_time(times.min())} to {format_time(times.max())} s, and the "
                f"scans need {format_time(start_ns)} to {format_time(end_ns)} s; put both on one clock"
            )
        ordered = in_order(times)
        if (misplaced := inside & ~ordered).any():
            notes.append(
                f"{self.path.name}: {misplaced.sum()} samples that step back in time are left out, "
                f"the first at {format_time(times[misplaced][0])} s."
            )
        rows = first_of_each_stamp(times, inside & ordered)
        return replace(
            self,
            times_ns=times[rows],
            angular_velocities=self.angular_velocities[rows],
            accelerations=None if self.accelerations is None else self.accelerations[rows],
        )


def in_order(times_ns: Array) -> Array:
    """A mask of stamps that never decrease. One that leaps ahead alone is dropped, not all that follow it."""
    mask = np.ones(len(times_ns), bool)
    before = np.r_[times_ns.min(), times_ns][: len(times_ns[:-2])]
    this, following, second = times_ns[:-2], times_ns[1:-1], times_ns[2:]
    mask[:-2] = ~((this > following) & (this > second) & (following >= before))
    mask[mask] = times_ns[mask] == np.maximum.accumulate(times_ns[mask])
    return mask


def first_of_each_stamp(times_ns: Array, mask: Array) -> Array:
    """Row numbers, among those in the mask."""
    return np.flatnonzero(mask)[np.unique(times_ns[mask], return_index=True)[1]]


def track_from_fixes(path: Path, times_ns: Array, fixes: Array, horizontal_variances: Array) -> GnssTrack:
    """`fixes` holds latitude, longitude and altitude, and `horizontal_variances` two columns of m²."""
    # Receivers write 0, 0 until they have a fix.
    valid = fixes[:, :2].any(axis=1) & (np.abs(fixes[:, :2]) <= [90, 180]).all(axis=1)
    rows = first_of_each_stamp(times_ns, valid & in_order(times_ns))
    if len(rows) < 2:
        raise InputError(f"{path} holds no track; the receiver had no fix")
    variances = horizontal_variances[rows].mean(axis=1)
    return GnssTrack(times_ns[rows], fixes[rows], np.sqrt(variances) if (variances > 0).all() else None)
